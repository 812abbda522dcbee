"""Sessions of simulated trainings, through the real screening and sampling loop."""

import math
import random
import time
from collections import Counter
from dataclasses import dataclass, field

from logs import run_record

from pytest_autoresearch.journal.records import Header, fields_of
from pytest_autoresearch.journal.session import Segment
from pytest_autoresearch.measure.seed_source import SeedSource
from pytest_autoresearch.model import settings
from pytest_autoresearch.model.job import BaselineJob, ComparisonJob, Rules
from pytest_autoresearch.model.seeds import SeedRun
from pytest_autoresearch.model.verdict import Figures
from pytest_autoresearch.referee import screening
from pytest_autoresearch.run import recent_runs
from pytest_autoresearch.stats.seed_memory import SeedMemory
from pytest_autoresearch.stats.seed_rule import fitting_min_effect

# The paired noise of an ordinary candidate. Effects and other noises are in this unit.
NOISE, LEVEL = 0.002, 1.0


@dataclass
class Trainings:
    """A loss is its commit's level, plus what the seed does to all commits, and to this one."""

    name: str = "session"
    shared: float = 1.0
    # A part of the commit's own noise that no seed fixes, as on a GPU.
    jitter: float = 0.0
    # The machine's speed wanders, and training stops by the clock: half the speed costs this much.
    by_the_clock: float = 0.0
    # Added to every loss from now on, as by new data outside the project.
    shift: float = 0.0
    seconds: float = 300.0
    typed: dict = field(default_factory=dict)

    def __post_init__(self):
        self.chance, self.store, self.made = random.Random(self.name), [], 0
        self.commits, self.base, self.slowness = {"0": (0.0, 1.0, "0")}, "0", 0.0
        self.segment, self.repeats = Segment(0, Header()), Counter()
        job = BaselineJob("0", "0", self._rules(), store=self.name)
        found = self._log(screening.measure(job, self._source(None, candidate="0")))
        chosen = fitting_min_effect(found.metric, found.spread)
        self.typed = {"min_effect": str(chosen)} | self.typed

    def attempt(self, gain, noisiness=1.0, keeps_stream=False):
        """Returns the verdict, and the runs that it took. A `gain` lowers the loss."""
        level, _, stream = self.commits[self.base]
        name = str(len(self.commits))
        self.commits[name] = (level - gain, noisiness, stream if keeps_stream else name)
        self.slowness = 0.8 * self.slowness + self.chance.gauss(0, 0.1)
        return self.judge(name)

    def job(self, name):
        kept = next(run.record for run in reversed(self.segment.runs) if run.kept)
        known = {"noise": recent_runs.noise(self.segment), "recorded": Figures(metric=kept.metric)}
        return ComparisonJob(self.base, name, self._rules(), store=self.name, **known)

    def judge(self, name):
        job, before = self.job(name), self.made
        verdict = screening.compare(job, self._source(job.noise, base=self.base, candidate=name))
        self._log(verdict)
        if verdict.status == "keep":
            self.base = name
        return verdict, self.made - before

    def loss(self, commit, seed, slowness):
        level, noisiness, stream = self.commits[commit]

        def drawn(*key):
            return random.Random(f"{self.name} {key}").gauss()

        own = (1 - self.jitter**2) ** 0.5 * drawn(stream, seed) + 0.1 * drawn(commit, seed, "own")
        # Not by the order of the runs, as that of a pair's sides is left to chance.
        self.repeats[commit, seed] += 1
        own += self.jitter * drawn(commit, seed, self.repeats[commit, seed])
        own *= noisiness / 2.02**0.5
        level += self.shift + self.by_the_clock * slowness
        return LEVEL + NOISE * (level + self.shared * drawn(seed) + own)

    def _rules(self):
        return Rules(settings.parse({"metric": "loss", **self.typed}))

    def _source(self, noise, **trees):
        self._trees = trees
        memory = SeedMemory(self.store, "loss", noise=noise)
        return SeedSource(self, trees, memory, store=self.store.append)

    def _log(self, verdict):
        record = run_record(**fields_of(verdict), session=self.name)
        self.segment.runs.append(self.segment.next_run(record, len(self.segment.runs)))
        return record

    def width(self, *_):
        return 1

    def make(self, orders, _like, _width, finished, _waiting):
        for order in orders:
            for side in order.sides:
                self.made += 1
                loss = self.loss(self._trees[side], order.seed, self.slowness + order.is_check)
                seconds = self.seconds / (2 if order.is_check and self.by_the_clock else 1)
                values = {"loss": {"train": loss}}
                finished(
                    side, SeedRun("", order.seed, values, order.is_check, time.time(), seconds)
                )


def mix(chance, count):
    """One gain in six, a third no-ops, and the rest losses of one to six times the noise."""
    effects = [
        effect
        for _ in range(math.ceil(count / 6))
        for effect in (3, 0, 0, *(-chance.uniform(1, 6) for _ in range(3)))
    ]
    return chance.sample(effects, count)
