"""A change that nothing would notice to be wrong is not committed."""

from projects import Project

BLIND = "from lib import work\n\ndef test_speed(benchmark):\n    benchmark(work)\n"
UNRELATED = "import lib\n\ndef test_other():\n    assert lib.other() == 1\n"


def library(*loops):
    body = "".join(f"    for _ in range({steps}): pass\n" for steps in loops)
    return f"def other():\n    return 1\n\ndef work():\n{body}"


def test_only_a_test_that_runs_the_change_lets_a_call_without_an_answer_be_kept(tmp_path):
    files = {"lib.py": library(1000, 16000), "tests/test_speed.py": BLIND}
    project = Project.create(tmp_path / "p", files | {"pytest.ini": "[pytest]\npythonpath = .\n"})
    told = " ".join(project.baseline().entry["notes"])
    assert "no answer to compare and no assertion in 1 benchmark" in told
    assert "as there is no other test" in told

    project.write({"tests/test_other.py": UNRELATED})
    result = project.attempt(library(1000, 100)).expect(10, "discard", "unchecked")
    assert "nothing checks the changed code" in result.entry["message"]

    # The change only deletes a line.
    project.write({"tests/test_other.py": f"{UNRELATED}\ndef test_work():\n    lib.work()\n"})
    project.attempt(library(1000)).expect(0, "keep", "improved")
    shown = " ".join(project.cli("show", 3).output.split())
    assert "Not checked: the answers (tests/test_speed.py::test_speed)." in shown
