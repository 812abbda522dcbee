"""The two copies of the project: their files, import roots and builds."""
