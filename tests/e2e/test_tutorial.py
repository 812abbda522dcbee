"""Follow docs/tutorial.md: write the files that it shows and run its commands, in its order.

Two steps need the network and are not run. The install is replaced by the environment of these
tests. `gh pr create` is only held to name branches that were pushed and a file that exists.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path

from projects import Project

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
MODULES = {"autoresearch": "pytest_autoresearch", "pytest": "pytest"}
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Times, ratios and commit ids, which the page says will differ, and the padding around them.
VARYING = re.compile(r"[-+]?[\d.]+%|\bx[\d.]+|[\d.]+ [nµm]s|(?<=revert )[0-9a-f]+|-{3,}")


def lasting(text):
    return " ".join(VARYING.sub("#", text).split())


class Reader:
    """Does what the page says, one section at a time."""

    def __init__(self, folder, **variables):
        parts = re.split(r"^## (.+)\n", PAGE.read_text(encoding="utf-8"), flags=re.MULTILINE)
        self.unread = [
            (title, BLOCK.findall(text))
            for title, text in zip(parts[1::2], parts[2::2], strict=True)
        ]
        self.folder = folder
        self.env = os.environ | variables
        self.printed = {}
        self.gh = []

    def skip(self, title):
        """The blocks of the next section, which must be the one with this title."""
        found, blocks = self.unread.pop(0)
        assert found == title
        return blocks

    def follow(self, title, afresh=False):
        """Go through the next section, and return what its last command printed.

        `afresh`, the shell starts the installed programs, and a run is spared nothing.
        """
        output, self.is_afresh = "", afresh
        for language, block in self.skip(title):
            if language == "python":
                name = block.partition("\n")[0].removeprefix("# ")
                (self.folder / name).write_text(block)
            elif language == "sh":
                for command in block.replace("\\\n", "").splitlines():
                    output = self.run(command)
            else:
                assert language == "text"
                for excerpt in block.split("...\n"):
                    assert lasting(excerpt) in lasting(output), output
        return output

    def run(self, command):
        words = shlex.split(command, comments=True)
        if words[0] == "cd":
            self.folder /= words[1]
            return ""
        if words[0] == "gh":
            self.gh = words
            return ""
        if words[0] in MODULES and not self.is_afresh:
            process = Project(self.folder).start(MODULES[words[0]], *words[1:])
        else:
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
            process = subprocess.Popen(
                command, shell=True, cwd=self.folder, env=self.env, **streams
            )
        with process:
            output = self.printed[command] = process.communicate(timeout=240)[0]
        promised = re.search(r"# exits with (\d+)$", command)
        assert process.returncode == (int(promised[1]) if promised else 0), output
        return output


def test_the_tutorial_leads_to_a_pull_request(tmp_path, request):
    remote = Project(tmp_path / "remote.git")
    remote.root.mkdir()
    remote.git("init", "-q", "--bare")
    reader = Reader(tmp_path, REMOTE=str(remote.root))

    reader.skip("Install")
    reader.follow("Make a small project")
    project = Project(reader.folder)
    start = project.head
    assert project.status == ""

    reader.follow("Record a baseline")
    assert project.git("branch", "--show-current").startswith("autoresearch/")
    # Whole words only: the benchmark's own name holds the function's.
    assert re.search(r"\bunique\b", reader.follow("Find where the time goes"))

    reader.follow("A change that is kept", afresh=True)
    kept, fast = project.head, project.read("visits.py")
    assert project.git("log", "--format=%s", f"{start}..") == "perf(autoresearch): Use a dict"
    assert "dict.fromkeys" in fast

    reader.follow("A change that is discarded")
    assert (project.head, project.read("visits.py")) == (kept, fast)
    assert "2 passed" in reader.follow("A wrong answer")
    assert (project.head, project.read("visits.py")) == (kept, fast)

    reader.follow("Get a reverted change back")
    assert "+    return list(set(visitors))" in reader.printed["git diff"]
    assert project.read("visits.py") == fast

    reader.follow("See where you stand", afresh=True)
    assert [(run["status"], run["reason"]) for run in project.runs] == [
        ("keep", "baseline"),
        ("keep", "improved"),
        ("discard", "worse"),
        ("checks_failed", "answers"),
    ]

    request.getfixturevalue("every_pair")  # Repeated pairs would give no interval.
    reader.follow("Open a pull request")
    assert reader.gh[:3] == ["gh", "pr", "create"]
    options = dict(zip(reader.gh[3::2], reader.gh[4::2], strict=True))
    base, head = options["--base"], options["--head"]
    assert remote.git("rev-parse", base, f"{head}~").split() == [start, start]
    assert remote.git("diff", "--name-only", base, head) == "visits.py"
    assert remote.git("show", f"{head}:visits.py") == fast.rstrip("\n")
    assert re.search(
        r"time -\d+\.\d% .* in test_unique_speed", project.read(options["--body-file"])
    )

    assert reader.unread == [("Next steps", [])]
