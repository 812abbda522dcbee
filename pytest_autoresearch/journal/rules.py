"""What a baseline pins. Lists that grow with the project are packed, to keep the log small."""

import base64
import json
import zlib
from typing import Any

from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import Session


def pack(value: object) -> str:
    return base64.b64encode(zlib.compress(json.dumps(value).encode())).decode()


def unpack(packed: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def in_force(session: Session) -> Entry:
    """The rules of the last baseline; empty if there is none."""
    baseline = session.last_baseline
    return baseline.entry.get("rules", {}) if baseline else {}


def users_own(session: Session) -> frozenset[str]:
    """The untracked files that were there at the baseline."""
    rules = in_force(session)
    return frozenset(unpack(rules["untracked"]) if rules else ())
