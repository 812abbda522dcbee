"""Scaffolding for coding agents. They propose edits; `pytest --autoresearch` judges them."""
