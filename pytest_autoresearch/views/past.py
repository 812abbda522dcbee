"""The results of `bisect` and `history`, for a terminal and as a page."""

import json
from collections import defaultdict
from collections.abc import Iterable
from html import escape

from msgspec import convert

from pytest_autoresearch.model.profile import Cause
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import change, count, one_line, quantity, short, some
from pytest_autoresearch.views import causes, page, phrases
from pytest_autoresearch.views.tables import columns

_STYLE = (
    ":root{color-scheme:light dark;font:15px system-ui}body{max-width:840px;margin:2em auto}"
    "h2{font-size:1em;overflow-wrap:anywhere}svg{width:100%;height:auto;fill:none}"
    ".start{stroke:gray;stroke-dasharray:2 3}.steps{stroke:#2563eb;stroke-width:2}"
    "circle{fill:#2563eb}"
)


def render_bisect(found: Json) -> str:
    older, newer = (commit[:7] for commit in found["range"])
    ratio = change(found["ratio"]) if found["ratio"] else ""
    answer = {
        "commit": f"{newer} made it worse, {ratio} against its parent: {found['subject']}",
        "spread": f"No single commit did it: the {ratio} is spread over {older}..{newer}. "
        f"`autoresearch history {older}..{newer}` finds the parts.",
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
    notes = found["notes"] + _left_open(found)
    return "\n".join([*table, "", *why, *map(one_line, notes), f"{effort}.", one_line(answer)])


def _left_open(found: Json) -> list[str]:
    told = [_too_noisy(found["undecided"])] if found["undecided"] else []
    if found["uncompared"]:
        told.append(
            f"Warning: {some(found['uncompared'])} runs at only one end, and was not compared. "
            "Name ends that both run it, or use `autoresearch history`."
        )
    if found["unexplained"]:
        whole = (f"{t} ({change(found['whole'][t]['ratio'])})" for t in found["unexplained"])
        told.append(
            f"Warning: this is not all of the loss from end to end in {some(whole)}. "
            "`autoresearch history` finds the other steps."
        )
    return told


def _too_noisy(benchmarks: Iterable[str]) -> str:
    return (
        f"Warning: {some(dict.fromkeys(benchmarks))} may have changed, but is too noisy to tell. "
        "Raise autoresearch_max_time or autoresearch_max_pairs."
    )


def _name(commit: str, found: Json) -> str:
    return one_line((found["tags"] or {}).get(commit, commit[:7]), 60)


def _range(since: str, commit: str, found: Json) -> str:
    return f"{_name(since, found)}..{_name(commit, found)}"


def _place(step: Json, found: Json) -> str:
    if step["span"] == 1:
        return f"{_name(step['commit'], found)} {one_line(step['subject'], 60)}"
    return f"within {_range(step['since'], step['commit'], found)}"


def _limits(found: Json) -> list[str]:
    told = [f"Could not measure {_range(old, new, found)}." for old, new in found["unmeasured"]]
    gaps = defaultdict[str, list[str]](list)
    for gap in found["gaps"]:
        gaps[_range(gap["since"], gap["commit"], found)].append(gap["benchmark"])
    told += (
        one_line(f"Could not measure {some(each)} in {where}.") for where, each in gaps.items()
    )
    told += map(one_line, found["notes"])
    if found["undecided"]:
        told.append(one_line(_too_noisy(each["benchmark"] for each in found["undecided"])))
    if (tags := found["tags"]) is not None:
        if aside := [name for commit, name in tags.items() if commit not in found["commits"]]:
            told.append(one_line(f"Left out, as on a merged branch: {some(aside)}."))
        stretch = f"within {found['stride']} tags" if found["stride"] > 1 else "between two tags"
        told.append(f"Steps that cancel out {stretch} can be missed.")
    elif found["stride"] > 1:
        told.append(f"Steps that cancel out within {found['stride']} commits can be missed.")
    return told


def render_history(found: Json) -> str:
    rows = [
        (phrases.measured_change(step, ""), short(step["benchmark"], 120), _place(step, found))
        for step in found["steps"]
    ]
    table = columns([("Step", "Benchmark", "Commit"), *rows]) if rows else ["No step was found."]
    effort = f"{count(len(found['commits']), 'commit')}, "
    effort += f"{count(found['comparisons'], 'new comparison')}."
    return "\n".join([*table, "", effort, *_limits(found)])


def history_page(found: Json) -> str:
    """One file, with nothing to fetch."""
    commits, script = found["commits"], page.scripts("dom.js", "steps.js", "history.js")
    title = escape(f"{_name(commits[0], found)} to {_name(commits[-1], found)}")
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" '
        f'content="{page.content_policy(_STYLE, script)}">',
        f"<style>{_STYLE}</style><h1>{title}</h1>",
        *(f"<p>{escape(each)}" for each in _limits(found)),
    ]
    for name, first in found["first"].items():
        value, titles, steps = first, [], list[tuple[object, ...]]([(0, first)])
        for step in (step for step in found["steps"] if step["benchmark"] == name):
            value *= step["ratio"]
            titles.append(f"{change(step['ratio'])} {_place(step, found)}")
            start, end = commits.index(step["since"]), commits.index(step["commit"])
            steps.append((end, value, start, titles[-1]))
        heading = f"{one_line(short(name))}: {quantity(first, found['unit'])}"
        heading += f" to {quantity(value, found['unit'])}"
        chart = json.dumps([heading, first, steps, [0, len(commits) - 1]])
        parts.append(f'<h2>{escape(heading)}</h2><div data-chart="{escape(chart)}"></div>')
        parts += ["<ul>", *(f"<li>{escape(each)}" for each in titles), "</ul>"]
    return "\n".join([*parts, f"<script>{script}</script>"]) + "\n"
