"""A password reaches the tests on every way of running, and nothing that is stored or shown."""

import json
import shutil
import zlib

from logs import header, run, view, write
from projects import FASTER, WRONG, library
from scripted_agents import Agent, edit

from pytest_autoresearch import passwords
from pytest_autoresearch.journal.session import Session

PASSWORD, TOKEN = "hunter2-pw", "s3cret-token"
ARGS = (f"--db=postgresql://u:{PASSWORD}@host/db", "--token", TOKEN)
CONFTEST = """
    import zlib
    def pytest_addoption(parser):
        parser.addoption("--db")
        parser.addoption("--token")
    def pytest_generate_tests(metafunc):
        given = [metafunc.config.getoption(name) for name in ("db", "token")]
        assert zlib.crc32(" ".join(given).encode()) == CHECKSUM
        metafunc.parametrize("db", given[:1])
"""
TESTS = """
    from lib import work
    def test_work(db, request):
        assert work(2) == 4, f"{db} refused {request.config.getoption('token')}"
    def test_speed(benchmark, db):
        benchmark(work, 5)
"""


def test_a_password_works_in_every_run_and_is_in_no_file_or_view(project, tmp_path):
    checksum = zlib.crc32(f"{ARGS[0].removeprefix('--db=')} {TOKEN}".encode())
    conftest = CONFTEST.replace("CHECKSUM", str(checksum))
    project.commit({"conftest.py": conftest, "tests/test_lib.py": TESTS})
    check = (
        f"--autoresearch-default=checks=PGPASSWORD={PASSWORD} sh -c 'test ${{#PGPASSWORD}} = 10'"
    )
    results = [project.baseline(*ARGS, check)]
    masked = results[0].entry["rules"]["args"]
    assert masked == ["--db=postgresql://u:***@host/db", "--token", "***"]
    # As an agent would, from its brief.
    results.append(project.attempt(WRONG, *masked).expect(1, "checks_failed", "tests"))
    assert "postgresql://u:***@host/db refused ***" in results[1].entry["output"]
    agent = Agent(project, edit(FASTER, f"the token is {TOKEN}"))
    shown = [agent.loop(), agent.brief(1)]
    assert project.runs[-1]["reason"] == "improved"
    for command in (
        ["finalize"],
        ["profile"],
        ["report", "-o", "r.html"],
        ["brief"],
        ["log", "--json"],
    ):
        done = project.cli(*command)
        assert done.code == 0, done.output
        shown.append(done.output)
    summary = project.root / ".auto/summary.md"
    project.write({"lib.py": library(16000)})
    in_ci = project.run(
        "--autoresearch-base=HEAD", *ARGS, env={"GITHUB_STEP_SUMMARY": str(summary)}
    )
    assert "test_speed" in summary.read_text()

    shown += [json.dumps(each.entry) for each in (*results, in_ci)]
    shown += [project.git("log", "--all"), in_ci.output.partition("autoresearch")[2][-600:]]
    files = (path for path in project.root.rglob("*") if ".pytest_cache" not in path.parts)
    stored = {path: path.read_text(errors="replace") for path in files if path.is_file()}
    texts = {**stored, **dict(enumerate(shown))}
    assert [name for name, text in texts.items() if PASSWORD in text or TOKEN in text] == []
    (store,) = (tmp_path / "state").rglob("*.json")
    assert (store.stat().st_mode & 0o777, store.parent.stat().st_mode & 0o777) == (0o600, 0o700)

    shutil.rmtree(tmp_path / "state")
    refused = project.run(*masked).expect(4, "refused", "bad_setting")
    assert "with the real one" in refused.entry["message"]


def test_a_log_that_holds_a_password_is_shown_without_it_and_still_lends_it(tmp_path):
    own = {"session": "s", "candidate": "a" * 40, "reason": "baseline"}
    rules = {"args": list(ARGS), "settings": {"checks": [f"probe --password {PASSWORD}"]}}
    failed = run(2, 0, status="crash", output=f"{TOKEN} refused", description=f"try {PASSWORD}")
    write(tmp_path, header(), run(1, 40, rules=rules, **own), failed)
    for command in (
        ["log", "--json"],
        ["show", "1", "--json"],
        ["show", "2"],
        ["report", "-o", "r.html"],
    ):
        done = view(tmp_path, *command)
        assert (done.returncode, PASSWORD in done.stdout, TOKEN in done.stdout) == (0, False, False)
    (report,) = tmp_path.rglob("*.html")
    assert ["*** refused" in (page := report.read_text()), PASSWORD in page] == [True, False]

    args = Session(tmp_path / ".auto/log.jsonl").pinned.args
    assert (args[-1], passwords.unmasked(args)) == ("***", list(ARGS))
