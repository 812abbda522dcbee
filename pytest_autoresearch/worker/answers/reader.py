"""Read one value, one level deep."""

import collections
import dataclasses
import enum
import itertools
import os
import sys
import types
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from typing import Any

from pytest_autoresearch.worker.answers import arrays, classes
from pytest_autoresearch.worker.answers.nodes import (
    Label,
    Node,
    bounded,
    float_leaf,
    int_leaf,
    text_node,
    with_aliases,
)

MOST_DRAWN = 10_000  # items from one iterator or custom container
MOST_DRAWN_IN_ALL = 100_000
MOST_SORTED_KEYS = 100_000
MOST_DESCRIBED_KEYS = 3_000
MOST_COPIED = 200_000  # items of arrays, sets and the like; after that, only small ones are read
SMALL = 100
NEEDS_CODE = "properties, iterators and custom containers were not read"


class Reader:
    """Reads each object once. Runs the project's code only if `run_code` allows it."""

    def __init__(self, aliases: Mapping[str, str], run_code: bool) -> None:
        # Bytes are read as Latin-1, where a path that is not ASCII is spelt differently.
        in_bytes = {os.fsencode(text).decode("latin-1"): aliases[text] for text in aliases}
        aliases = {**in_bytes, **aliases}
        # Longest first, as a temporary folder may lie inside a tree.
        longest_first = sorted(filter(None, aliases), key=len, reverse=True)
        self.aliases = {original: aliases[original] for original in longest_first}
        self.run_code = run_code
        self.needs_code = False
        self._left_to_draw = MOST_DRAWN_IN_ALL
        self._left_to_copy = MOST_COPIED
        self._layouts: dict[int, classes.Layout] = {}
        # Holding the value keeps its id from being used again.
        self._memo: dict[int, tuple[object, Node]] = {}

    def read(self, value: Any) -> Node:
        cls = type(value)
        if cls is int:
            return Node(leaf=int_leaf(value))
        if cls is float:
            return Node(leaf=float_leaf(value))
        if cls is bool or value is None:
            return Node(leaf=repr(value))
        if cls is Node:
            return value  # type: ignore[no-any-return]
        if id(value) not in self._memo:
            # A set may hold an object that leads back to the set while it is being read.
            self._memo[id(value)] = value, Node()
            try:
                node = self._read_new(value)
            except Exception as error:
                node = Node(limit=f"reading a {cls.__name__} raised {type(error).__name__}")
            if node.items is not value and len(node.items) > SMALL:
                self._left_to_copy -= len(node.items)
            self._memo[id(value)] = value, node
        return self._memo[id(value)][1]

    def _read_new(self, value: Any) -> Node:
        cls = type(value)
        if cls is str:
            return self._text(value)
        if cls is list or cls is tuple:
            return Node(kind=cls.__name__, length=str(len(value)), items=value)
        if cls is dict:
            return self._mapping(Node(kind="dict"), value)
        if issubclass(cls, classes.FUNCTION_TYPES):
            return Node(leaf="<function>")
        if issubclass(cls, (type, types.ModuleType)):
            return Node(leaf=f"<{value.__name__}>")
        if issubclass(cls, enum.Enum):
            return Node(leaf=f"{cls.__name__}.{value._name_ or value._value_}")
        if id(cls) not in self._layouts:
            self._layouts[id(cls)] = classes.layout_of(cls)
        layout = self._layouts[id(cls)]
        if layout.opaque:
            return Node(kind=cls.__name__)
        if arrays.is_array(cls):
            if classes.package_of(cls) in arrays.ARRAY_PACKAGES or self._may_run_code():
                return arrays.array_node(value, most=self._at_most(sys.maxsize))
            return Node(kind=cls.__name__, partial=True, limit=NEEDS_CODE)
        if issubclass(cls, Iterator) and classes.package_of(cls) in ("builtins", "itertools"):
            # A generator, a map and a chain serve their caller alike.
            return self._custom_container(Node(kind="iterator"), value)
        if layout.base is None:
            return self._object(value, layout)
        node = self._standard_value(value, layout.base, layout.base_name)
        node.kind = cls.__name__
        if cls is not layout.base:
            self._add_attributes(node, value, layout)
        return node

    def _may_run_code(self) -> bool:
        self.needs_code = True
        return self.run_code

    def _at_most(self, count: int) -> int:
        return count if self._left_to_copy > 0 else SMALL

    def _text(self, text: str, prefix: str = "") -> Node:
        return text_node(with_aliases(text, self.aliases), prefix)

    def _bytes(self, data: bytes) -> Node:
        return self._text(data.decode("latin-1"), prefix="b")

    def _standard_value(self, value: Any, base: Any, name: str) -> Node:
        """Goes through the base's methods, since a subclass's own could do anything."""
        if name in classes.SHOWN_BY_REPR:
            return Node(leaf=bounded(with_aliases(base.__repr__(value), self.aliases)))
        match base.__name__:
            case "int":
                return Node(leaf=int_leaf(int.__int__(value)))
            case "float":
                return Node(leaf=float_leaf(float.__float__(value)))
            case "complex":
                return Node(attributes=[("real", value.real), ("imag", value.imag)])
            case "str" | "PurePath":
                return self._text(base.__str__(value))
            case "bytes" | "bytearray" | "memoryview":
                return self._bytes(memoryview(value).tobytes())
            case "BytesIO":
                return self._bytes(base.getvalue(value))
            case "StringIO":
                return self._text(base.getvalue(value))
            case "Pattern":
                return Node(attributes=[("pattern", value.pattern), ("flags", value.flags)])
            case "Match":
                return Node(attributes=[("regs", value.regs)], items=[value[0], *value.groups()])
            case "dict":
                return self._mapping(Node(), dict(dict.items(value)))
            case "OrderedDict":
                order = list(collections.OrderedDict.keys(value))
                node = Node(attributes=[("keys()", order)])
                return self._mapping(node, dict(dict.items(value)))
            case "set" | "frozenset" | "dict_keys":
                return self._set(Node(), list(base.__iter__(value)))
        items = list(itertools.islice(base.__iter__(value), self._at_most(MOST_COPIED)))
        node = Node(length=str(base.__len__(value)), items=items)
        if base is tuple and hasattr(type(value), "_fields"):
            node.keys, node.step = [Label(field) for field in type(value)._fields], ".{}"
        return _too_large(node, base.__name__) if len(items) < base.__len__(value) else node

    def _object(self, value: Any, layout: classes.Layout) -> Node:
        cls: Any = type(value)
        node = Node(kind=cls.__name__)
        self._add_attributes(node, value, layout)
        if issubclass(cls, Iterable) or _is_indexed(cls):
            return self._custom_container(node, value)
        if hasattr(cls, "__getattr__"):
            node.partial, node.limit = True, f"what {cls.__name__}.__getattr__ gives was not read"
        has_state = any(name not in layout.constants for name, _ in node.attributes)
        # A dataclass's repr lists its private fields too.
        has_repr = cls.__repr__ is not object.__repr__ and not hasattr(cls, "__dataclass_fields__")
        if has_repr and not has_state and self._may_run_code():
            try:
                node.shown = bounded(with_aliases(repr(value), self.aliases))
            except Exception as error:
                node.limit = f"{cls.__name__}.__repr__ raised {type(error).__name__}"
        return node

    def _add_attributes(self, node: Node, value: Any, layout: classes.Layout) -> None:
        found: dict[str, object] = {
            name: self._default(constant) for name, constant in layout.constants.items()
        }
        if type(value).__dictoffset__:
            for name, held in object.__getattribute__(value, "__dict__").items():
                if type(name) is str and not name.startswith("_"):
                    found[name] = held
        for name, slot in layout.slots.items():
            try:
                found[name] = slot.__get__(value)
            except AttributeError:
                continue
        node.computed = layout.properties.difference(found)
        for name in sorted(node.computed):
            found[name] = self._property(value, name)
        public = [
            (name, found[name])
            for name in sorted(found)
            if not issubclass(type(found[name]), classes.FUNCTION_TYPES)
        ]
        node.attributes = [*node.attributes, *public]

    def _default(self, constant: object) -> Node:
        """A class constant is no part of the answer, but may stand in for a former attribute."""
        is_empty = type(constant) in (list, tuple, dict, set, frozenset) and not constant
        if is_empty or type(constant) in (type(None), bool, int, float, str):
            node = self.read(constant)
            if not node.items:
                return dataclasses.replace(node, is_default=True)
        return Node()

    def _property(self, value: object, name: str) -> object:
        if not self._may_run_code():
            return Node(limit=NEEDS_CODE)
        try:
            return getattr(value, name)
        except Exception as error:
            return _failed(Node(), f"{type(value).__name__}.{name}", error)

    def _custom_container(self, node: Node, value: Any) -> Node:
        if not self._may_run_code():
            node.partial, node.limit = True, NEEDS_CODE
            return node
        if self._left_to_draw <= 0:
            return _too_large(node, str(node.kind))
        items: list[Any] = []
        try:
            items.extend(itertools.islice(value, MOST_DRAWN + 1))
            self._left_to_draw -= len(items)
            if len(items) > MOST_DRAWN:
                node.length = str(len(value)) if hasattr(value, "__len__") else f"over {MOST_DRAWN}"
                if not isinstance(value, Mapping | Set):
                    node.items = items
                return _too_large(node, str(node.kind))
            if isinstance(value, Set):
                return self._set(node, items)
            # A mapping that repeats keys is read as a list of pairs.
            if isinstance(value, Mapping):
                if len(set(items)) == len(items):
                    return self._mapping(node, {key: value[key] for key in items})
                items = list(value.items())
            node.length = str(len(items))
        except Exception as error:
            _failed(node, f"iterating over {node.kind}", error)
        if not isinstance(value, Mapping | Set) or node.length is not None:
            node.items = items
        return node

    def _mapping(self, node: Node, mapping: dict[Any, object]) -> Node:
        node.length = str(len(mapping))
        if self._sorts_plainly(mapping):
            node.keys = sorted(mapping)
            node.items = list(map(mapping.__getitem__, node.keys))
            return node
        return self._with_described_keys(node, mapping.items())

    def _set(self, node: Node, members: list[Any]) -> Node:
        node.length, node.step = str(len(members)), "{{{}}}"
        if self._sorts_plainly(members):
            node.keys = sorted(members)
            node.items = ["present"] * len(members)
            return node
        return self._with_described_keys(node, [(member, "present") for member in members])

    def _sorts_plainly(self, keys: Collection[Any]) -> bool:
        if len(keys) > self._at_most(MOST_SORTED_KEYS):
            return False
        kinds = set(map(type, keys))
        if kinds == {tuple}:
            return self._sorts_plainly(list(itertools.chain.from_iterable(keys)))
        if kinds == {str}:
            joined = "\0".join(keys)
            return with_aliases(joined, self.aliases) == joined
        return kinds <= {int} and max(map(abs, keys), default=0).bit_length() < 600

    def _with_described_keys(self, node: Node, pairs: Collection[tuple[object, object]]) -> Node:
        if len(pairs) > self._at_most(MOST_DESCRIBED_KEYS):
            return _too_large(node, "mapping or set")
        by_label: dict[str, object] = {}
        for key, item in pairs:
            label = self._describe(key, node, depth=2)
            # Entries whose keys read alike cannot be paired with those of the other side.
            by_label[label] = Node(limit="some keys look alike") if label in by_label else item
        labels = sorted(by_label)
        node.keys = [Label(label) for label in labels]
        node.items = [by_label[label] for label in labels]
        return node

    def _describe(self, key: object, owner: Node, depth: int) -> str:
        """A key by value, so that it is the same in every process."""
        node = self.read(key)
        if type(node.leaf) is float:
            # Keys are matched exactly, so digits that rounding can move are dropped.
            return repr(float(f"{node.leaf:.9g}"))
        if node.leaf is not None:
            return str(node.leaf)
        if depth == 0:
            return "..."
        if node.limit:
            owner.partial, owner.limit = True, node.limit
        parts = [node.shown] if node.shown else []
        for name, held in node.attributes:
            parts.append(f"{name}={self._describe(held, owner, depth - 1)}")
        for position, item in enumerate(node.items[:20]):
            prefix = "" if node.keys is None else f"{node.keys[position]!r}: "
            parts.append(prefix + self._describe(item, owner, depth - 1))
        name = "" if node.kind in (None, "tuple") else node.kind
        return bounded(f"{name}({', '.join(parts)})")


def _is_indexed(cls: type) -> bool:
    return hasattr(cls, "__getitem__") and hasattr(cls, "__len__")


def _failed(node: Node, action: str, error: Exception) -> Node:
    node.limit = f"{action} raised {type(error).__name__}"
    # The copy of the process is cut off from files and sockets, which is not the project's fault.
    if isinstance(error, OSError):
        node.partial = True
    else:
        node.raised = type(error).__name__
    return node


def _too_large(node: Node, kind: str) -> Node:
    node.partial, node.limit = True, f"a large {kind} was compared in part"
    return node
