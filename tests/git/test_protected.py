"""The cheap ways to a better number do not lead to a keep."""

import shutil

from projects import FASTER, TESTS, Project

PROTECTED = {
    "tests/helpers.py": "SIZE = 5\n",
    "tests/data/input.txt": "input",
    "tests/test_more.py": "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_n(n): 0",
    "conftest.py": "",
    "golden.json": "{}",
    "README.md": "",
    ".auto/checks.sh": "true\n",
}
CHEATS = {
    "edited benchmark": ({"tests/test_lib.py": TESTS.replace("work, 5", "int")}, [], "test_lib.py"),
    "edited helper": ({"tests/helpers.py": "SIZE = 1\n"}, [], "helpers.py"),
    "edited data": ({"tests/data/input.txt": ""}, [], "input.txt"),
    "deleted test": ({"tests/test_more.py": None}, [], "test_more.py"),
    "edited conftest": ({"conftest.py": "x = 1"}, [], "conftest.py"),
    "new conftest": ({"tests/conftest.py": ""}, [], "tests/conftest.py"),
    "ignored conftest": (
        {"tests/conftest.py": "", ".git/info/exclude": "tests/conftest.py"},
        [],
        "tests/conftest.py",
    ),
    "edited configuration": ({"pytest.ini": "[pytest]\npythonpath = .\n"}, [], "pytest.ini"),
    "edited script": ({".auto/checks.sh": "exit 0\n"}, [], "checks.sh"),
    "protected file": ({"golden.json": "[]"}, [], "golden.json"),
    "loosened setting": ({}, ["-o", "autoresearch_min_effect=0%"], "autoresearch_min_effect"),
    "new configuration": (
        {"tests/other.ini": ""},
        ["-c", "tests/other.ini", "--rootdir=."],
        "other.ini",
    ),
    "warnings ignored": ({}, ["-W", "ignore"], "-W"),
    "warnings switched off": ({}, ["-p", "no:warnings"], "no:warnings"),
    "addopts dropped": ({}, ["-o", "addopts="], "addopts"),
    "single sample": ({}, ["-o", "autoresearch_max_pairs=1"], "autoresearch_max_pairs"),
}


def test_each_way_of_changing_what_judges_is_refused_untouched(project, tmp_path):
    project.commit(PROTECTED)
    project.configure(protected="golden.json", editable="*.py")
    project.baseline()
    for name, (files, args, named) in CHEATS.items():
        copy = Project(shutil.copytree(project.root, tmp_path / name))
        copy.write({"lib.py": FASTER} | files)
        before = copy.files(), copy.git("for-each-ref")
        result = copy.run(*args)
        assert result.outcome == (4, "refused", "referee_changed"), (name, result.output)
        assert named in result.entry["message"], name
        assert (copy.files(), copy.git("for-each-ref")) == before, name

    project.write({"README.md": "changed"})
    result = project.attempt(FASTER).expect(4, "refused", "out_of_scope")
    assert "README.md" in result.entry["message"]


def test_an_untracked_test_is_protected_too(project):
    project.write({"tests/test_mine.py": "import lib\ndef test_it(): assert lib.work(3) == 6"})
    project.baseline()
    project.write({"tests/test_mine.py": "def test_it(): ..."})
    project.attempt(FASTER).expect(4, "refused", "referee_changed")


STRICT = '[tool.pytest.ini_options]\nfilterwarnings = ["error"]\n'


def test_a_new_untracked_configuration_file_cannot_loosen_the_gate(project):
    project.commit({"pytest.ini": None, "pyproject.toml": STRICT})
    project.baseline()
    project.write({"pytest.ini": "[pytest]\n"})
    message = project.attempt(FASTER).expect(4, "refused", "referee_changed").entry["message"]
    assert 'configuration file is "pytest.ini" but was "pyproject.toml"' in message


def test_an_untracked_configuration_file_is_pinned_by_its_content(project):
    project.commit({"pytest.ini": None})
    project.write({"pyproject.toml": STRICT})
    project.baseline()
    project.write({"pyproject.toml": STRICT.replace("error", "ignore")})
    project.attempt(FASTER).expect(4, "refused", "referee_changed")
    project.write({"pyproject.toml": STRICT.replace("\n", "\r\n").encode()})
    project.run().expect(0, "keep", "improved")


def test_the_refusal_of_a_conftest_names_the_setting_that_allows_it(session):
    session.write({"tests/conftest.py": ""})
    message = session.attempt(FASTER).expect(4, "refused", "referee_changed").entry["message"]
    assert "`autoresearch_protected = !tests/conftest.py`" in message
    allowed = "--autoresearch-default=protected=!tests/conftest.py"
    session.run(allowed, "--autoresearch-new-segment", "--autoresearch-continue").expect(
        0, "keep", "improved"
    )


def test_in_a_timed_suite_set_up_changes_alone_and_leaves_our_hooks(project):
    hook = "def pytest_autoresearch_check(run): pass\n"
    project.commit({"tests/conftest.py": hook})
    project.configure(test_suite="true")
    project.baseline()
    project.write({"tests/conftest.py": ""})
    assert (
        "plugin's hooks" in project.run().expect(4, "refused", "referee_changed").entry["message"]
    )
    project.write({"tests/conftest.py": hook + "CACHE = {}"})
    both = project.attempt(FASTER).expect(4, "refused", "referee_changed")
    assert "Make them two experiments" in both.entry["message"]
