"""What one command asks of a run, besides the project's configuration."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.options import FLAGS
from pytest_autoresearch.model.outcomes import Reason

_OURS = {"--autoresearch", *(f"--autoresearch-{name}" for name in FLAGS)}
_WITH_VALUE = {f"--autoresearch-{name}" for name, (value, _) in FLAGS.items() if value}


def joined(args: Sequence[str]) -> Iterator[str]:
    """The arguments, with each of our flags joined to its value by `=`."""
    rest = iter(args)
    for arg in rest:
        yield f"{arg}={next(rest, '')}" if arg in _WITH_VALUE else arg


def without_ours(args: Sequence[str]) -> list[str]:
    return [arg for arg in joined(args) if arg.partition("=")[0] not in _OURS]


def misleads_pytest(args: Sequence[str]) -> bool:
    """pytest picks its rootdir before it knows our flags, and takes their values for paths."""
    return any(flag in _WITH_VALUE and os.path.exists(value) for flag, value in pairwise(args))


def is_agents_turn() -> bool:
    """The loop that started the agent then owns the tree."""
    return "AUTORESEARCH_NOTE_FILE" in os.environ


@dataclass(frozen=True)
class Flags:
    dry_run: bool = False
    # `--autoresearch` came from addopts, and only a typed one may commit or revert.
    is_implied: bool = False
    note: str | None = None
    base: str | None = None
    candidate: str | None = None
    accept_neutral: bool = False
    continues: bool = False
    new_segment: bool = False
    profile: bool = False
    # Each as KEY=VALUE.
    typed_asi: Sequence[str] = ()
    typed_defaults: Sequence[str] = ()
    json: Path | None = None
    # These three are pytest's and pytest-benchmark's.
    benchmark_json: Path | None = None
    keyword: str = ""
    shows_tracebacks: bool = False

    @classmethod
    def of(cls, options: Namespace, typed: Sequence[str], cwd: Path) -> "Flags":
        def output_path(value: Any) -> Path | None:
            if not value:
                return None
            # Older pytest-benchmark releases hand over a file that they have opened.
            return cwd / os.path.expanduser(value if isinstance(value, str | Path) else value.name)

        is_implied = "--autoresearch" not in typed
        is_asked = options.autoresearch_dry_run or options.autoresearch_profile
        return cls(
            dry_run=is_asked or is_implied or is_agents_turn(),
            is_implied=is_implied,
            note=options.autoresearch_note,
            base=options.autoresearch_base,
            candidate=options.autoresearch_candidate,
            accept_neutral=options.autoresearch_accept_neutral,
            continues=options.autoresearch_continue,
            new_segment=options.autoresearch_new_segment,
            profile=options.autoresearch_profile,
            typed_asi=options.autoresearch_asi or (),
            typed_defaults=options.autoresearch_default or (),
            json=output_path(options.autoresearch_json),
            benchmark_json=output_path(getattr(options, "benchmark_json", None)),
            keyword=options.keyword,
            shows_tracebacks=getattr(options, "tbstyle", "no") != "no",
        )

    def require_consistent(self) -> None:
        if self.base == "":
            message = "--autoresearch-base is empty. It takes a branch or a commit."
        elif self.candidate is not None and not (self.base or self.profile):
            message = "--autoresearch-candidate needs --autoresearch-base as well."
        elif self.base and self.new_segment:
            message = "--autoresearch-base has no segments. Leave out --autoresearch-new-segment."
        elif self.base and self.continues:
            message = "--autoresearch-base records nothing. Leave out --autoresearch-continue."
        else:
            return
        raise Refusal(Reason.BAD_SETTING, message)

    def defaults(self) -> dict[str, str]:
        return _pairs("default", self.typed_defaults)

    def asi(self) -> dict[str, Any]:
        notes: dict[str, Any] = _pairs("asi", self.typed_asi)
        if "revisits_run" in notes:
            if not notes["revisits_run"].strip().isdecimal():
                message = f"revisits_run takes a run's number, and got {notes['revisits_run']!r}."
                raise Refusal(Reason.BAD_SETTING, message)
            notes["revisits_run"] = int(notes["revisits_run"])
        return notes


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    found = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            message = f"--autoresearch-{flag} takes KEY=VALUE, and got {text!r}."
            raise Refusal(Reason.BAD_SETTING, message)
        found[key.strip()] = value
    return found
