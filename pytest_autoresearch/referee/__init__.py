"""The judge: a function from a job to a verdict."""
