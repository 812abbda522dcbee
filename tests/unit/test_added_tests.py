"""What a candidate may add to a test module that is there."""

import pytest

from pytest_autoresearch.referee.added_tests import only_adds_tests, only_changes_set_up

OLD = """\
from lib import work
def test_a(tmp_path): assert len(work()) == 1
class TestB:
    def test_b(self): pass
"""


@pytest.mark.parametrize(
    ("new", "is_allowed"),
    [
        (OLD + "def test_new(): pass", True),
        (OLD + "    def test_method(self): pass", True),
        (
            "import pytest\n"
            + OLD.replace("import work", "import rest, work")
            + "N = 1\ndef test_n(): pass",
            True,
        ),
        ("\ufeff" + (OLD + "def test_new(): pass").replace("\n", "\r\n"), True),
        (OLD.replace("== 1", "== 2") + "def test_new(): pass", False),
        (OLD + "def test_a(): pass", False),
        (OLD + "    def test_b(self): return", False),
        (OLD + "    def setup_method(self): pass", False),
        (OLD + "def len(_): return 1", False),
        (OLD + "def tmp_path(): pass", False),
        (OLD + "from other import work", False),
        (OLD + "pytestmark = skip", False),
        (OLD + "@fixture(autouse=True)\ndef patched(): pass", False),
        (OLD + "test_a.__test__ = False", False),
        (OLD + "def broken(", False),
    ],
)
def test_only_new_names_that_nothing_old_uses_may_be_added(new, is_allowed):
    assert only_adds_tests(OLD.encode(), new.encode()) == is_allowed


WITH_FIXTURE = """
import time, pytest
SIZE = 100
@pytest.fixture
def data(): return time.sleep(1)
def check(value): assert value
class TestIt:
    def setUp(self): self.ready = 1
    @pytest.mark.parametrize("n", [1, 2])
    def test_a(self, data, n): check(n < SIZE)
"""


@pytest.mark.parametrize(
    ("old", "new", "is_allowed"),
    [
        ("fixture", "fixture(scope='module')", True),
        ("time, ", "copy, ", True),
        ("def setUp(self)", "@classmethod\n    def setUpClass(self)", True),
        ("SIZE = 100", "SIZE = 100\nCACHE = {}", True),
        ("SIZE = 100", "SIZE = 10", False),
        ("[1, 2]", "[1]", False),
        ("assert value", "pass", False),
        ("SIZE = 100", "SIZE = 100\npytestmark = pytest.mark.xfail", False),
        ("    def test_a", "    @pytest.fixture\n    def test_a", False),
        ("class TestIt", "@pytest.fixture\ndef check(): pass\nclass TestIt", False),
    ],
)
def test_set_up_may_change_and_tests_may_not(old, new, is_allowed):
    edited = WITH_FIXTURE.replace(old, new)
    assert only_changes_set_up(WITH_FIXTURE.encode(), edited.encode()) == is_allowed
