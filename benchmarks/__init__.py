"""Error rates and costs of the real `pytest --autoresearch`. Run `python -m benchmarks`."""
