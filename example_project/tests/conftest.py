import random

import pytest


@pytest.fixture(scope="session")
def vocabulary():
    chance = random.Random(1)
    return ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 12))) for _ in range(60)]


@pytest.fixture(scope="session")
def documents(vocabulary):
    """Made-up text in which, as in real text, a few words are most of it."""
    chance = random.Random(2)
    weights = [1 / rank for rank in range(1, len(vocabulary) + 1)]
    return [" ".join(chance.choices(vocabulary, weights, k=12)).title() + "." for _ in range(300)]
