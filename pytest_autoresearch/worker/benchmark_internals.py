"""All that is used of pytest-benchmark and is not its public API."""

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, NamedTuple

# What it imports only once it is running.
LATE_IMPORTS = ("pytest_benchmark.storage.file",)


class Options(NamedTuple):
    """What the flags and the test's marker ask of one fixture."""

    warmup: int
    min_rounds: int
    pauses_gc: bool


def skip_start_up() -> None:
    """It runs git six times, and `file` once, to name results that we never save."""
    from pytest_benchmark import plugin, session

    plugin.get_tag = session.get_machine_id = lambda: "autoresearch"


def is_its_fixture(name: str, value: object) -> bool:
    return name == "benchmark" and hasattr(value, "_raw_pedantic")


def options_of(fixture: Any) -> Options:
    return Options(fixture._warmup or 0, fixture._min_rounds, fixture._disable_gc)


def take_over(
    fixture: Any,
    plain: Callable[..., Any],
    pedantic: Callable[..., Any],
    before_stats: Callable[[], None],
) -> None:
    """The class is swapped, as other fixture types are rejected."""
    if "stats" in vars(type(fixture)):
        return  # A conftest's `benchmark` has passed on the plugin's.

    def read_stats(_: Any) -> Any:
        before_stats()
        return stats_of(fixture)

    members = {
        "_raw": staticmethod(plain),
        "_raw_pedantic": staticmethod(pedantic),
        "stats": property(read_stats, lambda _, value: vars(fixture).update(stats=value)),
    }
    fixture.__class__ = type(type(fixture).__name__, (type(fixture),), members)
    fixture.disabled = False


def start_stats(fixture: Any) -> None:
    """For the test to read. They stay out of the plugin's own report."""
    fixture._add_stats = lambda _: None
    fixture._make_stats(1)


def stats_of(fixture: Any) -> Any:
    return vars(fixture).get("stats")


def stats_from(description: dict[str, Any], rounds: Iterable[float]) -> Any:
    from pytest_benchmark.stats import Metadata

    fixture = SimpleNamespace(**description, cprofile_stats=None, has_error=False)
    stats = Metadata(fixture, iterations=1, options=description["options"])
    for seconds in rounds:
        stats.update(seconds)
    return stats


def as_json(document: object) -> str:
    from pytest_benchmark.utils import safe_dumps

    return str(safe_dumps(document, ensure_ascii=True, indent=4))
