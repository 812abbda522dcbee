"""Write benchmarks from the calls that a workload makes, for a project that has none."""
