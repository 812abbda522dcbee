"""`finalize`: turn a session's kept runs into independent review branches."""
