"""`.auto/measure.sh`, `.auto/checks.sh` and `autoresearch_checks`."""

from projects import FASTER, Project


def script_project(root, script, **chosen):
    files = {
        "lib.py": "x" * 100 + " = 1\n",
        "tests/test_it.py": "def test_it(): ...",
        "pytest.ini": "[pytest]\n",
    }
    project = Project.create(root, files | {".auto/measure.sh": script})
    project.configure(**chosen)
    return project


def test_a_script_measures_each_sides_own_tree_however_it_was_saved(tmp_path):
    script = (
        b"\xef\xbb\xbfset -e\r\n\r\nseq -f %080g 40000\r\n"
        b"printf '99%%\\r'; echo METRIC bytes=$(wc -c <lib.py)\r\n"
    )
    project = script_project(tmp_path / "project", script, metric="bytes")
    assert project.baseline().entry["metric"] == 105
    assert project.attempt("x = 1\n").expect(0, "keep", "improved").entry["metric"] == 6


def test_a_script_in_utf_16_runs(tmp_path):
    script = "echo METRIC bytes=7\r\n".encode("utf-16")
    assert script_project(tmp_path / "p", script, metric="bytes").baseline().entry["metric"] == 7


def test_one_sample_of_a_long_run_is_held_against_the_record(tmp_path):
    script = f'echo "$AUTORESEARCH_SEED" >> {tmp_path}/seeds; echo "final loss: $(wc -c <lib.py) "'
    chosen = {"metric": "loss", "score_pattern": r"loss: (\d+)", "max_pairs": 1}
    project = script_project(tmp_path / "project", script, **chosen)
    project.baseline()
    result = project.attempt("x = 1\n").expect(0, "keep", "improved")
    assert result.entry["unconfirmed"]
    assert "unconfirmed" in result.verdict
    project.attempt("x = 100\n").expect(10, "discard", "worse")
    seeds = (tmp_path / "seeds").read_text().split()
    assert (len(seeds), len(set(seeds))) == (3, 1)


def test_a_script_that_stops_reporting_is_a_crash(tmp_path):
    script = "grep -q x lib.py && echo METRIC n=1; true"
    project = script_project(tmp_path / "project", script, metric="n")
    project.baseline()
    assert "metric n is missing" in project.attempt("y = 1\n").expect(1, "crash", "error").output


def test_checks_extend_the_gate_and_show_the_tail_of_their_output(project):
    project.write({".auto/checks.sh": "seq 100000; ! grep TODO lib.py\n"})
    project.configure(checks="\n  true\n  ! grep print lib.py")
    project.baseline()
    project.attempt("print\n" + FASTER).expect(1, "checks_failed", "checks")
    result = project.attempt("# TODO\n" + FASTER).expect(1, "checks_failed", "checks")
    assert "  | 100000\n  | # TODO\n" in result.output
    assert len(result.output) < 5000


def test_an_adopted_script_is_the_one_that_both_sides_run(project):
    project.commit({".auto/measure.sh": "echo METRIC size=$(cat size)", "size": "100"})
    project.configure(metric="size")
    project.write({".auto/measure.sh": "echo METRIC size=$((1000 - $(cat size)))"})
    assert project.baseline().entry["metric"] == 900
    project.write({"size": "50"})
    project.run().expect(10, "discard", "worse")
