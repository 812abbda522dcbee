"""`--autoresearch-profile`: where the benchmarks spend their time in the project's own code."""

from collections import defaultdict
from pathlib import Path

from pytest_autoresearch.errors import Failure, Refusal
from pytest_autoresearch.experiment import judging
from pytest_autoresearch.experiment.referee import Referee
from pytest_autoresearch.experiment.stage import Stage
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.measure.compare import new_seed
from pytest_autoresearch.measure.meter import Meter
from pytest_autoresearch.measure.pairing import Selection, open_pair

_MOST_FUNCTIONS = 50


def profile(stage: Stage) -> Entry:
    stage.lay_out({"candidate": stage.snapshot.tree})
    entry = {"type": "profile", "status": "measured", "commit": stage.snapshot.head}
    try:
        side = stage.side("candidate")
        selection = stage.invocation.selection(stage.settings.benchmarks)
        if stage.rules and not stage.settings.benchmarks:
            selection = Selection.of(stage.rules["benchmarks"])
        with open_pair(stage.tools.launcher, [side], selection, new_seed()) as pair:
            tests = [t for t in pair.collected[0] if selection.ids is None or t in selection.ids]
            if pair.errors[0]:
                raise Failure("error", "The benchmarks could not be collected.", pair.errors[0])
        stage.progress("profiling")
        found = Meter(stage.tools, [side], selection).probe(tests, "profile")
    except Failure as failure:
        return entry | judging.failed(failure)
    profiles = [rows for (rows,) in found.values() if rows]
    if not profiles:
        message = "There is no benchmark to profile. Set autoresearch_benchmarks to their files."
        raise Refusal("no_benchmarks", message)

    referee = Referee(stage, {test.partition("::")[0] for test in tests}, stage.snapshot.tracked)
    sums: dict[tuple[str, int, str], list[float]] = defaultdict(lambda: [0, 0.0, 0.0])
    for file, line, name, *figures in (row for rows in profiles for row in rows):
        if Path(file).is_relative_to(side.rootdir):
            path = Path(file).relative_to(side.rootdir).as_posix()
            if not referee.covers(stage.prefix + path):
                sums[path, line, name] = [
                    a + b for a, b in zip(sums[path, line, name], figures, strict=True)
                ]
    functions = [
        {
            "name": name,
            "file": path,
            "line": line,
            "calls": calls,
            "self": round(own / len(profiles), 4),
            "total": round(total / len(profiles), 4),
        }
        for (path, line, name), (calls, own, total) in sorted(sums.items(), key=lambda f: -f[1][1])
    ]
    return entry | {"message": "", "functions": functions[:_MOST_FUNCTIONS]}
