"""How many experiments a segment takes."""

import json

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import STALE_LIMIT
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.referee.pinning import NEW_SEGMENT
from pytest_autoresearch.run.context import RunContext
from pytest_autoresearch.sides.commands import plain_text
from pytest_autoresearch.text import as_number


def require_room(context: RunContext) -> None:
    require_iterations_left(context)
    latest = context.session.segment.runs[-STALE_LIMIT - 1 :]
    if len(latest) > STALE_LIMIT and not any(run.kept for run in latest):
        raise Refusal(
            Reason.LIMIT_REACHED,
            f"More than {STALE_LIMIT} runs in a row kept nothing. Rethink the approach, then "
            f"start another segment with {NEW_SEGMENT}.",
        )


def require_iterations_left(context: RunContext) -> None:
    runs = context.session.segment.runs
    limit = context.rules.settings.max_iterations or max_iterations_in_config(context.files)
    if limit and sum(not run.is_baseline for run in runs) >= limit:
        raise Refusal(
            Reason.LIMIT_REACHED,
            f"This segment has had its {limit:g} experiments. Raise autoresearch_max_iterations, "
            f"or start another with {NEW_SEGMENT}.",
        )


def max_iterations_in_config(files: SessionFiles) -> float | None:
    """Read the other tools' configuration file, and refuse one that is meant for elsewhere."""
    path = files.config
    if not path.is_file() or not plain_text(path).strip():
        return None
    try:
        config = json.loads(path.read_bytes())
        folder = (files.root / (config.get("workingDir") or ".")).resolve()
    except (ValueError, AttributeError, TypeError) as error:
        why = f" ({error})" if isinstance(error, ValueError) else ""
        message = f"{path} is not a JSON object of settings{why}. Fix or remove it."
        raise Refusal(Reason.BAD_SETTING, message) from None
    if folder != files.root:
        message = f"{path} sets workingDir, so this session belongs in {folder}. Run pytest there."
        raise Refusal(Reason.BAD_SETTING, message)
    limit = config.get("maxIterations")
    if limit is not None and (as_number(limit) or 0) < 1:
        message = f"maxIterations in {path} cannot be {limit!r}. It takes a whole number from 1."
        raise Refusal(Reason.BAD_SETTING, message)
    return as_number(limit)
