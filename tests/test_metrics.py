"""The same loop for memory, size, accuracy and loss."""

import json
import re

import pytest
from projects import FASTER, Project, library

from pytest_autoresearch import settings
from pytest_autoresearch.errors import Refusal

SCORED = """
    import lib
    def test_score(record_metric):
        record_metric("top-1 score", lib.score())
        record_metric("size", 3)
"""


def scoring(expression):
    return f"import os, random\ndef score(): return {expression}\n"


def test_an_exact_metric_is_decided_at_once_in_either_sign(project):
    project.commit({"tests/test_lib.py": SCORED, "lib.py": scoring(-2)})
    project.configure(metric="top-1 score", direction="Higher", min_effect="0.5")
    assert project.baseline().entry["metric"] == -2

    result = project.attempt(scoring(0)).expect(0, "keep", "improved")
    wanted = {"metric": 0, "delta": 2, "ratio": None, "pairs": 2, "metrics": {"size": 3}}
    assert result.entry.items() >= wanted.items()
    assert re.findall(r"^METRIC .*", result.output, re.M) == [
        "METRIC top_1_score=0",
        "METRIC size=3",
    ]
    project.attempt(scoring(0.25)).expect(10, "discard", "no_effect")
    project.attempt(scoring(-1)).expect(10, "discard", "worse")
    for broken in ("float('nan')", "1e308", "None"):
        result = project.attempt(scoring(broken)).expect(1, "crash", "error")
        assert "top-1 score" in result.entry["message"]


def test_noise_that_both_sides_share_cancels_out(project):
    noise = "random.Random(os.environ.get('AUTORESEARCH_SEED')).random() * 1000"
    project.commit({"tests/test_lib.py": SCORED, "lib.py": scoring(noise)})
    project.configure(metric="top-1 score", min_effect="0.5")
    project.baseline()
    entry = project.attempt(scoring(f"{noise} - 1")).expect(0, "keep", "improved").entry
    assert (entry["pairs"], entry["delta"]) == (4, pytest.approx(-1))
    project.attempt(scoring(f"({noise} - 1)")).expect(10, "discard", "no_effect")


def test_memory_is_a_metric_and_a_guard_on_time(project):
    project.commit({"lib.py": library(body="bytes(100_000)")})
    project.configure(guards="peak_memory <= +10%")
    assert project.baseline().entry["metrics"]["peak_memory"] == pytest.approx(100_000, rel=0.02)
    result = project.attempt(library(100, body="bytes(150_000)")).expect(10, "discard", "guard")
    assert "`peak_memory <= +10%`" in result.entry["message"]

    project.configure(metric="peak_memory")
    assert project.baseline().entry["segment"] == 1
    entry = project.attempt(library(body="bytes(50_000)")).expect(0, "keep", "improved").entry
    assert entry["ratio"] == pytest.approx(0.5, rel=0.02)


def test_extra_info_can_be_held_to_an_absolute_limit(project):
    tests = """
        import lib
        def test_speed(benchmark):
            benchmark.extra_info.update(accuracy=lib.ACCURACY, label="text")
            benchmark(lib.work, 5)
    """
    project.commit({"tests/test_lib.py": tests, "lib.py": "ACCURACY = 0.95\n" + library()})
    project.configure(guards="accuracy >= 0.9")
    project.baseline()
    project.attempt("ACCURACY = 0.89\n" + FASTER).expect(10, "discard", "guard")
    entry = project.attempt("ACCURACY = 0.9\n" + FASTER).expect(0, "keep", "improved").entry
    assert entry["metrics"] == {"accuracy": 0.9}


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


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("direction", "up"),
        ("unit", "furlongs"),
        ("min_effect", "1,5%"),
        ("min_effect", "-1%"),
        ("max_regression", "nan"),
        ("allow_caching", "maybe"),
        ("guards", "peak_memory < 10"),
        ("guards", "peak_memory <= 10%"),
        ("score_pattern", "no group"),
        ("score_pattern", "("),
        ("benchmarks", "'unclosed"),
        ("max_pairs", "0"),
        ("timeout", "soon"),
        ("metric", ["time", "size"]),
    ],
)
def test_a_mistyped_value_names_the_option_and_its_forms(name, typed):
    with pytest.raises(Refusal, match=f"autoresearch_{name} cannot be .* It takes "):
        settings.parse({name: typed})


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["-o", "autoresearch_min_efect=2%"], "Did you mean autoresearch_min_effect?"),
        (["-o", "autoresearch_direction=up"], "lower or higher"),
        (["--autoresearch-asi", "nothing"], "KEY=VALUE"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(project, args, advice):
    result = project.run(*args).expect(4, "refused", "bad_setting")
    assert advice in result.entry["message"]
    assert "passed" not in result.output


@pytest.mark.parametrize("log", [".auto/log.jsonl", "autoresearch.jsonl"])
def test_another_tools_session_goes_on_with_its_lines_untouched(project, log):
    theirs = (
        b'{"type":"config","name":"theirs","metricName":"total_ms","bestDirection":"lower"}\r\n'
        b'{"run":1,"commit":"abc","metric":9,"status":"keep","description":"baseline"}\r\n'
        b'{"run":2,"commit":"ab'
    )
    project.commit({log: theirs})
    project.attempt(FASTER).expect(4, "refused", "no_baseline")
    project.write({"lib.py": library()})
    project.baseline()
    project.attempt(FASTER).expect(0, "keep", "improved")
    written = (project.root / log).read_bytes()
    assert written.startswith(theirs + b"\n")
    ours = [json.loads(line) for line in written.splitlines()[4:]]
    assert [(entry.get("run"), entry.get("segment")) for entry in ours] == [
        (None, None),
        (2, 1),
        (3, 1),
    ]
    assert project.git("show", "--format=", "--name-only") == "lib.py"
