"""Turn pytest-benchmark tests into an experiment loop. PYTEST_DONT_REWRITE"""
