"""Turn any value into leaves that can be compared between processes."""
