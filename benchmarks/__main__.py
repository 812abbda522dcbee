"""Play edits of known effect through the real plugin and its peers, and print the tables."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    accuracy,
    correctness,
    cost,
    hard_cases,
    many_agents,
    past,
    profiles,
    results,
    training,
    waiting,
)

PARTS = {
    "cost": cost.play,
    "scale": cost.scale_up,
    "cases": hard_cases.play,
    "catalogue": correctness.catalogue,
    "overhead": correctness.overhead,
    "verdicts": accuracy.verdicts,
    "small": accuracy.small_gains,
    "waiting": waiting.play,
    "variants": accuracy.variants,
    "peers": accuracy.peers,
    "ci": accuracy.ci_gate,
    "bisect": past.bisections,
    "history": past.histories,
    "profiles": profiles.repeats,
    "why": profiles.explanations,
    "throughput": many_agents.throughput,
    "soak": many_agents.soak,
    "seeds": training.simulated,
    "training": training.real,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="multiply the numbers of trials")
    parser.add_argument("--trials", type=Path, help="add every trial to this file, and report all")
    parser.add_argument("--plot", type=Path, help="draw the share kept against the true effect")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="autoresearch-benchmarks-") as scratch:
        path = options.trials or Path(scratch, "trials.jsonl")
        with path.open("a", buffering=1) as lines:
            for part in options.only:
                print(f"{part} ...", file=sys.stderr)
                PARTS[part](
                    Path(scratch), options.scale, lambda **t: lines.write(json.dumps(t) + "\n")
                )
        trials = [json.loads(line) for line in path.read_text().splitlines()]
    print(results.tables(trials))
    if options.plot:
        results.plot(trials, options.plot)


main()
