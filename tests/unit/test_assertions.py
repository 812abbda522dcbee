"""Which tests assert something."""

from pytest_autoresearch.referee.python_source import asserting

MODULE = """
def verify(value): assert value
def only_calls(): only_calls()
def checking():
    yield
    assert state
def test_plain(benchmark): assert benchmark(work) is None
def test_helper(benchmark): verify(benchmark(work))
def test_fixture(benchmark, checking): benchmark(work)
def test_raises(benchmark):
    with pytest.raises(KeyError): benchmark(work)
def test_blind(benchmark): benchmark(only_calls)
class TestClass:
    def test_blind(self): self.assertEqual(1, 1)
"""


def test_an_assertion_counts_in_the_test_or_what_it_uses_of_its_module(tmp_path):
    (tmp_path / "t.py").write_text(MODULE)
    names = [
        "test_plain[a-1]",
        "test_helper",
        "test_fixture",
        "test_raises",
        "TestClass::test_blind",
    ]
    seeing = {f"t.py::{name}" for name in names}
    blind = ["t.py::test_blind", "t.py::test_inherited", "gone.py::test", "command::python t.py"]
    assert asserting(tmp_path, [*seeing, *blind]) == seeing
