"""A flag that nobody defines is a usage error, and never dropped."""

import pytest
from projects import SLOWER


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--autoresearch-dryrun", "--autoresearch-dry-run"),
        ("--autoresearch-baseline=main", "--autoresearch-base"),
        ("--autoreserch-dry-run", "--autoresearch-dry-run"),
    ],
)
def test_a_misspelt_flag_touches_nothing_and_names_the_nearest(session, typed, meant):
    session.write({"lib.py": SLOWER})
    before = session.files(), session.log, session.git("for-each-ref")
    result = session.run(typed).expect(4, "refused", "bad_setting")
    assert f"Did you mean {meant}?" in result.entry["message"]
    assert (session.files(), session.log, session.git("for-each-ref")) == before


def test_the_nearest_name_is_also_given_for_other_flags_and_outside_a_run(session):
    result = session.attempt(SLOWER, "--benchmark-disabel").expect(4, "refused", "bad_setting")
    assert "Did you mean --benchmark-disable?" in result.output
    assert session.read("lib.py") == SLOWER
    idle = session.pytest("--autoreserch")
    assert (idle.code, "Did you mean --autoresearch?" in idle.output) == (4, True)


def test_a_conftest_may_define_a_flag_that_looks_like_ours(project):
    conftest = "def pytest_addoption(parser): parser.addoption('--autoresearch-size')"
    reads = "def test_size(pytestconfig): assert pytestconfig.getoption('autoresearch_size') == '3'"
    project.commit({"conftest.py": conftest, "tests/test_size.py": reads})
    project.baseline("--autoresearch-size=3")
