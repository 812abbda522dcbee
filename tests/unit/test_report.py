import re

import pytest
from logs import header, long_session, run, view, write


def markdown_of(root):
    assert view(root, "report", "-o", "out/report.MD").returncode == 0
    return (root / "out/report.MD").read_text()


def test_markdown_has_the_summary_and_the_runs_of_each_segment(tmp_path):
    measured = {"ratio": 0.5, "interval": [0.49, 0.51]}
    write(tmp_path, header(), run(1, 40), run(2, 20, description="halve it", **measured))
    write(
        tmp_path, header(name="memory", metricName="peak"), run(3, 7), run(4, 0, "crash", "threads")
    )
    text = markdown_of(tmp_path)
    assert "| 40 ms | 20 ms (run 2) | -50.0% (2.00x as fast) |" in text
    assert "| 2 | keep | 20 ms | -50.0% [-51.0%, -49.0%] | halve it |" in text
    assert "| 4 | crash | - | - | threads |" in text.partition("Segment 2")[2]


def test_users_text_stays_in_its_markdown_cell(tmp_path):
    write(tmp_path, header(name="<h1>"), run(1, 4, description="a | b\n</details> ![x](y) @team"))
    text = markdown_of(tmp_path)
    (row,) = (line for line in text.splitlines() if "team" in line)
    assert len(re.split(r"(?<!\\)\|", row)) == 7
    assert not re.search(r"<|(?<!\\)[\[@]", text)


def test_markdown_of_a_long_session_fits_a_pull_request(tmp_path):
    write(tmp_path, *long_session(2000))
    text = markdown_of(tmp_path)
    assert len(text) < 65_536
    assert "The last 100 of " in text


@pytest.mark.parametrize(
    ("name", "message"), [("report.txt", ".html or .md"), (".auto/ideas.md", "session's own")]
)
def test_report_refuses_a_name_it_should_not_write(tmp_path, name, message):
    write(tmp_path, header(), run(1, 4))
    done = view(tmp_path, "report", "-o", name)
    assert (done.returncode, message in done.stderr, (tmp_path / name).exists()) == (4, True, False)


def test_there_is_no_report_without_a_run(tmp_path):
    done = view(tmp_path, "report", "-o", "report.html")
    assert (done.returncode, "No runs yet" in done.stderr) == (4, True)
