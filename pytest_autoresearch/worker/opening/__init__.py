"""On a command's import path, for one run."""
