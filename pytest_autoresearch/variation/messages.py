"""What the recorder writes, and what the referee and a runner say to each other."""

from collections.abc import Sequence
from enum import StrEnum, auto

from pytest_autoresearch.worker.protocol import Isolation, Message

RECORDER_VARIABLE = "AUTORESEARCH_RECORDER"


class RecorderSpec(Message):
    tree: str
    output: str
    seconds: float
    # Test modules that are not to run, and files whose words must not be written down.
    held_out: list[str]
    secret_files: list[str]


class RecordedCall(Message):
    lines: list[str]
    functions: list[str]
    modules: list[str]
    # The functions that it ran, by their places among those of all `RecordedTest`s.
    reached: list[int]


class RecordedTest(Message):
    calls: list[RecordedCall]
    # As `path:qualified name`, those that no earlier test had run.
    new_functions: list[str]
    # What a benchmark called whose marker lets its answer differ.
    excused: list[str]
    # This was the last test, so neither the time nor the process ended before it.
    is_complete: bool
    # The folders of the repository that pytest and the tests had put on the import path.
    roots: list[str]


class Prepare(Message):
    isolation: Isolation
    modules: list[str]
    # By file, the lines of the functions that changed.
    watched: dict[str, list[int]]
    # Folders that differ between the sides by construction.
    aliases: dict[str, str]


class TryCases(Message):
    sources: list[str]
    seconds: float
    seed: int
    # Each in a process that has run nothing yet, and with its result put into words.
    apart: bool


class FindMatches(Message):
    patterns: list[str]
    texts: list[str]


class Matches(Message):
    # By the place of a text, those parts of it that a pattern matches.
    spans: list[tuple[int, int, int]]


class Ending(StrEnum):
    RETURNED = auto()
    REJECTED = auto()  # By a `raise` of the project's own.
    STUMBLED = auto()
    HUNG = auto()  # Out of time or memory, or its process died.
    STOPPED = auto()  # Before it could do harm.
    # An earlier call raised. On the other side, it may be a generator that nothing started.
    UNREACHED = auto()


class Trial(Message):
    """How one case went on one side."""

    ending: Ending
    answer: str = ""  # In base64.
    # The exception's class and its ancestors, each as `module:qualified name`.
    classes: Sequence[str] = ()
    shown: str = ""
    # In the watched functions: the file's place, a line, the line that ran next, and how often.
    arcs: Sequence[tuple[int, int, int, int]] = ()
    drew_random_numbers: bool = False
    # What it cost, as a count that no machine changes, and as CPU time or time spent blocked.
    steps: int = 0
    seconds: float = 0.0
