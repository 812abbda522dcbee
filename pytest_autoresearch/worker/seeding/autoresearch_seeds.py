"""Shift every seed that a program gives to its generators, by an amount that the pair's seed sets.

Equal seeds stay equal and different ones stay different, in every process and on both sides.
This may run in another Python than ours, and an older one.
"""

from __future__ import annotations

import atexit
import functools
import operator
import os
import sys
import zlib
from collections.abc import Callable
from typing import Any

# Set where seeds are to be varied: empty, or a list of the files whose seeds stay as they are.
FIXED = "AUTORESEARCH_FIXED_SEEDS"
# A folder, for what each process loaded and seeded.
REPORTS = "AUTORESEARCH_REPORTS"
_NUMPY_CLASSES = ("RandomState", "SeedSequence", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_KEYWORDS = ("seed", "a", "entropy")
_MOST_REMEMBERED = 1000
# Seeds below this stay below it, as some libraries that are handed them need.
_RANGE = 2**31

_began_in = os.getcwd()
_fixed: set[str] = set()
_given: dict[int, None] = {}
# The file and line of each call that led to a varied seed.
_lines: set[tuple[str, int]] = set()


def start() -> None:
    if REPORTS in os.environ:
        atexit.register(_report)
    vary()


def vary() -> None:
    if FIXED in os.environ and "AUTORESEARCH_SEED" in os.environ:
        if os.environ[FIXED]:
            with open(os.environ[FIXED], "rb") as listing:
                _fixed.update(os.fsdecode(listing.read()).split("\0"))
        sys.meta_path.insert(0, _AfterImport())
        for name in set(_PATCHES).intersection(sys.modules):
            _PATCHES[name](sys.modules[name])


def _varied(seed: Any) -> Any:
    own = int(os.environ.get("AUTORESEARCH_SEED") or 0)
    shift = zlib.crc32(str(own).encode())
    if isinstance(seed, (list, tuple)) and seed:
        return [_varied(seed[0]), *seed[1:]]
    if isinstance(seed, (str, bytes)):
        return f"{seed!r} {shift}" if _is_to_vary() else seed  # Only `random` takes these.
    try:
        number = operator.index(seed)
    except TypeError:
        return seed
    # One seeding function calls the next with what it was given.
    if number == own or number in _given or not _is_to_vary():
        return seed
    shifted = number - number % _RANGE + (number + shift) % _RANGE
    _given[shifted] = None
    if len(_given) > _MOST_REMEMBERED:
        _given.pop(next(iter(_given)), None)
    return shifted


def _is_to_vary() -> bool:
    """Not if the nearest caller outside the libraries is in a file whose seeds are fixed."""
    frame: Any = sys._getframe()
    callers = []
    while frame:
        file = frame.f_code.co_filename
        if file != __file__ and "-packages" not in file and not file.startswith(_LIBRARY):
            callers.append((os.path.abspath(file), frame.f_lineno))
        frame = frame.f_back
    if callers and callers[0][0] in _fixed:
        return False
    _lines.update(callers)
    return True


def _varying(function: Callable[..., Any], place: int = 0) -> Callable[..., Any]:
    @functools.wraps(function)
    def seed(*args: Any, **named: Any) -> Any:
        given = [_varied(each) if at == place else each for at, each in enumerate(args)]
        return function(
            *given, **{k: _varied(v) if k in _KEYWORDS else v for k, v in named.items()}
        )

    return seed


def _patch_functions(owner: Any, *names: str, place: int = 0) -> None:
    for name in names:
        if hasattr(owner, name):
            setattr(owner, name, _varying(getattr(owner, name), place))


def _patch_class(module: Any, name: str, *methods: str) -> None:
    """A compiled class cannot be changed, so a subclass takes its name and its instances."""
    if not (real := getattr(module, name, None)):
        return
    kind: Any = type(real)

    def is_instance(cls: type, thing: object) -> bool:
        return bool(kind.__instancecheck__(real if cls is ours else cls, thing))

    def is_subclass(cls: type, other: type) -> bool:
        return bool(kind.__subclasscheck__(real if cls is ours else cls, other))

    checks = {"__instancecheck__": is_instance, "__subclasscheck__": is_subclass}
    body = {each: _varying(getattr(real, each), 1) for each in methods if hasattr(real, each)}
    ours = type(name, (kind,), checks)(name, (real,), {**body, "__module__": module.__name__})
    setattr(module, name, ours)


def _patch_random(module: Any) -> None:
    _patch_functions(module.Random, "seed", place=1)
    module.seed = module.seed.__self__.seed


def _patch_numpy(module: Any) -> None:
    _patch_functions(module, "seed", "default_rng")
    for name in _NUMPY_CLASSES:
        _patch_class(module, name, "__init__", "seed")


def _patch_torch(module: Any) -> None:
    _patch_functions(module.random, "manual_seed")
    module.manual_seed = module.random.manual_seed
    _patch_functions(module.cuda, "manual_seed", "manual_seed_all")
    _patch_class(module, "Generator", "manual_seed")


_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen")
_PATCHES: dict[str, Callable[[Any], None]] = {
    "random": _patch_random,
    "numpy.random": _patch_numpy,
    "torch": _patch_torch,
    "jax.random": lambda module: _patch_functions(module, "key", "PRNGKey"),
}


class _AfterImport:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _PATCHES:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec: Any = next(
            filter(None, (each.find_spec(name, path, target) for each in others)), None
        )
        # A loader that is a class serves many modules, and none of these.
        if spec and spec.loader and not isinstance(spec.loader, type):
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    _PATCHES[name](module)

            spec.loader.exec_module = execute_and_patch
        return spec


def _report() -> None:
    import json
    from contextlib import suppress

    files, peak, queued = {}, 0, 0.0
    for name, module in list(sys.modules.items()):
        # Not `getattr`: lazy modules import on any access.
        with suppress(AttributeError):
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(file, str) and name not in (__name__, "sitecustomize"):
                files[name] = os.path.abspath(file)
    with suppress(OSError, IndexError), open("/proc/self/status") as status:
        peak = int(status.read().partition("VmHWM:")[2].split()[0]) * 1024
    with suppress(OSError, IndexError), open("/proc/self/schedstat") as schedule:
        queued = int(schedule.read().split()[1]) / 1e9
    report = {
        "files": files,
        # By now Python has taken the file's name from `__main__`.
        "script": os.path.join(_began_in, sys.argv[0]),
        "lines": sorted(_lines),
        "peak_bytes": peak,
        "queued_seconds": queued,
        "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
    }
    with suppress(OSError, KeyError), open(f"{os.environ[REPORTS]}/{os.getpid()}", "w") as out:
        json.dump(report, out)
