"""A question for the referee: two commits and the rules. Paths start at the repository's top."""

import random
from collections.abc import Collection
from enum import StrEnum, auto
from typing import Any, TypeVar

from msgspec import Struct, field

from pytest_autoresearch.model.cases import Counterexample
from pytest_autoresearch.model.ids import function_of, is_command, module_of
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.seeds import Lent, Noise, SeedOrder, SeedRun
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.model.testfiles import USUAL_NAMES
from pytest_autoresearch.model.verdict import Figures, Row
from pytest_autoresearch.storage import from_json

# In a pytest argument, this stands for the top of whichever tree it runs in.
TOP = "<top>"
TIMEOUT_WITHOUT_BASELINE = 3600.0
Kind = TypeVar("Kind", bound="Job")


class Policy(StrEnum):
    """Who asks for a comparison. `referee.policy` has what its checks lead to for each."""

    EXPERIMENT = auto()
    CI = auto()
    COMPARE = auto()
    FINALIZE = auto()


class GatePlace(StrEnum):
    CHECKOUT = auto()  # The user's working tree, which must hold the candidate.
    COPY = auto()
    NOWHERE = auto()


class Selection(Struct, frozen=True):
    """Which tests to collect: paths relative to rootdir, and pytest's options such as `keyword`."""

    paths: list[str]
    options: dict[str, Any] = {}
    # If set, only these; their files are the paths.
    ids: list[str] | None = None

    @classmethod
    def of(cls, ids: Collection[str]) -> "Selection":
        modules = (module_of(test) for test in ids if not is_command(test))
        return cls(list(dict.fromkeys(modules)), ids=list(ids))

    def among(self, collected: Collection[str]) -> list[str]:
        """Where an id is spelt otherwise in a side, as a long path is, all that test's cases."""
        if self.ids is None:
            return list(collected)
        ids = set(self.ids)
        respelt = {function_of(test) for test in ids.difference(collected)}
        return [test for test in collected if test in ids or function_of(test) in respelt]


class Rules(Struct, frozen=True):
    settings: Settings
    # pytest's rootdir, empty or ending in a slash, and the folder that it was started in.
    root: str = ""
    folder: str = ""
    inifile: str | None = None
    args: list[str] = []
    # The modules of pytest's plugins, its `python_files`, and the project's part of `sys.path`.
    plugins: list[str] = []
    test_names: list[str] = field(default_factory=lambda: list(USUAL_NAMES))
    import_roots: list[str] = []
    # The folders of asv's benchmarks.
    asv_suites: list[str] = []
    measure_script: str | None = None
    checks_script: str | None = None
    # Known only where a program could report the metric instead.
    has_metrics_hook: bool = False
    # The present counterparts of `Pins.scripts`, `Pins.options` and `Pins.configuration`.
    scripts: dict[str, str] = {}
    options: dict[str, Any] = {}
    configuration: dict[str, Any] = {}
    # With these, an experiment may change no protected file, and must pass what they list.
    pinned: Pins | None = None
    accept_neutral: bool = False
    # Workers run as under `--codspeed`, which some suites need to be collected at all.
    codspeed: bool = False
    timeout: float = TIMEOUT_WITHOUT_BASELINE
    # What the masks in the arguments and settings stand for. This is never logged.
    passwords: dict[str, str] = {}


class Inputs(Struct, frozen=True):
    """What both sides get from the user's checkout, besides their commit."""

    ignored: list[str] = []
    # Untracked, and no part of the candidate.
    left_out: list[str] = []
    # These replace a committed version.
    session_files: list[str] = []

    @property
    def untracked(self) -> list[str]:
        return [*self.ignored, *self.left_out]


class Anchor(Struct, frozen=True):
    """The baseline, where keeps have come after it."""

    commit: str
    figures: Figures
    # By benchmark, the base over the baseline, as the chain of keeps has it.
    ratios: dict[str, float]


class Search(Struct, frozen=True):
    """Makes a comparison end as soon as it tells which benchmarks moved, up or down."""

    # If set, it only tells whether the candidate is nearer to these changes than to none.
    expected: dict[str, Row] = {}


class Label(Struct, frozen=True):
    """How the hooks hear of the job."""

    kind: str = "comparison"
    number: int | None = None
    description: str = "comparison"
    dry_run: bool = True


def new_seed() -> int:
    return random.SystemRandom().randrange(1, 2**31)


class Job(Struct, frozen=True):
    """What every kind of job has. One that is about a single commit has it as its base too."""

    base: str
    candidate: str
    rules: Rules
    gate: GatePlace = GatePlace.COPY
    # None for the gate's own benchmarks.
    selection: Selection | None = None
    inputs: Inputs = Inputs()
    # The commit whose tests both sides run. None where each runs its own.
    tests_from: str | None = None
    label: Label = Label()
    seed: int = field(default_factory=new_seed)
    # The key under which the repository remembers values by seed. Empty where none are.
    store: str = ""
    lent: Lent | None = None

    def as_kind(self, kind: type[Kind], **fields: Any) -> Kind:
        return kind(**{name: getattr(self, name) for name in Job.__struct_fields__} | fields)


class ComparisonJob(Job, frozen=True, tag=True):
    """Is the candidate worth keeping, or no worse than the base?"""

    policy: Policy = Policy.EXPERIMENT
    # The base's logged figures: a time goes on from them, and a single sample is held against them.
    recorded: Figures | None = None
    anchor: Anchor | None = None
    search: Search | None = None
    # From the session's last runs: the tests that failed, and the spread of a pair's log-ratio by
    # benchmark, with the score's under the empty name.
    failed_lately: list[str] = []
    spreads: dict[str, float] = {}
    noise: Noise | None = None
    # Also time the benchmarks that the base cannot run.
    times_new_benchmarks: bool = False
    # The inputs on which earlier candidates answered otherwise than their base.
    counterexamples: list[Counterexample] = []


class BaselineJob(Job, frozen=True, tag=True):
    """What is the present value of the candidate?"""

    # What `autoresearch init` would be given for this run, less the choice of what to measure.
    init_options: list[str] = []


class SeedJob(Job, frozen=True, tag=True):
    """What does the program print on one seed? Another job has asked for that."""

    order: SeedOrder = SeedOrder(0, ())
    # Earlier runs, which tell how much room one takes.
    like: list[SeedRun] = []


class ProfileJob(Job, frozen=True, tag=True):
    """Where do the candidate's benchmarks spend their time?"""

    # Otherwise only all together, which takes fewer samples.
    by_benchmark: bool = False


class ExplanationJob(Job, frozen=True, tag=True):
    """Which functions are behind these measured changes?"""

    rows: dict[str, Row] = {}


class DraftJob(Job, frozen=True, tag=True):
    """Which benchmarks would stand for the calls that a workload makes?"""

    # Empty for the tests.
    command: str = ""


def job_from_json(text: str | bytes) -> Job:
    kinds: Any = ComparisonJob | BaselineJob | SeedJob | ProfileJob | ExplanationJob | DraftJob
    job: Job = from_json(text, kinds)
    return job
