"""Install the Agent Skills that ship with the package."""

from importlib.resources import files as package_files
from pathlib import Path

from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.text import some

# Claude Code looks in the first; Codex, Copilot CLI, pi and OpenClaw look in the second.
FOLDERS = (".claude/skills", ".agents/skills")


def install(root: Path, force: bool) -> list[Path]:
    shipped = package_files("pytest_autoresearch.agents") / "skills"
    wanted = {
        root / folder / skill.name / "SKILL.md": (skill / "SKILL.md").read_text(encoding="utf-8")
        for folder in FOLDERS
        for skill in sorted(shipped.iterdir(), key=str)
    }
    edited = [
        path
        for path, text in wanted.items()
        if path.exists() and path.read_text("utf-8-sig", "replace").split() != text.split()
    ]
    if edited and not force:
        raise AutoresearchError(
            f"Nothing was installed, since these differ from this version's skills: "
            f"{some((str(path.relative_to(root)) for path in edited), 4)}. --force replaces them."
        )
    for path, text in wanted.items():
        if path in edited or not path.exists():
            write_atomically(path, text)
    return list(wanted)
