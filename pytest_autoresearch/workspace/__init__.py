"""Snapshots, commits and reverts: the only code that changes the files of a user."""
