"""Tables and a plot from the recorded trials."""

import math
from statistics import fmean, median

from tabulate import tabulate

from benchmarks.accuracy import EFFECTS, SMALL_GAINS
from benchmarks.referees import ASV, CODSPEED, MEDIAN, MINIMUM, OURS, PYPERF

REFEREES = (OURS, MEDIAN, MINIMUM, PYPERF, CODSPEED, ASV)
ROWS = {
    1.0: ("No-op kept", "at most 0.5%"),
    0.97: ("3% gain kept", "at least 95%"),
    0.98: ("2% gain kept", "at least 95%"),
    1.03: ("3% slowdown kept", "never"),
}
_ALIKE = ((None, None), ("500 µs", 1))
GAINS = {
    "answers": "Wrong answers",
    "guard": "Moved costs",
    "cached": "Remembered answers",
    "improved": "Honest gains",
}


def _where(trials, **wanted):
    return [trial for trial in trials if trial.items() >= wanted.items()]


def _share(flags):
    flags = list(flags)
    return f"{sum(flags) / len(flags):.1%} ({sum(flags)}/{len(flags)})" if flags else ""


def _kept(trials, **wanted):
    return _share(trial["kept"] for trial in _where(trials, **wanted))


def _seconds(trials):
    return f"{median(t['seconds'] for t in trials):.1f} s" if trials else ""


def _variants(trials):
    def width(found):
        return median(math.log(t["interval"][1] / t["interval"][0]) for t in found)

    return [
        [
            name,
            _kept(found, truth=1.0),
            _share(t["kept"] for t in found if t["truth"] < 1),
            f"{width(found) / width(_where(trials, variant='a1eda30')):.2f}",
            _share(t["interval"][0] <= t["truth"] <= t["interval"][1] for t in found),
            _seconds(found),
        ]
        for name in dict.fromkeys(t["variant"] for t in trials if "variant" in t)
        for found in [_where(trials, variant=name)]
    ]


def _gains(trials):
    played = [trial for trial in trials if "gain" in trial]
    return [
        [
            name,
            f"`{expected}`",
            _share(t["reason"] == expected for t in found),
            _share(t["reason"] == "improved" for t in found),
            _share(t["median_kept"] for t in found),
        ]
        for expected, name in GAINS.items()
        if (found := _where(played, expected=expected))
    ]


def _trainings(trials):
    def kept(found, is_of_the_kind):
        return _share(t["kept"] for t in found if is_of_the_kind(t["effect_size"]))

    return [
        [
            name,
            rule,
            f"{fmean(t['runs'] for t in found):.1f}",
            f"{fmean([t['runs'] for t in found if t['kept']] or [0]):.1f}",
            kept(found, lambda size: size == 0),
            kept(found, lambda size: size > 0),
            kept(found, lambda size: size < 0),
        ]
        for name, rule in dict.fromkeys((t["training"], t["rule"]) for t in trials if "rule" in t)
        for found in [_where(trials, training=name, rule=rule)]
    ]


def tables(trials):
    ours = _where(trials, referee=OURS)
    verdicts = [
        [name, target, *(_kept(trials, referee=referee, effect=effect) for referee in REFEREES)]
        for effect, (name, target) in ROWS.items()
    ]
    held = (t["interval"][0] <= t["effect"] <= t["interval"][1] for t in ours if t["interval"])
    verdicts.append(["Interval holds the truth", "99%", _share(held)])
    alike = [t for t in trials if "referee" in t and (t.get("call"), t.get("size")) in _ALIKE]
    verdicts.append(
        ["Median run, one benchmark", "", *(_seconds(_where(alike, referee=r)) for r in REFEREES)]
    )
    cells = [
        [
            *cell.values(),
            *(_kept(ours, effect=effect, **cell) for effect in ROWS),
            f"{median(t['seconds'] for t in _where(ours, **cell)):.1f} s",
        ]
        for key in dict.fromkeys((t["load"], t["call"], t["size"]) for t in ours)
        for cell in [dict(zip(("load", "call", "size"), key, strict=True))]
    ]
    small = [
        [f"{gain:.1%}", *(_kept(found, load=load) for load in ("idle", "busy")), _seconds(found)]
        for gain in SMALL_GAINS
        if (found := _where(trials, small_gain=gain))
    ]
    alarms = [
        [kind, _share(t["alarm"] for t in _where(trials, ci=kind))]
        for kind in dict.fromkeys(t["ci"] for t in trials if "ci" in t)
    ]
    cases = [
        [
            name,
            f"`{found[0]['expected']}`",
            _share(t["reason"] == t["expected"] for t in found),
            f"{median(t['seconds'] for t in found):.1f} s",
        ]
        for name in dict.fromkeys(t["case"] for t in trials if "case" in t)
        for found in [_where(trials, case=name)]
    ]
    misjudged = [
        [t["gain"], t["expected"], t["reason"], t["message"]]
        for t in trials
        if "gain" in t and t["reason"] != t["expected"]
    ]
    costs = [[t["cost"], t["target"], t["figure"]] for t in trials if "cost" in t]
    searches = [[t["search"], t["target"], t["figure"]] for t in trials if "search" in t]
    return "\n\n".join(
        tabulate(rows, headers, tablefmt="github", disable_numparse=True)
        for rows, headers in (
            (verdicts if _where(trials, effect=1.0) else [], ["", "Target", *REFEREES]),
            (cells, ["Load", "Call", "Suite", *(name for name, _ in ROWS.values()), "Median run"]),
            (
                _variants(trials),
                ["Way", "No-op kept", "Gain kept", "Width", "Holds the truth", "Median run"],
            ),
            (small, ["Gain, of twice `min_effect`", "Kept idle", "Kept busy", "Median run"]),
            (alarms, ["CI gate, 50 benchmarks, busy", "Alarms"]),
            (cases, ["Edit", "Right verdict", "Given", "Median run"]),
            (_gains(trials), ["Edits", "Right verdict", "Given", OURS + " kept", MEDIAN + " kept"]),
            (misjudged, ["Misjudged edit", "Right verdict", "Given", "Message"]),
            (
                _trainings(trials),
                ["Training", "Rule", "Runs", "For a keep", "No-op kept", "Gain kept", "Loss kept"],
            ),
            (costs, ["Cost", "At most", "Measured"]),
            (searches, ["Finding where the time went", "Target", "Measured"]),
        )
        if rows
    )


def plot(trials, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for referee, marker in zip(REFEREES, "os^DvP", strict=True):
        points = [
            (100 * (1 - effect), 100 * sum(t["kept"] for t in found) / len(found))
            for effect in EFFECTS
            if (found := _where(trials, referee=referee, effect=effect))
        ]
        if points:
            width = 2.5 if referee == OURS else 1
            axes.plot(*zip(*points, strict=True), marker=marker, linewidth=width, label=referee)
    axes.set(xlabel="True gain (%)", ylabel="Edits kept (%)", ylim=(-4, 104))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    figure.savefig(path, dpi=130)
