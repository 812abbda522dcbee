"""Benchmarks that were written from recorded calls, and how much of the workload they stand for."""

from msgspec import Struct

# Relative to the rootdir. A plain `pytest` collects no file of this name.
MODULE = "benchmarks/bench_recorded.py"
DATA_FOLDER = "benchmarks/recorded"


class DraftedFunction(Struct, frozen=True):
    name: str
    # Of the time that the workload spends in the project's code.
    share: float
    scored: int
    held_out: int


class Draft(Struct, frozen=True):
    files: dict[str, str]
    functions: list[DraftedFunction]
    # What the very inputs in the file took of that time.
    share_of_inputs: float
    # The tests ran for too long, so only the first of them count.
    is_cut: bool
