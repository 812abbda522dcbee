"""Arrays, tensors, series and frames by value, without importing their libraries."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

# Reading these packages' arrays changes nothing, and needs their threads, which a fork lacks.
ON_DEVICES = frozenset({"cupy", "jax", "jaxlib", "torch"})
PACKAGES = ON_DEVICES | {"numpy", "pandas", "polars", "scipy"}
_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__", "__dlpack__")
_PLAIN = {"b": bool, "i": int, "u": int, "f": float, "c": complex, "U": str, "S": bytes}
_LABELS = ("name", "names", "index", "columns", "freqstr", "attrs", "requires_grad")


def is_array(cls: type) -> bool:
    has_list = hasattr(cls, "shape") and (hasattr(cls, "tolist") or hasattr(cls, "tocsr"))
    return has_list or any(hasattr(cls, name) for name in _PROTOCOLS)


def plain_scalar(value: Any) -> Any:
    """A NumPy number or text as Python's own. Anything else stays as it is."""
    is_scalar = issubclass(type(value), sys.modules["numpy"].generic)
    return _PLAIN[value.dtype.kind](value) if is_scalar and value.dtype.kind in _PLAIN else value


def converted(array: Any) -> object:
    """What a class of some other package gives through the protocol that it speaks."""
    if hasattr(type(array), "__array__"):
        return array.__array__()
    if not any(hasattr(type(array), name) for name in _PROTOCOLS):
        return array.tolist()
    numpy = importlib.import_module("numpy")
    return numpy.from_dlpack(array) if hasattr(array, "__dlpack__") else numpy.asarray(array)


def facts(array: Any) -> dict[str, object]:
    """All but the elements."""
    cls = type(array)
    found: dict[str, object] = {"shape": tuple(array.shape)}
    if not _is_frame(cls):
        found["dtype"] = str(dtype := array.dtype)
        if hasattr(type(dtype), "ordered"):
            found |= {"ordered": dtype.ordered, "categories": dtype.categories}
    labels = {name: getattr(array, name, None) for name in _LABELS if hasattr(cls, name)}
    return found | {name: label for name, label in labels.items() if not callable(label)}


def parts(array: Any) -> Sequence[object] | None:
    """The arrays that make up a frame, a sparse matrix or a random key."""
    cls = type(array)
    if _is_frame(cls):
        return [column.array for _, column in array.items()] if hasattr(cls, "iloc") else [*array]
    if hasattr(cls, "tocsr"):
        array = array.tocsr(copy=True)
        array.sum_duplicates()
        return [array.indptr, array.indices, array.data]
    if hasattr(cls, "to_sparse_coo") and "sparse" in str(array.layout):
        array = array.detach().to_sparse_coo().coalesce()
        return [array.indices(), array.values()]
    if cls.__name__ == "PRNGKeyArray":
        return [sys.modules["jax"].random.key_data(array)]
    return None


def elements(array: Any, most: int) -> Sequence[object]:
    """The first `most` in row order, with numbers packed."""
    cls = type(array)
    if hasattr(cls, "detach"):
        array = array.detach().reshape(-1)[:most].cpu()
    elif hasattr(cls, "reduced_view"):  # CuPy
        array = array.reshape(-1)[:most].get()
    elif hasattr(cls, "to_list") or hasattr(cls, "isna"):
        array = getattr(array, "iloc", array)[:most]
        if getattr(array.dtype, "tz", None):
            array = array.to_numpy(array.dtype.base)
        elif not (hasattr(array.dtype, "char") or cls.__name__ == "NumpyExtensionArray"):
            # NumPy would make floats of integers, where some are missing.
            return list(array.to_numpy(object) if hasattr(cls, "isna") else array.to_list())
    try:
        if cls.__name__ != "MaskedArray":
            array = sys.modules["numpy"].asarray(array)
        return _packed(array, most)
    except (KeyError, TypeError, RuntimeError):  # NumPy is absent, or lacks the type.
        return list(array.reshape(-1)[:most].tolist())


def _packed(array: Any, most: int) -> Sequence[object]:
    flat = array.reshape(-1)[:most] if array.flags.c_contiguous else array.flat[:most]
    kind, size = flat.dtype.kind, flat.dtype.itemsize
    if hasattr(flat, "mask") or kind not in "biufcmM" or not flat.size:
        return list(flat.tolist())
    if kind == "c":  # Real and imaginary parts in turns.
        flat = flat.astype("D").view("d")
    elif kind in "fmM":
        flat = flat.astype("q" if kind != "f" else "f" if size <= 4 else "d", copy=False)
    else:
        flat = flat.astype(flat.dtype.newbyteorder("="), copy=False)
    return memoryview(flat.tobytes()).cast(flat.dtype.char)


def _is_frame(cls: type) -> bool:
    return hasattr(cls, "columns") and hasattr(cls, "dtypes")
