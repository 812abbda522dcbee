"""A profile's stacks as a file: speedscope's JSON, or a page that needs no script."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape

from pytest_autoresearch.journal.records import Profile
from pytest_autoresearch.model.profile import Function, Graph, HotLine, Kind
from pytest_autoresearch.model.settings import MEMORY
from pytest_autoresearch.text import BYTES_PER, SECONDS_PER, one_line, quantity
from pytest_autoresearch.views.profile_text import label

_NARROWEST = 0.001
_MOST_LINES, _WORTH_NAMING = 10, 0.05
# A box that is the link's target fills its row, and so do those above it.
_STYLE = """
:root{color-scheme:light dark;font:15px system-ui}body{margin:min(2em,4vw)}
h2{font-size:1em;overflow-wrap:anywhere;margin-top:2em}
.box{min-width:0;flex:none;scroll-margin-top:100vh}.row{display:flex}
.box>a,span{color:#111;font:12px/20px ui-monospace,monospace;text-decoration:none}
.box>a{display:block;white-space:nowrap;overflow:hidden;text-overflow:ellipsis;text-indent:4px;
box-shadow:inset 0 0 0 .5px Canvas}
.box>a:hover,.box>a:focus{filter:brightness(.9)}span{padding:2px 8px}
.project{background:#fdba74}.test{background:#d4d4d8}.library{background:#a7f3d0}
.built-in{background:#bfdbfe}
.box:target,.box:has(:target){width:100%!important}
.row:has(:target)>.box:not(:target,:has(:target)){display:none}
table{margin-top:1em;border-collapse:collapse}th{text-align:left}
th,td{padding:2px 12px 2px 0;vertical-align:top}code{font-size:12px}td+td{overflow-wrap:anywhere}
"""


def speedscope(profile: Profile) -> str:
    """One sampled profile for each benchmark, whose weights add up to one call."""
    is_memory = profile.profiled == MEMORY
    scale = BYTES_PER[profile.unit] if is_memory else SECONDS_PER[profile.unit] * 1e9
    numbers: dict[Function, int] = {}
    profiles = []
    for name, found in profile.profiles.items():
        graph = found.graph or Graph()
        shared = [numbers.setdefault(function, len(numbers)) for function in graph.functions]
        stacks = sorted(graph.stacks)
        weights = [share * found.value * scale for _, share in stacks]
        profiles.append(
            {
                "type": "sampled",
                "name": name,
                "unit": "bytes" if is_memory else "nanoseconds",
                "startValue": 0,
                "endValue": sum(weights),
                "samples": [[shared[number] for number in stack] for stack, _ in stacks],
                "weights": weights,
            }
        )
    frames = [
        {"name": each.name} | ({"file": each.file, "line": each.line} if each.file else {})
        for each in numbers
    ]
    schema = "https://www.speedscope.app/file-format-schema.json"
    return (
        json.dumps({"$schema": schema, "shared": {"frames": frames}, "profiles": profiles}) + "\n"
    )


@dataclass
class _Box:
    share: float = 0.0
    inner: dict[Function, "_Box"] = field(default_factory=dict)


def page(profile: Profile) -> str:
    title = "Allocations at the peak" if profile.profiled == MEMORY else "Where the time goes"
    key = " ".join(f'<span class="{kind}">{kind}</span>' for kind in Kind)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
        "style-src 'unsafe-inline'\">",
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        "<p>Callees hang below their callers. Click a box to widen it. A function that has "
        f"hot lines names the hottest, over all its callers. {key}",
        *(f"<p>{escape(one_line(note))}" for note in profile.notes),
    ]
    ids = itertools.count()
    for name, found in profile.profiles.items():
        graph, whole = found.graph or Graph(), _Box(1.0)
        for stack, share in graph.stacks:
            box = whole
            for number in stack:
                box = box.inner.setdefault(graph.functions[number], _Box())
                box.share += share
        parts.append(f"<h2>{escape(one_line(name))}: {quantity(found.value, profile.unit)}</h2>")
        hot = [line for line in found.lines if line.share >= _WORTH_NAMING]
        hottest = {(line.file, line.name): line for line in reversed(hot)}
        parts.append(_draw(Function("all", "", 0, Kind.TEST), whole, 1.0, ids, hottest))
        parts.append(_hot_lines(found.lines))
    return "\n".join(parts) + "\n"


def _hot_lines(lines: list[HotLine]) -> str:
    rows = "".join(
        f"<tr><td>{line.share:.1%}<td>{escape(one_line(f'{line.file}:{line.line} {line.name}'))}"
        f"<td><code>{escape(one_line(line.text))}</code>"
        for line in lines[:_MOST_LINES]
    )
    return rows and f"<table><tr><th>Share<th>Hottest lines<th>Source{rows}</table>"


def _draw(
    function: Function,
    box: _Box,
    outer_share: float,
    ids: Iterator[int],
    hottest: dict[tuple[str, str], HotLine],
) -> str:
    name, inner = f"box{next(ids)}", ""
    for callee, each in sorted(box.inner.items(), key=lambda item: -item[1].share):
        if each.share >= _NARROWEST:
            inner += _draw(callee, each, box.share, ids, hottest)
    full_name = label(function) if function.file else one_line(function.name)
    shown = one_line(function.name)
    if line := hottest.get((function.file, function.name)):
        shown += f" · line {line.line}: {one_line(line.text)}"
    return (
        f'<div class="box" id="{name}" style="width:{box.share / outer_share:.2%}">'
        f'<a class="{function.kind}" href="#{name}" title="{box.share:.1%} {escape(full_name)}">'
        f'{escape(shown)}</a><div class="row">{inner}</div></div>'
    )
