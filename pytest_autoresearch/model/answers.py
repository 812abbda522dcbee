"""What a call answered, as a graph of typed values that holds nothing of the project's."""

import marshal
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

# None, a bool, int, float, str or bytes as it is; a Node; or SKIPPED.
Value = Any
# Stands where there is nothing to compare, and so matches anything.
SKIPPED = ...
RESULT = "result"


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A value with a type of its own. Nodes may be shared, and may form cycles."""

    kind: str = ""
    # What a date, an enum member or a subclass of `int` stands for.
    value: Value = None
    length: int | None = None
    # A mapping has keys and items, a set only keys. An array's items are a memoryview.
    keys: list[Value] | None = None
    items: Sequence[Value] = ()
    attributes: dict[str, Value] = field(default_factory=dict)
    # Those of them that a property gave.
    computed: tuple[str, ...] = ()
    # No part of this answer, but they may match an attribute of another: a class's constants.
    fallbacks: dict[str, Value] = field(default_factory=dict)
    # The state of an object that shows nothing else.
    private: dict[str, Value] = field(default_factory=dict)
    # Why some or all of it is missing here.
    unread: str = ""


@dataclass(frozen=True)
class Answer:
    """The first node's attributes are the result, and whatever else was read with it."""

    nodes: list[Node]

    @property
    def is_whole(self) -> bool:
        return not any(node.unread for node in self.nodes)

    def to_bytes(self) -> bytes:
        """A flat table, so that depth is no limit. A node is given as `(its row,)`."""
        rows = {node: (row,) for row, node in enumerate(self.nodes)}

        def listed(values: Any) -> Any:
            if type(values) is memoryview:
                return values.format, values.tobytes()
            return values and [rows[each] if type(each) is Node else each for each in values]

        def named(values: dict[str, Value]) -> dict[str, Value]:
            return values and dict(zip(values, listed(values.values()), strict=True))

        table = [
            (
                (node.kind, node.value, node.length, node.computed, node.unread),
                (listed(node.keys), listed(node.items or [])),
                (named(node.attributes), named(node.fallbacks), named(node.private)),
            )
            for node in self.nodes
        ]
        # Later versions of the format record which strings happen to be shared.
        return marshal.dumps(table, 2)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Answer":
        table = marshal.loads(data)
        nodes = [Node() for _ in table]

        def listed(values: Any) -> Any:
            if type(values) is tuple:
                return memoryview(values[1]).cast(values[0])
            return values and [nodes[each[0]] if type(each) is tuple else each for each in values]

        def named(values: dict[str, Value]) -> dict[str, Value]:
            return values and dict(zip(values, listed(values.values()), strict=True))

        for node, (facts, lists, mappings) in zip(nodes, table, strict=True):
            node.kind, node.value, node.length, node.computed, node.unread = facts
            node.keys, node.items = map(listed, lists)
            node.attributes, node.fallbacks, node.private = map(named, mappings)
        return cls(nodes)


@dataclass(frozen=True)
class Observation:
    """What one side showed in a benchmark's first calls."""

    # For each call, the file that holds its answer. Equal answers share a file.
    answers: list[str] = field(default_factory=list)
    # The call returned None, printed and wrote nothing, and changed no input.
    is_blank: bool = False
    # Its marker gives a key to compare the result by.
    has_key: bool = False
    # What it had changed of the interpreter's state.
    state: dict[str, str] = field(default_factory=dict)
    # The stores that served the second call, under keys from its input.
    memos: list[str] = field(default_factory=list)
    # It had other threads, or child processes.
    has_company: bool = False
    # By class and name, what reading that property of all objects in the answer took.
    property_seconds: dict[str, float] = field(default_factory=dict)
