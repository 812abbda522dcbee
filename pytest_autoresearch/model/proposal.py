"""A change that is handed to the merge queue."""

from typing import Any

from msgspec import Struct

# Besides a refusal's reason, why one may get no verdict.
CONFLICT, NO_CHANGE, NO_VERDICT = "conflict", "no_change", "no_verdict"
# The agent met a usage limit, which counts neither as an iteration nor toward a stall.
AT_LIMIT = "agent_limit"
# The phase of one that is being kept.
COMMITTING = "committing"


class Proposal(Struct, frozen=True):
    """The change from `base` to `commit`."""

    base: str
    commit: str
    description: str = ""
    asi: dict[str, Any] = {}
    iteration: int | None = None
    # The agent's number and command, as `2: claude -p`.
    agent: str | None = None
