"""Find what a call remembers by the benchmark's own input, and make it forget that."""

import functools
import gc
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pytest_autoresearch.worker.stores import Stores, attributes

_SCALARS = (str, bytes, int, float)
_CONTAINERS = (list, tuple, set, frozenset, deque)
_MOST_INPUTS = 30_000
_MOST_KEYS = 50
# A key this long is a digest or a copy of the input.
_LONG_KEY = 32
# In a table, filled in one go, many keys are of no use to this input.
_SHARE_FROM_INPUT = 0.9


class _Input:
    """All that is in a call's arguments."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._values: set[object] = set()
        self._ids: set[int] = set()
        pending = deque(roots)
        for _ in range(_MOST_INPUTS):
            if not pending:
                break
            if type(value := pending.popleft()) in _SCALARS:
                self._values |= {value, hash(value), id(value)}
            elif id(value) not in self._ids and not _is_code(value):
                self._ids.add(id(value))
                pending += itertools.islice(_contents(value), _MOST_INPUTS - len(pending))
        self._text = "\0".join(each for each in self._values if isinstance(each, str)).casefold()

    def gave(self, key: object) -> bool:
        return any(map(self.has, _atoms(key)))

    def has(self, atom: object) -> bool:
        if type(atom) not in _SCALARS:
            return id(atom) in self._ids
        is_piece = isinstance(atom, str) and len(atom) > 1 and atom.casefold() in self._text
        return is_piece or atom in self._values or atom in self._ids


def _is_code(value: object) -> bool:
    return value is None or type(value) is bool or callable(value)


def _contents(value: Any) -> Iterable[object]:
    if issubclass(type(value), dict):
        return itertools.chain.from_iterable(dict.items(value))
    for container in _CONTAINERS:
        if issubclass(type(value), container):
            return container.__iter__(value)  # type: ignore[call-overload,no-any-return,unused-ignore]
    return attributes(value).values()


def _atoms(key: Any, depth: int = 3) -> Iterator[object]:
    yield key() if isinstance(key, weakref.ref) else key
    # An object that is compared by value stands for its attributes.
    is_a_value = bool(attributes(key)) and "__eq__" in vars(type(key))
    if depth and (is_a_value or issubclass(type(key), _CONTAINERS)):
        for part in itertools.islice(_contents(key), _MOST_KEYS):
            yield from _atoms(part, depth - 1)


class Memos:
    """Made just before a benchmark's first call.

    `shared` gives the project's own stores. `local` are those of the call's objects.
    """

    def __init__(
        self,
        shared: Callable[[], Stores],
        local: Stores,
        inputs: list[object],
        sizes_at_import: dict[str, int],
    ) -> None:
        self._shared, self._local, self._inputs = shared, local, inputs
        self._sizes_at_import = sizes_at_import
        # Whatever is cached on an input is keyed by that input.
        self._owners = {id(attributes(value)) for value in inputs if attributes(value)}
        self._find_stores()
        self._remember_state()

    def _find_stores(self) -> None:
        shared = self._shared()
        self._caches = shared.caches | self._local.caches
        self._dicts = shared.dicts | self._local.dicts
        self._namespaces = shared.namespaces | self._local.namespaces

    def _remember_state(self) -> None:
        self._uses = {name: cache.cache_info() for name, cache in self._caches.items()}
        self._sizes = {name: dict.__len__(store) for name, store in self._dicts.items()}
        self._bindings = {name: dict(namespace) for name, namespace in self._namespaces.items()}

    @functools.cached_property
    def _input(self) -> _Input:
        return _Input(self._inputs)

    @functools.cached_property
    def _constants(self) -> set[object]:
        return self._shared().constants()

    def after_first_call(self) -> dict[str, Callable[[], object]]:
        """By name, how to empty each store that the call has used under keys from its input."""
        found: dict[str, Callable[[], object]] = {}
        # The call may have imported more of the project.
        self._find_stores()
        for name, cache in self._caches.items():
            if cache.cache_info() != self._uses.get(name) and self._is_keyed_by_input(cache):
                found[name] = cache.cache_clear
        for name, store in self._dicts.items():
            size = self._sizes.get(name, 0)
            by_tests = self._keys_from_input(store, self._sizes_at_import.get(name, size), size)
            if keys := by_tests + self._keys_from_input(store, size, dict.__len__(store)):
                found[name] = functools.partial(_remove, store, keys)
        for name, namespace in self._namespaces.items():
            before = self._bindings.get(name, namespace)
            if rebound := self._memo_variables(before, namespace):
                old = {key: before[key] for key in rebound if key in before}
                found[f"{name}.{rebound[0]}"] = functools.partial(_restore, namespace, rebound, old)
        self._remember_state()
        return found

    def reused(self, names: Iterable[str]) -> list[str]:
        """After a second call: those that served it. A log or a registry would have grown."""
        unchanged = {n for n, store in self._dicts.items() if dict.__len__(store) == self._sizes[n]}
        unchanged |= {
            n for n, c in self._caches.items() if c.cache_info().hits > self._uses[n].hits
        }

        def is_still_bound(name: str) -> bool:
            owner, _, key = name.rpartition(".")
            if name in self._dicts or name in self._caches:
                return False
            return self._namespaces[owner].get(key) is self._bindings[owner].get(key)

        return [name for name in names if name in unchanged or is_still_bound(name)]

    def _keys_from_input(self, store: dict[Any, Any], start: int, stop: int) -> list[object]:
        if start >= stop:
            return []
        added = list(itertools.islice(dict.items(store), start, stop))
        sample = added[:: len(added) // _MOST_KEYS + 1]
        from_input = [
            self._is_from_input(key) or self._has_whole_input(held) for key, held in sample
        ]
        if sample and sum(from_input) >= _SHARE_FROM_INPUT * len(sample):
            return [key for key, _ in added]
        return [
            key for key, _ in added[-_MOST_KEYS:] if self._is_whole_input(key) and _is_long(key)
        ]

    def _is_from_input(self, key: object) -> bool:
        is_digest = isinstance(key, str | bytes) and _is_long(key) and key not in self._constants
        return is_digest or self._input.gave(key)

    def _is_keyed_by_input(self, cache: Any) -> bool:
        """Such a cache has only the keys that were asked for, so any but a constant will do."""
        tables = (each for each in gc.get_referents(cache) if type(each) is dict)
        keys = (key for table in tables if table is not vars(cache) for key in table)
        return any(
            self._input.has(atom) or (type(atom) in _SCALARS and atom not in self._constants)
            for key in itertools.islice(keys, _MOST_KEYS)
            for atom in _atoms(key)
        )

    def _memo_variables(self, before: dict[str, Any], now: dict[str, Any]) -> list[str]:
        rebound = [key for key, value in now.items() if value is not before.get(key)]
        if id(now) in self._owners:
            return [key for key in rebound if before.get(key) is None]
        # A flag or a counter may equal some number in the input by chance.
        holders = [
            key
            for key in rebound
            if type(now[key]) is not int
            and (self._is_whole_input(now[key]) or self._has_whole_input(now[key]))
        ]
        return holders and holders + [key for key in rebound if before.get(key) is None]

    def _has_whole_input(self, value: object) -> bool:
        keys = itertools.islice(value, _MOST_KEYS) if type(value) is dict else ()
        return any(map(self._is_whole_input, keys))

    def _is_whole_input(self, key: object) -> bool:
        return any(
            atom is given
            or (type(atom) is type(given) and type(given) in _SCALARS and atom == given)
            for atom in _atoms(key, 1 if type(key) is tuple else 0)
            for given in self._inputs
            if not _is_code(given)
        )


def _is_long(key: object) -> bool:
    """A small number or a short word may equal an argument by chance."""
    atoms = _atoms(key, 1 if type(key) is tuple else 0)
    return any(isinstance(atom, str | bytes) and len(atom) >= _LONG_KEY for atom in atoms)


def _remove(store: dict[Any, Any], keys: list[object]) -> None:
    for key in keys:
        store.pop(key, None)


def _restore(namespace: dict[str, Any], keys: list[str], old: dict[str, Any]) -> None:
    _remove(namespace, list(keys))
    namespace.update(old)
