"""`--benchmark-json`: pytest-benchmark's file, made by its hooks from the measured times."""

from pathlib import Path

import pytest

from pytest_autoresearch.worker import benchmark_internals
from pytest_autoresearch.worker.protocol import Export


def write(config: pytest.Config, export: Export) -> None:
    """Each pair is one round."""
    benchmarks = [
        benchmark_internals.stats_from(description, export.seconds[test])
        for test, description in export.descriptions.items()
    ]
    hook = config.hook
    machine = hook.pytest_benchmark_generate_machine_info(config=config)
    hook.pytest_benchmark_update_machine_info(config=config, machine_info=machine)
    # The working tree need not hold what was measured, and a copy is in no repository.
    commit = hook.pytest_benchmark_generate_commit_info(config=config) | export.commit_info
    hook.pytest_benchmark_update_commit_info(config=config, commit_info=commit)
    document = hook.pytest_benchmark_generate_json(
        config=config,
        benchmarks=benchmarks,
        include_data=True,
        machine_info=machine,
        commit_info=commit,
    )
    hook.pytest_benchmark_update_json(config=config, benchmarks=benchmarks, output_json=document)
    Path(export.path).parent.mkdir(parents=True, exist_ok=True)
    Path(export.path).write_text(benchmark_internals.as_json(document))
