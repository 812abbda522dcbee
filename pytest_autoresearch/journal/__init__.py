"""The log, and the state derived from it."""
