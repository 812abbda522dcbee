"""What a baseline pins, as the log stores it."""

import base64
import json
import zlib
from typing import Any

from msgspec import Struct

from pytest_autoresearch.passwords import masked, unmasked


def pack(value: object) -> str:
    """Lists that grow with the project are packed, to keep the log small."""
    return base64.b64encode(zlib.compress(json.dumps(masked(value)).encode())).decode()


def _unpack(packed: str) -> Any:
    return unmasked(json.loads(zlib.decompress(base64.b64decode(packed)))) if packed else ()


class Pins(Struct, frozen=True):
    settings: dict[str, Any] = {}
    options: dict[str, Any] = {}
    # The pytest arguments and the folder, below the rootdir, that the baseline was run with.
    args: list[str] = []
    folder: str = ""
    inifile: str | None = None
    # Digests of the scripts, and of the untracked tests and conftests.
    scripts: dict[str, str] = {}
    tests: dict[str, str] = {}
    # The untracked modules that the gate imported.
    imported: list[str] = []
    hooks: list[str] = []
    benchmarks: list[str] = []
    modules: str = ""
    passed: str = ""
    untracked: str = ""
    seconds: float = 0.0
    machine: str | None = None
    gate_seconds: float | None = None
    # By benchmark that touches nothing outside its process, the seconds that it took in a pair.
    self_contained: str | None = None
    codspeed: bool | None = None
    # More of what decides whether a test passes. None in a session that did not pin it.
    configuration: dict[str, Any] | None = None

    @property
    def test_modules(self) -> list[str]:
        return list(_unpack(self.modules))

    @property
    def passes(self) -> dict[str, int]:
        return dict(_unpack(self.passed))

    @property
    def side_by_side(self) -> dict[str, float]:
        return dict(_unpack(self.self_contained or ""))

    @property
    def users_own(self) -> frozenset[str]:
        """The untracked files that were there at the baseline."""
        return frozenset(_unpack(self.untracked))
