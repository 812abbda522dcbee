"""Statistics and the decision. Pure: no I/O, no clock."""
