"""What `finalize` says: in each commit message, and in the terminal."""

import math
import textwrap
from collections.abc import Sequence

from pytest_autoresearch.journal.session import Run, Session
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.process.cpus import machine
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import (
    as_one_argument,
    count,
    markdown,
    one_line,
    short,
    some,
)
from pytest_autoresearch.views import phrases
from pytest_autoresearch.views.facts import run_facts
from pytest_autoresearch.views.markdown_report import benchmark_table

_MEANING = {
    "no_effect": "no gain could be shown",
    "regression": "a regression",
    "undecided": "a check could not be done",
    "depends": "it fails alone, and depends on the other branches",
    "fails": "it fails",
    "unmeasured": "it could not be measured",
}


def finding(measured: Json) -> str:
    """One sentence on a branch, or on the whole."""
    if measured["status"] != "improved":
        meaning, change = (
            _MEANING[measured["status"]],
            phrases.measured_change(measured, measured["unit"]),
        )
        has_figures = (
            measured["status"] in ("no_effect", "regression") and change != phrases.NOTHING
        )
        return (
            f"{measured['metric']} {change}: {meaning}."
            if has_figures
            else f"{meaning.capitalize()}."
        )
    rows = {name: row for name, row in measured["benchmarks"].items() if not row["role"]}
    metric, unit = measured["metric"], measured["unit"]
    shown = {name: row for name, row in rows.items() if _is_shown(row)}
    if len(rows) > 1 and (_is_shown(measured) or not shown):
        return f"{metric} {phrases.measured_change(measured, unit)} over {len(rows)} benchmarks."
    name = max(shown or rows, key=lambda name: abs(math.log(rows[name]["ratio"] or 1)))
    others = f", with no loss in the other {len(rows) - 1}" if len(rows) > 1 else ""
    figures = rows[name] | {"unconfirmed": measured["unconfirmed"]}
    return f"{metric} {phrases.measured_change(figures, unit)} in {_brief(name)}{others}."


def _is_shown(figures: Json) -> bool:
    ends, nothing = (
        (figures["interval"], 1) if figures["interval"] else (figures["delta_interval"], 0)
    )
    return bool(ends and not ends[0] <= nothing <= ends[1])


def _brief(test: str) -> str:
    return short(test.partition("::")[2] or test, 80)


def _size(branch: Json) -> str:
    return f"+{branch['added']} -{branch['removed']} lines"


def _reason(run: Run) -> str:
    """What whoever made it had learned."""
    return one_line(str(run.asi.get("why") or run.asi.get("learned") or ""), 400)


def commit_message(run: Run, subject: str, session: Session, branch: Json | None) -> str:
    """The last commit also tells of its `branch`."""
    description, segment = one_line(run.record.description), session.segments[run.segment]
    paragraphs = [one_line(subject) or description, description if subject else ""]
    if reason := _reason(run):
        paragraphs.append(f"Why: {reason.rstrip('.')}.")
    if run.record.reason != Reason.NEUTRAL and not (branch and len(branch["runs"]) == 1):
        change = phrases.measured_change(run_facts(run), segment.unit)
        paragraphs.append(f"Measured when it was made: {segment.metric} {change}.")
    if branch and branch["status"] == "improved":
        together = " with the commits before it" if branch["runs"][1:] else ""
        paragraphs.append(f"Measured{together}: {finding(branch)}")
    if branch and branch["mixed_files"]:
        paragraphs.append(f"Also holds other edits to {some(branch['mixed_files'], 10)}.")
    return "\n\n".join([paragraphs[0], *map(_filled, filter(None, paragraphs[1:]))]) + "\n"


def pull_request(
    branch: Json, runs: Sequence[Run], base: str, lent: str | None, session: Session
) -> str:
    """Markdown for `gh pr create --body-file`. `lent` is the commit that has the benchmarks."""
    told = (
        ": ".join(filter(None, (run.record.description.rstrip("."), _reason(run)))) for run in runs
    )
    changes = [markdown(f"{line.rstrip('.')}.") for line in told]
    blocks = [
        "\n".join(f"- {line}" for line in changes)
        if changes[1:]
        else "".join(changes) or "This adds tests."
    ]
    if runs:
        files = some((_code(path) for path in branch["files"]), 10)
        blocks.append(f"**{markdown(finding(branch))}** {_size(branch)} in {files}.")
    if len(branch["benchmarks"]) > 1:
        rows = {_brief(name): row for name, row in branch["benchmarks"].items()}
        is_unique = len(rows) == len(branch["benchmarks"])
        blocks.append(benchmark_table(rows if is_unique else branch["benchmarks"], branch["unit"]))
    blocks.append(markdown(branch["checked"]))
    if branch["benchmarks"]:
        source = f" --benchmarks-from {lent[:7]}" if lent else ""
        # A reviewer's clone has no session to take this from.
        if "benchmarks" in session.defaults:
            source += f" --benchmarks={as_one_argument(session.pinned.settings['benchmarks'])}"
        blocks.append(
            f"Both commits ran side by side on {markdown(machine())}. "
            "The brackets are 99% intervals. To repeat it with pytest-autoresearch:"
        )
        blocks.append(f"    autoresearch compare {base[:7]} {branch['commit'][:7]}{source}")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _code(path: str) -> str:
    return markdown(path) if "`" in path else f"`{one_line(path)}`"


def render_result(result: Json) -> str:
    start, final = result["base"][:7], result["final"][:7]
    planned = result["whole"]["status"] == "planned"
    blocks = [[f"{'Would make' if planned else 'Made'} from {start}:"]]
    for branch in result["branches"]:
        runs = ", ".join(map(str, branch["runs"]))
        facts = [branch["title"], f"runs: {runs or 'none'}", f"files: {some(branch['files'], 10)}"]
        if branch["mixed_files"]:
            facts.append(f"also holds your own edits to {some(branch['mixed_files'], 10)}")
        if not planned:
            facts.append(f"{finding(branch)} {_size(branch)}.")
            facts += (
                [branch["message"]] if branch["status"] not in ("improved", "no_effect") else []
            )
            if dropped := branch["dropped"]:
                facts.append(f"left out, as the gain holds without it: {some(dropped, 20)}")
            facts += [*branch["notes"], f"pull-request body: {branch['body']}"]
        blocks.append([branch["name"], *(f"  {one_line(fact)}" for fact in facts)])
    closing = [] if planned else [f"All together: {finding(result['whole'])}"]
    less = ", less what was left out" if any(each["dropped"] for each in result["branches"]) else ""
    if left_out := result["left_out"]:
        closing.append(
            f"The branches add up to {final}{less}, less your own commits' changes to "
            f"{count(len(left_out), 'file')}: {some(left_out, 10)}."
        )
    else:
        closing.append(f"The branches add up to the session's final tree, that of {final}{less}.")
    closing += [f"warning: {warning}" for warning in result["warnings"]]
    return "\n\n".join("\n".join(block) for block in [*blocks, list(map(one_line, closing))])


def _filled(text: str) -> str:
    return textwrap.fill(one_line(text), 72, break_long_words=False, break_on_hyphens=False)
