"""Record the calls that tests make, vary them, and hold the two sides against each other."""
