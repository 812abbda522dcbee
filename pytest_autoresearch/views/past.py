"""The results of `bisect` and `history`, for a terminal and as a page."""

import math
from collections.abc import Iterable
from html import escape

from msgspec import convert

from pytest_autoresearch.model.profile import Cause
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import change, count, one_line, quantity, short, some
from pytest_autoresearch.views import causes, phrases
from pytest_autoresearch.views.columns import columns

_WIDTH, _HEIGHT, _MARGIN = 800, 120, 20
_STYLE = (
    ":root{color-scheme:light dark;font:15px system-ui}body{max-width:840px;margin:2em auto}"
    "h2{font-size:1em;overflow-wrap:anywhere}svg{width:100%}"
    "path{fill:none;stroke:#2563eb;stroke-width:2}circle{fill:#2563eb}"
)


def render_bisect(found: Json) -> str:
    older, newer = (commit[:7] for commit in found["range"])
    ratio = change(found["ratio"]) if found["ratio"] else ""
    answer = {
        "commit": f"{newer} made it worse, {ratio} against its parent: {found['subject']}",
        "spread": f"No single commit did it: the {ratio} is spread over {older}..{newer}.",
        "hidden": f"The {ratio} came in {older}..{newer}, among commits that cannot be measured.",
        "none": f"No benchmark is shown to be worse at {newer} than at {older}.",
    }[found["kind"]]
    rows = [
        (
            *(phrases.value(row[side], found["unit"]) for side in ("base", "candidate")),
            phrases.measured_change(row, found["unit"]),
            short(name, 120),
        )
        for name, row in found["benchmarks"].items()
    ]
    skipped = some(commit[:7] for commit in found["skipped"])
    effort = count(found["comparisons"], "comparison") + (
        skipped and f"; could not measure {skipped}"
    )
    why = causes.as_lines(convert(found["why"], list[Cause]), found["unit"])
    table = columns([(older, newer, "Change", "Benchmark"), *rows], right=(0, 1))
    notes = found["notes"] + ([_too_noisy(found["undecided"])] if found["undecided"] else [])
    return "\n".join([*table, "", *why, *map(one_line, notes), f"{effort}.", one_line(answer)])


def _too_noisy(benchmarks: Iterable[str]) -> str:
    return (
        f"Warning: {some(dict.fromkeys(benchmarks))} may have changed, but is too noisy to tell. "
        "Raise autoresearch_max_time or autoresearch_max_pairs."
    )


def _place(step: Json) -> str:
    if step["span"] == 1:
        return f"{step['commit'][:7]} {one_line(step['subject'], 60)}"
    return f"within {step['since'][:7]}..{step['commit'][:7]}"


def _limits(found: Json) -> list[str]:
    told = [f"Could not measure {older[:7]}..{newer[:7]}." for older, newer in found["unmeasured"]]
    if found["undecided"]:
        told.append(one_line(_too_noisy(each["benchmark"] for each in found["undecided"])))
    if found["stride"] > 1:
        told.append(f"Steps that cancel out within {found['stride']} commits can be missed.")
    return told


def render_history(found: Json) -> str:
    rows = [
        (phrases.measured_change(step, ""), short(step["benchmark"], 120), _place(step))
        for step in found["steps"]
    ]
    table = columns([("Step", "Benchmark", "Commit"), *rows]) if rows else ["No step was found."]
    effort = f"{count(len(found['commits']), 'commit')}, "
    effort += f"{count(found['comparisons'], 'new comparison')}."
    return "\n".join([*table, "", effort, *_limits(found)])


def history_page(found: Json) -> str:
    """One file, with no script."""
    title = f"{found['commits'][0][:7]} to {found['commits'][-1][:7]}"
    parts = [f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>']
    parts += [
        f"<style>{_STYLE}</style><h1>{title}</h1>",
        *(f"<p>{escape(each)}" for each in _limits(found)),
    ]
    for name, first in found["first"].items():
        steps = [step for step in found["steps"] if step["benchmark"] == name]
        last = first * math.prod(step["ratio"] for step in steps)
        values = f"{quantity(first, found['unit'])} to {quantity(last, found['unit'])}"
        parts += [
            f"<h2>{escape(one_line(short(name)))}: {escape(values)}</h2>",
            _chart(steps, found["commits"]),
        ]
        parts += [
            "<ul>",
            *(f"<li>{change(s['ratio'])} {escape(_place(s))}" for s in steps),
            "</ul>",
        ]
    return "\n".join(parts) + "\n"


def _chart(steps: list[Json], commits: list[str]) -> str:
    levels = [0.0]
    for step in steps:
        levels.append(levels[-1] + math.log(step["ratio"]))
    middle, reach = (min(levels) + max(levels)) / 2, max((max(levels) - min(levels)) / 2, 0.05)

    def x(commit: str) -> str:
        return (
            f"{_MARGIN + (_WIDTH - 2 * _MARGIN) * commits.index(commit) / (len(commits) - 1):.1f}"
        )

    def y(level: float) -> str:
        return f"{_HEIGHT / 2 - (level - middle) / reach * (_HEIGHT / 2 - _MARGIN):.1f}"

    path, marks = f"M{x(commits[0])} {y(0)}", ""
    for step, level in zip(steps, levels[1:], strict=True):
        path += f"H{x(step['since'])}L{x(step['commit'])} {y(level)}"
        label = escape(f"{change(step['ratio'])} {_place(step)}")
        marks += f'<circle cx="{x(step["commit"])}" cy="{y(level)}" r="4">'
        marks += f"<title>{label}</title></circle>"
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}"><path d="{path}H{x(commits[-1])}"/>{marks}</svg>'
