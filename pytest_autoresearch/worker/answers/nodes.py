"""One value as a walk sees it, and the nodes of numbers and text."""

import math
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

LONGEST_LEAF = 200
LONGEST_SPLIT_INTO_LINES = 1_000_000
LONGEST_SPLIT_INTO_WORDS = 20_000
# Forked processes lay out memory alike, so two runs of the base can agree on an address.
ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# Times and ids hold digits, and temporary files a slash.
MAY_VARY = re.compile(r"[\d/]")
WORD = re.compile(r"""[^\s/\\,;=()\[\]{}<>"']+""")


@dataclass(slots=True)
class Node:
    """With neither a kind nor a leaf, a value that was not looked at."""

    kind: str | None = None
    leaf: str | float | None = None
    length: str | None = None
    attributes: Sequence[tuple[str, object]] = ()
    computed: frozenset[str] = frozenset()  # the attributes that a property gave
    items: Sequence[object] = ()
    keys: Sequence[object] | None = None  # for items that have no position
    step: str = "[{}]"  # how an item's position or key extends the path
    view: str = ""  # names items that the value does not hold directly, such as ".lines"
    shown: str | None = None  # the repr, where nothing else is public
    raised: str | None = None  # what the project's code raised when the value was asked for
    is_default: bool = False  # the class holds it, and not the object
    is_long_text: bool = False
    partial: bool = False
    limit: str | None = None


class Label(str):
    """A key that is already written as it appears in a path."""

    def __repr__(self) -> str:
        return str(self)


def checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def bounded(text: str) -> str:
    """Short enough to send and show, yet different wherever the whole text is."""
    if len(text) <= LONGEST_LEAF:
        return text
    return f"{text[:60]}... ({len(text)} long, {checksum(text.encode(errors='surrogatepass'))})"


def with_aliases(text: str, aliases: Mapping[str, str]) -> str:
    for original, stand_in in aliases.items():
        if original in text:
            text = text.replace(original, stand_in)
    if " at 0x" in text:
        return ADDRESS.sub(" at 0x", text)
    return text


def float_leaf(number: float) -> str | float:
    """JSON has no NaN or infinity, and as text NaN equals itself."""
    return number if math.isfinite(number) else repr(number)


def int_leaf(number: int) -> str:
    # Python refuses to write very long integers in decimal.
    return repr(number) if number.bit_length() < 600 else bounded(hex(number))


def text_node(text: str, prefix: str = "") -> Node:
    """The whole text, and its pieces, which remain when the whole differs from run to run."""
    is_long = len(text) > LONGEST_LEAF
    node = Node(leaf=prefix + repr(bounded(text)), is_long_text=is_long or "\n" in text)
    if "\n" in text and len(text) <= LONGEST_SPLIT_INTO_LINES:
        node.items, node.view = text.split("\n"), ".lines"
    elif len(text) > LONGEST_SPLIT_INTO_WORDS:
        node.partial = True
    elif is_long or MAY_VARY.search(text):
        words = WORD.findall(text)
        if words != [text]:
            node.items, node.view = words, ".words"
    if node.items:
        node.length = str(len(node.items))
    return node
