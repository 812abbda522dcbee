"""Statistics, the decision and the loop that samples until there is one. No I/O."""
