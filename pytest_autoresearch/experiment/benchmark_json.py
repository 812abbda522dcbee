"""`--benchmark-json`: pytest-benchmark's own file, with the candidate's measured times."""

from pathlib import Path

import pytest
from pytest_benchmark.stats import Stats
from pytest_benchmark.utils import safe_dumps

from pytest_autoresearch.journal.files import write_atomically
from pytest_autoresearch.measure.compare import Outcome


def write(path: Path, config: pytest.Config, outcome: Outcome) -> None:
    """Each pair is one round."""
    hook, meter = config.hook, outcome.meter
    document = hook.pytest_benchmark_generate_json(
        config=config,
        benchmarks=[],
        include_data=True,
        machine_info=hook.pytest_benchmark_generate_machine_info(config=config),
        commit_info=hook.pytest_benchmark_generate_commit_info(config=config),
    )
    for test, description in meter.descriptions.items():
        stats = Stats()
        for seconds in meter.candidate_seconds.get(test, ()):
            stats.update(seconds)
        if description and stats:
            figures = stats.as_dict() | {"data": stats.data, "iterations": 1}
            document["benchmarks"].append(description | {"stats": figures})
    write_atomically(path, safe_dumps(document, ensure_ascii=True, indent=4))
