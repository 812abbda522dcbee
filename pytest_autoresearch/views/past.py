"""The results of `bisect` and `history`, for a terminal and as a page."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import convert

from pytest_autoresearch.model.profile import Cause
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import change, count, one_line, short, some
from pytest_autoresearch.views import causes, page, phrases
from pytest_autoresearch.views.tables import columns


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


def _drift(whole: Json, found: Json) -> str:
    if not whole["drift"]:
        return ""
    if any(step["benchmark"] == whole["benchmark"] for step in found["steps"]):
        return f"Besides its steps, it drifted by about {change(whole['drift'])}."
    return f"It drifted by {change(whole['drift'])}, in steps that are each too small to count."


def render_history(found: Json) -> str:
    commits, unit = found["commits"], found["unit"]
    ends, drifts = (
        [(_name(commits[0], found), _name(commits[-1], found), "Change", "Benchmark")],
        [],
    )
    for each in found["ends"]:
        name = one_line(short(each["benchmark"], 120))
        drifts += [f"{name}: {told}"] if (told := _drift(each, found)) else []
        if (each["since"], each["commit"]) != (commits[0], commits[-1]):
            name += f" (only {_range(each['since'], each['commit'], found)})"
        before, after = (phrases.value(each[side], unit) for side in ("base", "candidate"))
        ends.append((before, after, phrases.measured_change(each, unit), name))
    rows = [
        (phrases.measured_change(step, ""), short(step["benchmark"], 120), _place(step, found))
        for step in found["steps"]
    ]
    table = columns([("Step", "Benchmark", "Commit"), *rows]) if rows else ["No step was found."]
    effort = f"{count(len(commits), 'commit')}, {count(found['comparisons'], 'new comparison')}."
    return "\n".join(
        [*columns(ends, right=(0, 1)), "", *table, *drifts, "", effort, *_limits(found)]
    )


def history_page(found: Json) -> str:
    """One file, with nothing to fetch. A place is a commit's number in the range."""
    places = {commit: place for place, commit in enumerate(found["commits"])}
    charts: dict[str, Json] = {
        name: {"name": one_line(name), "ends": [], "steps": [], "stretches": []}
        for name in found["first"]
    }
    for key, tell in (("ends", _drift), ("steps", _place), ("stretches", lambda *_: "")):
        for each in found[key]:
            placed = {end: places[each[end]] for end in ("since", "commit")}
            charts[each["benchmark"]][key].append(each | placed | {"told": tell(each, found)})
    data = {
        "names": [_name(commit, found) for commit in places],
        "limits": _limits(found),
        "charts": list(charts.values()),
        **{key: found[key] for key in ("unit", "direction")},
    }
    return page.document("history.html", ("dom.js", "format.js", "chart.js", "history.js"), data)
