"""A verdict in few runs: screen on the base's remembered seeds, and confirm on new ones."""

import itertools
import time
import zlib
from dataclasses import replace

from msgspec import structs

from pytest_autoresearch.measure.combined import CombinedSource, require_numbers
from pytest_autoresearch.measure.seed_source import SeedSource
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import ComparisonJob, Job
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.samples import BASE, CANDIDATE, Plan, Sample
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee import figures, policy
from pytest_autoresearch.referee.decision import decide, measure_alone, thresholds
from pytest_autoresearch.referee.explanation import headline
from pytest_autoresearch.stats.sampling import SEEDS_ALONE, Findings, seeds_from
from pytest_autoresearch.stats.seed_rule import DEFAULT_MAX_SEEDS, FIRST_PROOF, SeedRule

_SCREEN_SEEDS = 2
_NEW_PAIRS = "Both sides ran anew, as a remembered value did not repeat at half the speed."


def compare(job: ComparisonJob, source: SeedSource) -> Verdict:
    memory, base = source.memory, source.trees[BASE]
    rule = SeedRule(**thresholds(job, DEFAULT_MAX_SEEDS), noise=job.noise)
    job = structs.replace(job, seed=_first_seed(job, source))
    unseen = list(itertools.islice(seeds_from(job.seed), rule.max_pairs))
    if memory.is_check_due(base, time.time()):
        source.check(BASE)
    # The ordinary rule's many pairs show that nothing was lost, and find small gains in a timing.
    if job.rules.accept_neutral or (memory.has_failed and memory.is_quick):
        source.announce("measuring", 0)
        return decide(job, _combined(job, source))
    screen = _screen(job, source, rule, unseen)
    if screen.decision:
        found = figures.measurement(screen, job.recorded.metric if job.recorded else None)
        message = headline(screen, job, "remembered seed")
        return Verdict(Status.DISCARD, screen.decision.reason, message, measurement=found)

    if screen.pairs > 1 and not screen.evidence[rule.metric].varies:
        rule = replace(rule, exact_pairs=screen.pairs)
    first = min(FIRST_PROOF, rule.max_pairs)
    source.announce("confirming on new seeds" if screen.pairs else "measuring", 2 * first)
    source.take(unseen[: min(first, source.pairs_at_once)])
    verdict = decide(job, _combined(job, source), rule=rule)
    if memory.has_failed:
        verdict = structs.replace(verdict, notes=[_NEW_PAIRS, *verdict.notes])
    if verdict.status == Status.KEEP and (line := _unvaried_seed(job, source)):
        evidence = (
            f"But its value is the same on every seed, and it may be a lucky one that is fixed in "
            f"{line}. Take that seed from AUTORESEARCH_SEED."
        )
        unchecked = CheckResult(Check.COVERAGE, Outcome.NOT_DONE, evidence)
        return policy.apply(job, verdict, [unchecked])
    return verdict


def _screen(job: ComparisonJob, source: SeedSource, rule: SeedRule, unseen: list[int]) -> Findings:
    """It can only drop a candidate. Others may have been fitted to these seeds, or met luck."""
    known, own = (source.memory.of(source.trees[side]) for side in (BASE, CANDIDATE))
    # Each candidate meets other seeds first, so that one lucky value does not stop them all.
    others = sorted(known, key=lambda seed: zlib.crc32(f"{job.seed} {seed}".encode()))
    seeds = [seed for seed in dict.fromkeys([*own, *others]) if seed in known.keys() - unseen]
    found = Findings(rule, Plan(Sample()), job.seed)
    for seed in seeds[:_SCREEN_SEEDS] if source.memory.holds else ():
        source.announce("screening", 1)
        (sample,) = source.take([seed], is_screen=True)
        wanted = {rule.metric: set(known[seed].values[rule.metric])}
        require_numbers(sample.values, wanted, list(source.trees))
        found.plan = Plan(sample, source.used[CANDIDATE, seed].benchmarks)
        found.add(sample)
        found.decision = rule.drops(found.evidence, found.plan.guards)
        if found.decision or rule.is_promising(found.evidence[rule.metric].score(found.scored)):
            break
    return found


def measure(job: Job, source: SeedSource) -> Verdict:
    """One commit on some seeds, which gives the first screen its values and its noise."""
    memory, tree, metric = source.memory, source.trees[CANDIDATE], job.rules.settings.metric
    job, combined = structs.replace(job, seed=_first_seed(job, source)), _combined(job, source)
    seeds = list(itertools.islice(seeds_from(job.seed), SEEDS_ALONE))
    if memory.of(tree) and not job.lent:  # What lies outside the key may be why it is measured.
        source.check(CANDIDATE)
    source.announce("measuring the baseline", SEEDS_ALONE + 2)
    combined.discover(job.seed)
    first, second = source.take(seeds[:2])
    run = source.used[CANDIDATE, job.seed]
    if first.values[metric] != second.values.get(metric) or run.is_seeded or run.fixed_seeds:
        if memory.is_check_due(tree, time.time()):
            source.check(CANDIDATE)
        source.announce("measuring the baseline", SEEDS_ALONE - 2)
        source.take(seeds)
    verdict = measure_alone(job, combined, least=len(source.used))
    refuse_a_fixed_seed(job, source)
    return verdict


def refuse_a_fixed_seed(job: Job, source: SeedSource) -> None:
    if source.used and (line := _unvaried_seed(job, source)):
        raise Refusal(
            Reason.BAD_SETTING,
            f"{job.rules.settings.metric} is the same on every seed, and one that cannot be varied "
            f"from outside is fixed in {line}. A lucky one would pass for a gain. Put "
            '`int(os.environ.get("AUTORESEARCH_SEED", 0))`, or the like, in its place. If it is to '
            "stay, name the file in autoresearch_fixed_seeds, or all with `*`.",
        )


def _first_seed(job: Job, source: SeedSource) -> int:
    """No other candidate has met the seeds that follow from it, and this one meets them again."""
    return zlib.crc32(" ".join([job.store, *source.trees.values()]).encode()) % (2**31 - 1) + 1


def _combined(job: Job, source: SeedSource) -> CombinedSource:
    return CombinedSource(job.rules.settings, list(source.trees), source)


def _unvaried_seed(job: Job, source: SeedSource) -> str:
    first, *others = (run for (side, _), run in source.used.items() if side == CANDIDATE)
    metric = job.rules.settings.metric
    is_exact = metric in first.values and all(
        run.values.get(metric) == first.values[metric] for run in others
    )
    return " and ".join(first.fixed_seeds) if is_exact else ""
