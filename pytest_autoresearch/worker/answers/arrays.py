"""Arrays, tensors, series and frames by value, without importing their libraries."""

import math
from typing import Any

from pytest_autoresearch.worker.answers.nodes import Node

# Reading the values of these packages' own classes changes nothing.
ARRAY_PACKAGES = frozenset({"numpy", "pandas", "polars", "torch"})
MOST_ELEMENTS = 100_000
MOST_COLUMNS = 200


def is_array(cls: type) -> bool:
    return hasattr(cls, "shape") and (_is_frame(cls) or _is_flat(cls))


def array_node(value: Any, most: int) -> Node:
    """An array of over `most` elements gives only its shape."""
    cls = type(value)
    shape = tuple(value.shape)
    stride = max(1, math.ceil(math.prod(shape) / MOST_ELEMENTS))
    attributes: list[tuple[str, object]] = [("shape", shape)]
    node = Node(kind=cls.__name__, attributes=attributes)
    if hasattr(cls, "iloc"):
        attributes.append(("index", value.index))
    if math.prod(shape) > most:
        node.partial = True
    elif _is_frame(cls):
        names = list(value.columns)
        attributes.append(("columns", names))
        columns = range(min(len(names), MOST_COLUMNS))
        if hasattr(cls, "iloc"):
            node.items = [value.iloc[::stride, column] for column in columns]
        else:
            node.items = [value[names[column]][::stride] for column in columns]
        node.step = "[:, {}]" if stride == 1 else f"[::{stride}, {{}}]"
        node.partial = stride > 1 or len(names) > MOST_COLUMNS
    else:
        attributes.append(("dtype", str(value.dtype)))
        node.items = _elements(value, stride)
        if not shape and type(node.items[0]) is cls:
            # A long double has no counterpart in Python, so it lists itself.
            node.items = [complex(value)]
        node.view = "" if len(shape) == 1 else ".flat"
        if stride > 1:
            node.view += f"[::{stride}]"
            node.partial = True
    if node.partial:
        node.limit = f"a large {cls.__name__} was compared in part"
    return node


def _is_frame(cls: type) -> bool:
    return hasattr(cls, "columns") and hasattr(cls, "dtypes")


def _is_flat(cls: type) -> bool:
    return hasattr(cls, "dtype") and (hasattr(cls, "tolist") or hasattr(cls, "to_list"))


def _elements(value: Any, stride: int) -> list[object]:
    if hasattr(value, "flat"):
        # Unlike reshaping, this copies only what is taken. A matrix stays two-dimensional.
        value = value.flat[::stride]
        if value.ndim > 1:
            return list(value.tolist()[0])
    elif len(value.shape) != 1:
        value = value.reshape(-1)[::stride]
    elif stride > 1:
        value = getattr(value, "iloc", value)[::stride]
    return list(value.tolist() if hasattr(value, "tolist") else value.to_list())
