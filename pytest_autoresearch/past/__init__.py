"""Find where in history the time went."""
