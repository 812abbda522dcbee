"""Objects and refs. Nothing here knows of a session."""
