"""The frozen values that hooks receive."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

__all__ = ["Result", "Run", "Side"]


@dataclass(frozen=True)
class Run:
    """What is being judged."""

    kind: str  # "baseline", "measurement", "experiment" or "comparison"
    number: int | None  # Of the run in the log; None where it will not be one.
    description: str
    root: Path  # pytest's rootdir, in the tree that the gate runs in.
    base: str  # A commit id.
    files: tuple[str, ...]  # The changed paths, relative to the top of the repository.
    dry_run: bool


@dataclass(frozen=True)
class Side:
    """One of the two copies that get measured."""

    name: str  # "base" or "candidate"
    root: Path  # pytest's rootdir, in the copy.
    seed: int  # Shared by both sides of a pair.


@dataclass(frozen=True)
class Result:
    """The outcome, with the meanings that these keys have in the log."""

    status: str
    reason: str | None
    message: str
    metric: float | None
    ratio: float | None
    interval: tuple[float, float] | None
    metrics: Mapping[str, float]
