"""What `finalize` says: in each commit message, and in the terminal."""

import textwrap

from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.process.cpus import machine
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import count, markdown, one_line, some
from pytest_autoresearch.views import phrases
from pytest_autoresearch.views.facts import run_facts
from pytest_autoresearch.views.markdown_report import benchmark_table

_MEANING = {
    "improved": "a confirmed gain",
    "no_effect": "no gain could be shown",
    "regression": "a regression",
    "undecided": "a check could not be done",
    "depends": "it fails alone, and depends on the other branches",
    "fails": "it fails",
    "unmeasured": "it could not be measured",
}


def finding(measured: Json) -> str:
    """One sentence on a branch, or on the whole."""
    meaning = _MEANING[measured["status"]]
    change = phrases.measured_change(measured, measured["unit"])
    if measured["status"] == "improved" and measured["unconfirmed"]:
        meaning = "a gain in one sample"
    if change != phrases.NOTHING and measured["status"] not in ("fails", "depends", "undecided"):
        return f"{measured['metric']} {change}: {meaning}."
    return f"{meaning}. {measured['message'] or ''}".strip()


def commit_message(branch: Json, subject: str, start: str, session: Session) -> str:
    runs = []
    for run in map(session.run, branch["runs"]):
        segment = session.segments[run.segment]
        change = f"{segment.metric} {phrases.measured_change(run_facts(run), segment.unit)}"
        runs.append(one_line(f"- Run {run.number}, {change}: {run.record.description}"))
    paragraphs = [
        one_line(subject),
        _filled(f"Gated and measured alone against {start[:7]}: {finding(branch)}"),
    ]
    if runs:
        paragraphs.append("\n".join(["Kept runs, each against the commit before it:", *runs]))
    if branch["mixed_files"]:
        mixed = some(branch["mixed_files"], 10)
        paragraphs.append(_filled(f"Also holds edits from outside these runs, in {mixed}."))
    return "\n\n".join(paragraphs) + "\n"


def pull_request(branch: Json, base: str, session: Session) -> str:
    """Markdown for `gh pr create --body-file`."""
    runs = [f"- {markdown(session.run(run).record.description)}" for run in branch["runs"]]
    blocks = [f"**{markdown(finding(branch))}**" if runs else "This adds tests.", "\n".join(runs)]
    blocks.append(markdown(f"Files: {some(branch['files'], 30)}"))
    if branch["benchmarks"]:
        blocks.append(benchmark_table(branch["benchmarks"], branch["unit"]))
        blocks.append(
            markdown(
                f"This branch ({branch['commit'][:7]}) alone was measured side by side with its "
                f"base ({base[:7]}), in fresh pairs of processes, on {machine()}."
            )
        )
        commits = f"{base[:7]} {branch['commit'][:7]}"
        blocks.append(f"To measure it again: `autoresearch compare {commits}`")
    blocks += map(markdown, [branch["checked"], *branch["notes"]])
    return "\n\n".join(filter(None, blocks)) + "\n"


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
            facts += [finding(branch), f"pull-request body: {branch['body']}"]
        blocks.append([branch["name"], *(f"  {one_line(fact)}" for fact in facts)])
    closing = [] if planned else [f"All together: {finding(result['whole'])}"]
    if left_out := result["left_out"]:
        closing.append(
            f"The branches add up to {final}, less your own commits' changes to "
            f"{count(len(left_out), 'file')}: {some(left_out, 10)}."
        )
    else:
        closing.append(f"The branches add up to the session's final tree, that of {final}.")
    closing += [f"warning: {warning}" for warning in result["warnings"]]
    return "\n\n".join("\n".join(block) for block in [*blocks, list(map(one_line, closing))])


def _filled(text: str) -> str:
    return textwrap.fill(one_line(text), 72, break_long_words=False, break_on_hyphens=False)
