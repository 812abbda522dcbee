"""The parts of a benchmark's id."""

from pytest_autoresearch.model.options import COMMAND


def function_of(test: str) -> str:
    file, colons, name = test.partition("::")
    # xdist's `loadgroup` appends the group after an @.
    return file + colons + name.partition("[")[0].partition("@")[0]


def is_command(benchmark: str) -> bool:
    return benchmark.startswith(COMMAND)


def module_of(test: str) -> str:
    return test.partition("::")[0]
