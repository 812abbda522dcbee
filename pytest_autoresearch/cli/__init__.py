"""The `autoresearch` command: thin wrappers that import what they need when called."""
