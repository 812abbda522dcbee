"""Turn live values into an answer, breadth first, within a budget."""

import enum
import errno
import gc
import math
import os
import re
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from pytest_autoresearch.model.answers import RESULT, SKIPPED, Answer, Node, Value
from pytest_autoresearch.worker.answers import arrays, classes
from pytest_autoresearch.worker.answers.forked import SideEffect
from pytest_autoresearch.worker.calls import now
from pytest_autoresearch.worker.unfinished import is_stream

TOO_LARGE = "it is past the limit of size"
NEEDS_CODE = "the code that gives it hung or crashed, or there is no fork to run it in"
NEEDS_DEVICE = "the code that gives it uses a GPU, which a fork cannot reach"
# What a budget is spent on, besides the bytes of texts and arrays.
ITEM_BYTES, NODE_BYTES = 16, 256
# The items that are read of a container which does not fit.
_HEAD = 200
# So that reading the clock adds little to their time.
_DRAWN_AT_ONCE = 256
_LONGEST_DEFAULT = 4_096
_NUMBERS = frozenset({type(None), bool, int, float})
_PLAIN = _NUMBERS | {str, bytes}
_CODE = (type, types.ModuleType, *classes.FUNCTION_TYPES)
# Forked processes lay out memory alike, so two runs of the base can agree on an address.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class _Route(NamedTuple):
    """How a value was reached."""

    is_in_result: bool = False
    # The classes whose properties led here, and those whose text already includes this value.
    owners: frozenset[type] = frozenset()
    printed: frozenset[type] = frozenset()
    # Through a property such as `transposed`, which makes one more object of its own class.
    is_derived: bool = False


class Reader:
    """`read` changes nothing. `run_code` adds what properties, iterators and `str` give.

    `aliases` maps text that differs between the sides by construction to a stand-in.
    """

    def __init__(self, aliases: Mapping[str, str], budget: int) -> None:
        # Longest first, as a temporary folder may lie inside a tree.
        originals = sorted(filter(None, aliases), key=len, reverse=True)
        self._aliases: dict[type, list[tuple[Any, Any]]] = {
            str: [(each, aliases[each]) for each in originals],
            bytes: [(os.fsencode(each), os.fsencode(aliases[each])) for each in originals],
        }
        self._left = budget
        self.answer = Answer([])
        self._layouts: dict[type, classes.Layout] = {}
        self._constants: dict[type, dict[str, Value]] = {}
        # Holding a value keeps its id from being used again.
        self._memo: dict[int, tuple[object, Node]] = {}
        self._queue: deque[tuple[Node, object, _Route]] = deque()
        self._code: deque[Callable[[], None]] = deque()
        # They come first, as other code could do their work for them, and hide what it takes.
        self._property_code: deque[Callable[[], None]] = deque()
        self._stored = _Stored()
        self.property_seconds = defaultdict[str, float](float)
        # By an array's id: the array, how many of its elements were fetched, and those.
        self._fetched: dict[int, tuple[object, int, Sequence[object]]] = {}

    @property
    def needs_code(self) -> bool:
        return bool(self._code or self._property_code)

    def read(
        self, result: object, others: Mapping[str, object], key: Callable[[Any], Any] | None = None
    ) -> Answer:
        """`others` are the call's inputs and outputs by name, of which only public state counts."""
        roots, route = self._node().attributes, _Route(is_in_result=True)
        if key:
            roots[RESULT] = self._node(unread=NEEDS_CODE)
            self._code.append(partial(self._apply_key, roots, partial(key, result), route))
        else:
            roots[RESULT] = self._value(result, route)
        roots.update({name: self._value(value, _Route()) for name, value in others.items()})
        self._empty_queue()
        return self.answer

    def fetch_from_devices(self) -> None:
        """A fork cannot reach a GPU, so read now the arrays that code may hand out there."""
        left = self._left
        for each in _Stored(value for value, _ in self._memo.values()).search().values():
            if classes.package_of(type(each)) in arrays.ON_DEVICES and id(each) not in self._memo:
                with suppress(Exception):
                    if arrays.is_array(type(each)):
                        count, size = _extent(each)
                        count = count if count * size <= left else min(count, _HEAD)
                        self._fetched[id(each)] = each, count, arrays.elements(each, count)
                        left -= count * size

    def run_code(self) -> Answer:
        """This uses iterators up, so call it in a process that is thrown away."""
        while waiting := self._property_code or self._code:
            waiting.popleft()()
            self._empty_queue()
        return self.answer

    def _node(self, kind: str = "", unread: str = "") -> Node:
        self.answer.nodes.append(node := Node(kind, unread=unread))
        return node

    def _value(self, value: Any, route: _Route) -> Value:
        cls = type(value)
        if cls in _NUMBERS or value is SKIPPED:
            return value
        if cls is str or cls is bytes:
            return self._text(value)
        if id(value) in self._memo:
            return self._memo[id(value)][1]
        if cls.__module__ == "numpy" and (plain := arrays.plain_scalar(value)) is not value:
            return self._value(plain, route)
        return SKIPPED if route.is_derived and cls in route.owners else self._enqueue(value, route)

    def _enqueue(self, value: object, route: _Route) -> Node:
        self._memo[id(value)] = value, (node := self._node())
        self._queue.append((node, value, route))
        return node

    def _text(self, text: Any) -> Value:
        if len(text) > max(self._left, _HEAD):
            return self._node(unread=TOO_LARGE)
        self._left -= len(text)
        for original, stand_in in self._aliases[type(text)]:
            text = text.replace(original, stand_in)
        return _ADDRESS.sub(" at 0x", text) if type(text) is str and " at 0x" in text else text

    def _room(self, node: Node, count: int, size: int = ITEM_BYTES) -> int:
        """How many of so many items to read."""
        if count * size > self._left:
            node.unread, count = TOO_LARGE, min(count, _HEAD)
        self._left -= count * size
        return count

    def _values(self, values: Iterable[object], route: _Route) -> list[Value]:
        found = list(values)
        if set(map(type, found)) <= _NUMBERS:
            return found
        return [self._value(each, route) for each in found]

    def _empty_queue(self) -> None:
        while self._queue:
            node, value, route = self._queue.popleft()
            self._left -= NODE_BYTES
            if self._left < 0:
                node.unread = TOO_LARGE
                continue
            try:
                self._fill(node, value, route)
            except Exception as error:
                node.unread = f"reading it raised {type(error).__name__}"

    def _fill(self, node: Node, value: Any, route: _Route) -> None:
        cls = type(value)
        node.kind = cls.__name__
        if cls not in self._layouts:
            self._layouts[cls] = classes.layout_of(cls)
        layout = self._layouts[cls]
        if cls is Unread:
            node.kind, node.unread = "", value.reason
        elif issubclass(cls, classes.FUNCTION_TYPES):
            node.kind = "function"
        elif issubclass(cls, type | types.ModuleType):
            node.kind, node.value = "class" if issubclass(cls, type) else "module", value.__name__
        elif issubclass(cls, enum.Enum):
            node.value = value._name_ or str(value._value_)
        elif layout.base:
            self._standard_value(node, value, layout, route)
            if cls is not layout.base:
                self._object(node, value, layout, route)
        elif layout.is_array and classes.package_of(cls) in arrays.PACKAGES:
            self._array(node, value, route)
        elif not layout.opaque:
            if issubclass(cls, Iterator) and classes.package_of(cls) in ("builtins", "itertools"):
                # A generator, a map and a chain serve their caller alike.
                node.kind, node.unread = "iterator", NEEDS_CODE
                self._code.append(partial(self._run, node, value, layout, route))
            else:
                self._object(node, value, layout, route)

    def _standard_value(
        self, node: Node, value: Any, layout: classes.Layout, route: _Route
    ) -> None:
        """Goes through the base's methods, since a subclass's own could do anything."""
        base: Any = layout.base
        plain: object = None
        parts: dict[str, object] = {}
        match "repr" if layout.base_name in classes.SHOWN_BY_REPR else base.__name__:
            case "repr":
                plain = base.__repr__(value)
            case "int":
                plain = int.__int__(value)
            case "float":
                plain = float.__float__(value)
            case "str" | "PurePath" | "UserString":
                plain = base.__str__(value)
            case "bytes" | "bytearray" | "memoryview":
                plain = memoryview(value).tobytes()
            case "BytesIO" | "StringIO":
                plain = base.getvalue(value)
            case "complex":
                parts = {"real": value.real, "imag": value.imag}
            case "Pattern":
                parts = {"pattern": value.pattern, "flags": value.flags}
            case "Match":
                parts = {"regs": value.regs, "groups()": (value[0], *value.groups())}
            case "cycle":
                parts = {"source": gc.get_referents(value)}
            case "dict" | "OrderedDict":
                node.length = dict.__len__(value)
                count = self._room(node, node.length, 2 * ITEM_BYTES)
                node.keys = self._values(islice(base.keys(value), count), route)
                node.items = self._values(islice(base.values(value), count), route)
            case name:
                node.length = base.__len__(value)
                held = islice(base.__iter__(value), self._room(node, node.length))
                if name in ("set", "frozenset"):
                    node.keys = self._values(held, route)
                elif name == "tuple" and hasattr(type(value), "_fields"):
                    parts = dict(zip(type(value)._fields, held, strict=False))
                else:
                    node.items = self._values(held, route)
        if type(text := self._value(plain, route)) is Node:
            node.unread = text.unread
        else:
            node.value = text
        node.attributes = {name: self._value(part, route) for name, part in parts.items()}

    def _array(self, node: Node, array: Any, route: _Route) -> None:
        for name, fact in arrays.facts(array).items():
            node.attributes[name] = self._value(fact, route)
        if (found := arrays.parts(array)) is None:
            count = self._room(node, *_extent(array))
            _, fetched, found = self._fetched.get(id(array), (None, count, None))
            if fetched < count:
                node.unread = TOO_LARGE
            if found is None:
                found = arrays.elements(array, count)
        node.items = found if type(found) is memoryview else self._values(found, route)

    def _object(self, node: Node, value: Any, layout: classes.Layout, route: _Route) -> None:
        cls = type(value)
        public, private = _state(value, layout)
        node.computed = tuple(sorted(layout.properties.difference(public)))
        has_more = layout.is_iterable or layout.is_array or layout.lists_more
        is_closed = not (public or node.computed or has_more or layout.base)
        if cls not in self._constants:
            self._constants[cls] = {
                name: self._value(constant, route) if _is_default(constant) else SKIPPED
                for name, constant in layout.constants.items()
            }
        node.fallbacks = self._constants[cls]
        if layout.text_methods:
            node.fallbacks = dict(node.fallbacks)
            for method in layout.text_methods:
                counts = is_closed or (method == "__str__" and private)
                place, name = node.attributes if counts else node.fallbacks, f"{method}()"
                if is_closed or cls not in route.printed:
                    self._later(place, name, partial(getattr(cls, method), value), route)
                else:
                    place[name] = SKIPPED
            route = route._replace(printed=route.printed | {cls})
        elif is_closed and route.is_in_result:
            node.private = {name: self._value(held, route) for name, held in private.items()}
            if not (private or cls.__dictoffset__ or hasattr(cls, "__slots__") or cls is object):
                self._later(node.private, "__reduce__()", partial(_compiled_state, value), route)
        self._left -= ITEM_BYTES * len(public)
        for name in sorted(public):
            if not issubclass(type(public[name]), classes.FUNCTION_TYPES):
                node.attributes[name] = self._value(public[name], route)
        if (node.computed or has_more) and not node.unread:
            node.unread = NEEDS_CODE
            waiting = self._property_code if node.computed else self._code
            waiting.append(partial(self._run, node, value, layout, route))

    def _later(
        self, place: dict[str, Value], name: str, code: Callable[[], object], route: _Route
    ) -> None:
        def run() -> None:
            waiting.unread = ""
            try:
                place[name] = self._value(code(), route)
            except Exception as error:
                place[name] = self._raised(error)

        place[name] = waiting = self._node(unread=NEEDS_CODE)
        self._code.append(run)

    def _apply_key(self, roots: dict[str, Value], key: Callable[[], object], route: _Route) -> None:
        roots[RESULT].unread = ""
        try:
            roots[RESULT] = self._value(key(), route)
        except Exception as error:
            roots[RESULT] = failed = self._raised(error)
            failed.unread = f"its key raised {type(error).__name__}"

    def _run(self, node: Node, value: Any, layout: classes.Layout, route: _Route) -> None:
        if self._left < 0:
            node.unread = TOO_LARGE
            return
        node.unread = ""
        if layout.lists_more:
            with suppress(Exception):
                names = set(dir(value)).difference(dir(type(value)), _state(value, layout)[0])
                node.computed += tuple(sorted(n for n in names if not n.startswith("_")))
        if node.computed:
            self._properties(node, value, route)
        if layout.is_array:
            try:
                node.attributes["__array__()"] = self._value(arrays.converted(value), route)
            except Exception as error:
                node.unread = f"reading it as an array raised {type(error).__name__}"
        elif layout.is_iterable:
            node.unread = NEEDS_CODE  # Its text is read before its items are used up.
            self._code.append(partial(self._draw, node, value, route))

    def _properties(self, node: Node, value: object, route: _Route) -> None:
        if type(value) not in route.owners:
            self._stored.add(value)
            route = route._replace(owners=route.owners | {type(value)})
        self._left -= ITEM_BYTES * len(node.computed)
        for name in node.computed:
            try:
                began = now()
                held = getattr(value, name)
                self.property_seconds[f"{node.kind}.{name}"] += now() - began
            except Exception as error:
                node.attributes[name] = self._raised(error)
                continue
            is_repeat = type(held) in route.owners and id(held) not in self._memo
            if is_repeat and not route.is_derived and not self._stored.leads_on(held):
                node.attributes[name] = self._enqueue(held, route._replace(is_derived=True))
            elif not issubclass(type(held), classes.FUNCTION_TYPES):
                node.attributes[name] = self._value(held, route)

    def _draw(self, node: Node, value: Any, route: _Route) -> None:
        cls, keys, items = type(value), list[Value](), list[Value]()
        is_mapping = all(hasattr(cls, name) for name in ("keys", "items", "__getitem__"))
        if is_mapping or issubclass(cls, Set):
            node.keys = keys
        node.items, node.unread = items, ""
        try:
            for item in self._timed_items(value, is_mapping):
                self._left -= ITEM_BYTES
                if self._left < len(self._queue) * NODE_BYTES:
                    node.unread = TOO_LARGE
                    return
                if is_mapping:
                    key, item = item
                    keys.append(self._value(key, route))
                (items if is_mapping or node.keys is None else keys).append(
                    self._value(item, route)
                )
        except Exception as error:
            # Where it ends is what counts, unless we were the cause.
            (items if node.keys is None else keys).append(failed := self._raised(error))
            items += [None] * is_mapping
            node.unread = failed.unread
        if not node.unread:
            node.length = max(len(keys), len(items))

    def _timed_items(self, value: Any, is_mapping: bool) -> Iterator[Any]:
        """Going through a collection can do work that was put off, as a property can."""
        cls, began = type(value), now()
        source = value.items() if is_mapping else value
        if not (is_mapping or issubclass(cls, Iterable)):
            source = map(value.__getitem__, range(len(value)))
        source, drawn = iter(source), list[Any]()
        if issubclass(cls, Iterator) or is_stream(cls):  # Those are timed in other ways.
            yield from source
            return
        while True:
            try:
                drawn.extend(islice(source, _DRAWN_AT_ONCE))
                self.property_seconds[f"{cls.__name__}.__iter__"] += now() - began
            except Exception:
                yield from drawn
                raise
            if not drawn:
                return
            yield from drawn
            drawn, began = [], now()

    def _raised(self, error: BaseException) -> Node:
        cause: BaseException | None = error
        while cause:
            is_cut_off = isinstance(cause, OSError) and cause.errno in (errno.EBADF, errno.ENOTSOCK)
            if is_cut_off or isinstance(cause, SideEffect):
                return self._node(unread="the code that gives it writes, or uses another process")
            if isinstance(cause, RuntimeError) and "cuda" in repr(cause).lower():
                return self._node(unread=NEEDS_DEVICE)
            if isinstance(cause, Unread):
                return self._node(unread=cause.reason)
            cause = cause.__context__
        return self._node(f"raises {type(error).__name__}")


class Unread(Exception):
    """Stands for a value that could not be had."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class _Stored:
    """The objects that the owners of properties hold, at any depth. Searched only on demand."""

    def __init__(self, owners: Iterable[object] = ()) -> None:
        self._unsearched = list(owners)
        self._found: dict[int, object] = {}
        self._wrapped: set[int] = set()

    def add(self, owner: object) -> None:
        self._unsearched.append(owner)

    def search(self) -> dict[int, object]:
        """By id, the nearest first."""
        while level := {
            id(each): each
            for each in self._unsearched
            if id(each) not in self._found
            and not (type(each) in _PLAIN or issubclass(type(each), _CODE))
        }:
            self._found |= level
            self._unsearched = gc.get_referents(*level.values())
        self._unsearched = []
        return self._found

    def leads_on(self, value: object) -> bool:
        """Whether a property's value is one of them, or a new wrapper around one."""
        self.search()
        held = gc.get_referents(value)
        held += gc.get_referents(*(each for each in held if type(each) is dict))
        wrapped = {id(each) for each in held if id(each) in self._found} - self._wrapped
        self._wrapped |= wrapped
        return id(value) in self._found or bool(wrapped)


def _extent(array: Any) -> tuple[int, int]:
    """How many elements it has, and the bytes of each."""
    return math.prod(array.shape), getattr(array.dtype, "itemsize", ITEM_BYTES)


def _state(value: Any, layout: classes.Layout) -> tuple[dict[str, object], dict[str, object]]:
    """What it stores in public, and in private."""
    public: dict[str, object] = {}
    private: dict[str, object] = {}
    if type(value).__dictoffset__:
        for name, held in object.__getattribute__(value, "__dict__").items():
            if type(name) is str:
                (private if name.startswith("_") else public)[name] = held
    for found, slots in ((public, layout.slots), (private, layout.private_slots)):
        for name, slot in slots.items():
            with suppress(AttributeError):
                found[name] = slot.__get__(value)
    return public, private


def _is_default(constant: Any) -> bool:
    """Whether it may stand where each object once had an attribute."""
    kind = type(constant)
    if kind in (list, tuple, set, frozenset, dict) and len(constant) <= _LONGEST_DEFAULT:
        held = chain(constant, constant.values()) if kind is dict else constant
        return set(map(type, held)) <= _PLAIN
    return kind in _PLAIN


def _compiled_state(value: object) -> object:
    try:
        return value.__reduce_ex__(2)[1:]
    except TypeError:
        raise Unread("its compiled class shows nothing of its state") from None
