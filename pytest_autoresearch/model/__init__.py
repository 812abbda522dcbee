"""The types that every part shares, from settings to verdicts. PYTEST_DONT_REWRITE"""
