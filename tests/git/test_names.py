"""Names that a candidate leaves undefined, where no test gets there."""

import pytest
from projects import FASTER, Project, library

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.referee import names

USES = "def a(): return json.dumps(1)\ndef b(): return json.loads('1')\n"
BASE = {
    "src/pkg/__init__.py": "",
    "src/pkg/core.py": f"import json\n{USES}def old(): return _('from builtins')\n",
    "src/pkg/other.py": "def later():\n    from .core import a\n",
    "tools/run.py": "from pkg import core\ndef main(): core.b()\n",
    "tools/careful.py": "try:\n    from pkg.core import old\nexcept ImportError:\n    pass\n",
}
LAZY = "def a():\n    import json\n    return json.dumps(1)\ndef b(): return json.loads('1')\n"
TYPING = "from typing import TYPE_CHECKING, cast\nif TYPE_CHECKING:\n    import json\n"
NEITHER = "def a(): pass\ndef b(): pass\n"
CASES = [
    (LAZY, "failed", "`json` at src/pkg/core.py:4"),
    ("\ufeff" + LAZY.replace("\n", "\r\n"), "failed", "`json` at src/pkg/core.py:4"),
    (TYPING + USES, "failed", "`json` at src/pkg/core.py:4"),
    ("def b(): pass\n", "failed", "`pkg.core.a` at src/pkg/other.py:2"),
    ("def a(): pass\n", "failed", "`pkg.core.b` at tools/run.py:2"),
    (NEITHER + "__all__ = ['old']\n", "failed", "`old` at src/pkg/core.py:3"),
    (NEITHER + "def c(): return re.compile('')\n", "not_done", "`re` at src/pkg/core.py:3"),
    ("from os import *\n" + USES, "not_done", "`json` at src/pkg/core.py:2"),
    ("def a(:\n", "not_done", "cannot be parsed"),
    (LAZY.replace("'1')", "'1')  # noqa: F821"), "passed", ""),
    (NEITHER + "def c(): return _('as before')\n", "passed", ""),
    (
        TYPING + NEITHER + "def c(x: 'json.JSONDecoder'): cast('json.JSONDecoder', x)\n",
        "passed",
        "",
    ),
    ("def __getattr__(name): pass\n", "passed", ""),
]


def test_each_way_of_losing_a_name(tmp_path):
    project = Project.create(tmp_path / "project", BASE)
    base, repo = project.head, Repo(project.root)
    for source, outcome, evidence in CASES:
        candidate = project.commit({"src/pkg/core.py": source.encode()})
        [result] = names.check(repo, candidate, repo.changes(base, candidate))
        assert (result.outcome, evidence in result.evidence) == (outcome, True), (source, result)


@pytest.mark.parametrize("in_ci", [False, True])
def test_a_lazy_import_that_breaks_an_untested_path_fails(project, in_ci):
    project.commit({"lib.py": library(top=f"import json\n{USES}")})
    if in_ci:
        result = project.propose({"lib.py": LAZY + FASTER})
    else:
        project.baseline()
        result = project.attempt(LAZY + FASTER)
    assert (
        "leaves `json` at lib.py:4 undefined"
        in result.expect(1, "checks_failed", "names").entry["message"]
    )
    assert [(each["check"], each["outcome"]) for each in result.entry["checks"]] == [
        ("gate", "passed"),
        ("names", "failed"),
    ]
