"""Child processes, the reaper that ends them, and locks."""
