"""The tests and the script as one source, which has every metric that the settings need."""

import math
from collections.abc import Collection, Sequence

from msgspec import structs

from pytest_autoresearch.measure.seed_source import SeedSource
from pytest_autoresearch.measure.values import LARGEST, Values
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import BASE, CANDIDATE, Plan, Request, Sample, Source, Wanted
from pytest_autoresearch.model.settings import MEMORY, TIME, Settings
from pytest_autoresearch.text import short, some


class CombinedSource:
    """What an `excused` side cannot measure is left out, as new or as removed."""

    def __init__(
        self,
        settings: Settings,
        sides: Sequence[str],
        tests: Source,
        script: SeedSource | None = None,
        excused: Collection[str] = (),
    ) -> None:
        self._settings, self._sides, self._excused = settings, sides, excused
        self._tests, self.script = tests, script
        # Benchmarks that the base had, before it was given the candidate's tests.
        self.removed: list[str] = []
        # How far it has come, for whoever has to explain a failure.
        self.wanted: Wanted = {}
        self.last_request: Request | None = None
        self._untimed: set[str] = set()

    def discover(self, seed: int, seconds: float = math.inf, watches: bool = True) -> Plan:
        settings, plan = self._settings, self._tests.discover(seed, seconds, watches)
        values = plan.first.values
        lacking = {metric for metric in settings.needed_metrics if not values.get(metric)}
        if self.script and (settings.score_pattern or lacking - {TIME, MEMORY}):
            self._untimed = lacking
            _add(values, self.script.discover(seed).first, lacking)
            plan = structs.replace(plan, lanes=1)
        # By the side that cannot measure them.
        one_sided = {BASE: list(plan.new), CANDIDATE: list(plan.removed)}
        for metric in settings.needed_metrics:
            for source, found in list(values.get(metric, {}).items()):
                missing = [s for s, v in zip(self._sides, found, strict=True) if math.isnan(v)]
                if len(missing) == 1 and missing[0] in self._excused:
                    one_sided[missing[0]].append(source)
                    del values[metric][source]
        new, removed = (list(dict.fromkeys(one_sided[side])) for side in (BASE, CANDIDATE))
        wanted = {metric: set(values.get(metric, ())) for metric in settings.needed_metrics}
        plan = structs.replace(plan, wanted=wanted, new=new, removed=removed)
        is_undecided = len(self._sides) > 1 and any(not each.waived for each in plan.checks)
        if not (new or removed or is_undecided):
            self._require_something(plan)
        self.wanted = wanted
        require_numbers(values, wanted, self._sides)
        return structs.replace(plan, removed=[*removed, *self.removed])

    def samples(self, requests: Sequence[Request], seconds: float = math.inf) -> list[Sample]:
        self.last_request = requests[0]
        try:
            samples = self._tests.samples(requests, seconds)
        except Failure as failure:
            self.last_request = next((r for r in requests if r.seed == failure.seed), requests[0])
            raise
        for request, sample in zip(requests, samples, strict=True):
            self.last_request = request
            if self.script and not request.probe:
                _add(sample.values, self.script.samples([request])[0], self._untimed)
            require_numbers(sample.values, request.wanted, self._sides)
        return samples

    def _require_something(self, plan: Plan) -> None:
        for metric, sources in plan.wanted.items():
            if not sources:
                raise Refusal(Reason.NO_BENCHMARKS, self._why_nothing(plan, metric))
        if plan.wanted[self._settings.metric] <= plan.guards:
            message = 'Every benchmark is marked role="guard", so none is scored. Unmark one.'
            raise Refusal(Reason.NO_BENCHMARKS, message)

    def _why_nothing(self, plan: Plan, metric: str) -> str:
        known = some(sorted(name for name, found in plan.first.values.items() if found), 10)
        if metric not in (TIME, MEMORY):
            return (
                f"Nothing reports the metric {metric}{known and f' (only {known})'}. Print "
                f"`{metric}: VALUE` or `METRIC {metric}=VALUE` from autoresearch_command or "
                ".auto/measure.sh, set autoresearch_score_pattern, or use `record_metric`."
            )
        cause = "no test that uses the `benchmark` fixture or marker was collected and ran"
        if plan.benchmarks:
            cause = "no test gave a figure"
        sentences = [f"Nothing measures {metric}: {cause}.", *plan.told]
        sentences.append(
            "Run from the project's own folder, or set autoresearch_benchmarks to the files that "
            "hold the benchmarks."
        )
        if known or self.script:
            sentences.append(
                f"To improve {known or 'a metric of the script'} instead, set autoresearch_metric, "
                "or run `autoresearch init GOAL --metric NAME`."
            )
        return " ".join(sentences)


def require_numbers(values: Values, wanted: Wanted, sides: Sequence[str]) -> None:
    for metric, sources in wanted.items():
        for source in sorted(sources):
            found = values.get(metric, {}).get(source)
            by_side = dict(zip(sides, found, strict=True)) if found else {}
            for side, value in (by_side or {CANDIDATE: math.nan}).items():
                if not math.isfinite(value):
                    what = f"is infinite, or beyond {LARGEST:g},"
                    what = "is missing or not a number" if math.isnan(value) else what
                    message = f"The metric {metric} {what} in {short(source)} on the {side}."
                    raise Failure(Reason.ERROR, message, side=side)


def _add(values: Values, sample: Sample, untimed: Collection[str]) -> None:
    """A script's own time and memory count only where no benchmark has any."""
    for metric, found in sample.values.items():
        if metric not in (TIME, MEMORY) or metric in untimed:
            values.setdefault(metric, {}).update(found)
