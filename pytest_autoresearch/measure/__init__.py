"""Workers, and the sources of metrics."""
