"""Scripted agents: each turn runs the next of a list of shell snippets."""

import json
import shlex
import shutil

from projects import made_once, wait_until

HANG = 'echo $$ > "$HERE/pid.tmp"; mv "$HERE/pid.tmp" "$HERE/pid"; exec sleep 600'


def edit(source, note="", path="lib.py"):
    """A snippet that writes a file, and a note if one is given."""
    noting = f'printf %s {shlex.quote(note)} > "$AUTORESEARCH_NOTE_FILE"\n' if note else ""
    return f"printf %s {shlex.quote(source)} > {path}\n{noting}"


def with_session(project):
    """Give a project a check, a file of the user's, a baseline and a profile, made only once."""

    def prepare(first):
        first.write({".auto/checks.sh": "true\n", "scratch.py": "mine = True\n"})
        first.baseline()
        assert first.cli("profile").code == 0

    shutil.rmtree(project.root)
    return made_once(project.root.parent, "profiled", prepare)


class Agent:
    def __init__(self, project, *turns):
        self.project = project
        self.folder = project.root.parent / "agent"
        self.folder.mkdir()
        for number, turn in enumerate(turns, 1):
            (self.folder / f"turn{number}.sh").write_text(turn)
        (self.folder / "agent.sh").write_text(
            f"HERE={shlex.quote(str(self.folder))}; PROJECT={shlex.quote(str(project.root))}\n"
            'echo >> "$HERE/turns"; n=$(($(wc -l < "$HERE/turns")))\n'
            'cat > "$HERE/brief$n"\n'
            'if [ -f "$HERE/turn$n.sh" ]; then . "$HERE/turn$n.sh"; fi\n'
        )
        self.command = shlex.join(["sh", str(self.folder / "agent.sh")])
        self.arguments = ("loop", "--agent", self.command, "--iterations", len(turns))

    def loop(self, *flags, code=0):
        result = self.project.cli(*self.arguments, *flags)
        assert result.code == code, result.output
        return result.output

    def start(self, *flags):
        return self.project.start("pytest_autoresearch", *self.arguments, *flags)

    def brief(self, turn):
        return (self.folder / f"brief{turn}").read_text()

    @property
    def turns(self):
        return len((self.folder / "turns").read_text())

    def hanging(self):
        """Wait for a turn that ends in HANG to get there, and return its process id."""
        wait_until((self.folder / "pid").exists)
        pid = int((self.folder / "pid").read_text())
        (self.folder / "pid").unlink()
        return pid


def entries(project, kind):
    return [entry for entry in project.log if entry.get("type") == kind]


def loop_state(project):
    return json.loads(project.read(".auto/runtime/loop-state.json"))


def assert_in_agreement(project):
    """The tree is clean, on the commit that the log kept last."""
    kept = [run for run in project.runs if run["status"] == "keep"]
    assert project.head == kept[-1]["candidate"]
    assert project.git("status", "--porcelain", "--untracked-files=no") == ""
