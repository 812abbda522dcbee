import codecs
import json

import pytest
from logs import START, header, lines, run, view, view_json, write

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.log import MAX_BYTES
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.views.details import details
from pytest_autoresearch.views.listing import render_log, render_run
from pytest_autoresearch.views.markdown_report import markdown_report
from pytest_autoresearch.views.overview import overview, render_overview
from pytest_autoresearch.views.page import html_report


def result(metric, status, seconds):
    return {
        "type": "result",
        "commit": "HEAD",
        "metric": metric,
        "status": status,
        "timestamp": seconds,
    }


TWO_SEGMENTS = [
    header(),
    run(1, 40),
    run(2, 36),
    header(name="larger input", metricName="total_µs", metricUnit="µs"),
    run(3, 900),
    {"type": "hook", "stage": "after"},
    run(4, 0, "crash"),
    run(5, 940, "discard"),
    run(6, 780),
    run(7, 700, "checks_failed"),
]
OTHER_KEYS = [
    {"type": "config", "metric_name": "rows_per_s", "metric_unit": "rows/s", "direction": "higher"},
    result(1200, "keep", START // 1000),
    result(1500, "keep", START // 1000 + 60),
    result(1450, "discard", START // 1000 + 120),
]
TORN = [header(), run(1, 8.0), run(2, 6.5), '{"run": 3, "comm']
# Entries; direction, runs, kept, baseline, best; and the gist of the one warning.
KINDS = {
    "two segments": (TWO_SEGMENTS, ("lower", 5, 2, 900, 780), None),
    "no header": (
        [run(1, 21.5), run(2, 20.1, "discard"), run(3, 25.0)],
        ("lower", 3, 2, 21.5, 21.5),
        "lower is assumed",
    ),
    "other key names": (OTHER_KEYS, ("higher", 3, 2, 1200, 1500), None),
    "numbers restart": (
        [header(), run(1, 12.0), run(2, 11.0), run(1, 11.4, "discard", segment=3), run(2, 9.5)],
        ("lower", 4, 3, 12.0, 9.5),
        None,
    ),
    "unknown status": (
        [header(), run(1, 300), run(2, 120, "explore"), run(3, 280)],
        ("lower", 3, 2, 300, 280),
        "Line 3 of the log has the unknown status 'explore'",
    ),
    "a failed first run": (
        [header(), run(1, 0.2, "checks_failed"), run(2, 10), run(3, 8)],
        ("lower", 3, 2, 10, 8),
        None,
    ),
    "a first value of zero": (
        [header(), run(1, 0, "discard"), run(2, -1)],
        ("lower", 2, 1, 0, -1),
        None,
    ),
    "reaches zero": ([header(), run(1, 14), run(2, 3), run(3, 0)], ("lower", 3, 3, 14, 0), None),
    "torn last line": (TORN, ("lower", 2, 2, 8.0, 6.5), "Line 4 "),
    "other letter case": (
        [
            {"Type": "Config", "MetricName": "score", "BestDirection": "Maximize"},
            {"Run": 1, "Metric": "2.5", "Status": "KEEP"},
            run(2, 4, " Keep"),
        ],
        ("higher", 2, 2, 2.5, 4),
        None,
    ),
    "negative values": ([header(), run(1, -2), run(2, -5)], ("lower", 2, 2, -2, -5), None),
    "a keep with no number": (
        [header(), run(1, 5), run(2, float("nan"))],
        ("lower", 2, 2, 5, 5),
        "Line 3 ",
    ),
    "a result with no metric": (
        [header(), run(1, 5), {"type": "result", "score": 4}],
        ("lower", 1, 1, 5, 5),
        "Line 3 ",
    ),
}


def figures(status):
    return tuple(status[key] for key in ("direction", "runs", "kept", "baseline", "best"))


def every_view(root):
    files = SessionFiles.at(root)
    session = Session(files.log)
    status, runs = overview(files), details(files, session.runs)
    return [
        json.dumps([status, runs], allow_nan=False),
        render_overview(status),
        render_log(session),
        markdown_report(session),
        *(render_run(one, status) for one in runs),
    ]


@pytest.mark.parametrize("name", [".auto/log.jsonl", "autoresearch.jsonl"])
@pytest.mark.parametrize("kind", KINDS)
def test_status_reads_irregular_logs_in_both_layouts(tmp_path, kind, name):
    entries, expected, warning = KINDS[kind]
    write(tmp_path, *entries, name=name)
    status = overview(SessionFiles.find(tmp_path))
    assert figures(status) == expected
    assert [warning in text for text in status["warnings"]] == ([True] if warning else [])


@pytest.mark.parametrize("kind", KINDS)
def test_crlf_a_byte_order_mark_and_blank_lines_change_no_view(tmp_path, kind):
    log = write(tmp_path, *KINDS[kind][0])
    clean = every_view(tmp_path)
    log.write_bytes(codecs.BOM_UTF8 + log.read_bytes().replace(b"\n", b"\r\n") + b"\r\n \r\n")
    assert every_view(tmp_path) == clean


def test_blank_lines_between_entries_change_nothing(tmp_path):
    log = write(tmp_path, *TWO_SEGMENTS)
    clean = every_view(tmp_path)
    log.write_text("\n" + log.read_text().replace("\n", "\n\n"))
    assert every_view(tmp_path) == clean


def test_log_has_every_segment_and_the_zero_of_a_crash_is_no_value(tmp_path):
    write(tmp_path, *TWO_SEGMENTS)
    runs = view_json(tmp_path, "log")
    assert [one["metric"] for one in runs] == [40, 36, 900, None, 940, 780, 700]
    assert [one["segment"] for one in runs] == [0, 0, 1, 1, 1, 1, 1]
    assert view_json(tmp_path, "status")["confidence"] == 1.5


def test_runs_are_numbered_and_dated_whatever_the_tool_wrote(tmp_path):
    write(
        tmp_path, *OTHER_KEYS, run(1, 9, timestamp="2027-01-15T08:03:00Z"), run(1, 9, timestamp="?")
    )
    runs = view_json(tmp_path, "log")
    assert [one["run"] for one in runs] == [1, 2, 3, 4, 5]
    assert [one["timestamp"] for one in runs] == [*range(START, START + 240_000, 60_000), None]


def test_log_warns_of_an_unreadable_line_without_spoiling_its_json(tmp_path):
    write(tmp_path, *TORN)
    done = view(tmp_path, "log", "--json")
    assert len(json.loads(done.stdout)) == 2
    assert "warning: Line 4 " in done.stderr


def test_the_entry_after_a_torn_line_starts_on_a_new_one(tmp_path):
    write(tmp_path).write_text(lines(*TORN).rstrip())
    view(tmp_path, "note", 2, "learned=much")
    assert view_json(tmp_path, "show", 2)["asi"] == {"learned": "much"}


def test_a_log_torn_in_its_first_line_is_still_a_log(tmp_path):
    write(tmp_path, '{"type":"conf')
    assert "Line 1 " in view_json(tmp_path, "status")["warnings"][0]


@pytest.mark.parametrize(
    "content",
    [
        lines({"attempt": 1, "outcome": "better"}, {"attempt": 2, "outcome": "worse"}),
        lines({"type": "trial", "seconds": 4.1}),
        json.dumps([run(1, 5)]),
        json.dumps(run(1, 5), indent=2),
    ],
)
def test_a_file_of_another_schema_is_refused_and_left_alone(tmp_path, content):
    log = write(tmp_path, content)
    before = log.read_bytes()
    for command in (["status"], ["note", 1, "a=b"]):
        done = view(tmp_path, *command)
        assert (done.returncode, "No line of" in done.stderr) == (4, True)
    assert log.read_bytes() == before


def test_a_log_beyond_the_size_limit_is_refused_but_can_be_cleared(tmp_path):
    with write(tmp_path).open("wb") as sparse:
        sparse.truncate(MAX_BYTES + 1)
    done = view(tmp_path, "status")
    assert (done.returncode, "the limit is 256 MiB" in done.stderr) == (4, True)
    assert view(tmp_path, "clear").returncode == 0
    assert view_json(tmp_path, "status")["runs"] == 0


@pytest.mark.parametrize(
    "odd",
    [
        None,
        True,
        -1,
        1e308,
        10**400,
        float("inf"),
        "",
        "--help",
        "\ud800\0",
        [],
        [[1], 2],
        {"a": {}},
    ],
    ids=lambda odd: ascii(odd)[:12],
)
def test_every_view_survives_any_value_under_any_key(tmp_path, odd):
    keys = [
        *run(1, 1),
        *("ratio", "interval", "delta", "delta_interval", "pairs", "asi", "benchmarks", "files"),
        *("reason", "base", "candidate", "branch", "message", "output", "duration", "type"),
    ]
    ours = {"session": "s", "base": "a" * 40, "candidate": "b" * 40, "reason": "improved"}
    write(
        tmp_path,
        {"type": "config"} | dict.fromkeys(("name", "metricName", "metricUnit", "direction"), odd),
        *(run(1, 2, **ours) | {key: odd} for key in keys),
        run(1, 1, asi={"revisits_run": odd}, benchmarks={"a": odd, "b": {"ratio": odd}}),
        {"type": "note", "about": odd, "asi": odd},
    )
    files = SessionFiles.at(tmp_path)
    assert json.loads(every_view(tmp_path)[0])[0]["runs"] == len(keys) + 1
    assert html_report(files, Session(files.log)).encode().endswith(b"</html>\n")
