"""What a class tells about how to read its instances, found without running its code."""

import functools
import types
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_autoresearch.worker.answers import arrays

# Machinery rather than answers. Some of it shares state with other processes.
OPAQUE_PACKAGES = frozenset(
    {"_pytest", "pytest_autoresearch", "pytest_benchmark", "pytest_codspeed", "unittest"}
    | {"_asyncio", "_thread", "asyncio", "concurrent", "multiprocessing", "subprocess", "threading"}
    | {"_io", "_random", "_socket", "logging", "mmap", "sqlite3", "tempfile", "weakref"}
)
OPAQUE_TYPES = (
    types.AsyncGeneratorType,
    types.CodeType,
    types.CoroutineType,
    types.FrameType,
    types.TracebackType,
)
FUNCTION_TYPES = (
    types.BuiltinFunctionType,
    types.FunctionType,
    types.MethodDescriptorType,
    types.MethodType,
    types.MethodWrapperType,
    types.WrapperDescriptorType,
    functools.partial,
    type(functools.cache(len)),
)
METHOD_TYPES = (classmethod, staticmethod, functools.partialmethod, functools.singledispatchmethod)
# What compiled code is handed, such as a random generator's place in memory.
_ADDRESSES = ("cffi", "ctypes")
# Classes are known by name, so that no module has to be imported to recognise them.
SHOWN_BY_REPR = frozenset(
    {"builtins.ellipsis", "builtins.range", "builtins.slice", "decimal.Decimal"}
    | {"datetime.date", "datetime.datetime", "datetime.time", "datetime.timedelta"}
    | {"datetime.timezone", "fractions.Fraction", "uuid.UUID", "zoneinfo.ZoneInfo"}
    | {"numpy.dtype", "types.GenericAlias", "types.UnionType", "typing._GenericAlias"}
    | {"itertools.count", "pandas.NAType", "pandas.NaTType", "pandas.Period"}
    | {"pandas.Timedelta", "pandas.Timestamp"}
    | {"ipaddress.IPv4Address", "ipaddress.IPv4Network"}
    | {"ipaddress.IPv6Address", "ipaddress.IPv6Network"}
)
KNOWN_BASES = SHOWN_BY_REPR | frozenset(
    {"builtins.bytearray", "builtins.bytes", "builtins.memoryview", "builtins.str"}
    | {"builtins.complex", "builtins.float", "builtins.int"}
    | {"builtins.dict", "builtins.frozenset", "builtins.list", "builtins.set", "builtins.tuple"}
    | {"builtins.dict_items", "builtins.dict_keys", "builtins.dict_values"}
    | {"_io.BytesIO", "_io.StringIO", "array.array", "pathlib.PurePath", "re.Match", "re.Pattern"}
    | {"collections.OrderedDict", "collections.UserString", "collections.deque"}
    | {"itertools.cycle"}
)


@dataclass(frozen=True)
class Layout:
    base: type | None  # the standard class that holds the value
    base_name: str
    opaque: bool
    is_array: bool
    is_iterable: bool
    # Its `__dir__` names what its `__getattr__` gives, such as a network's weights.
    lists_more: bool
    slots: dict[str, types.MemberDescriptorType]
    private_slots: dict[str, types.MemberDescriptorType]
    properties: frozenset[str]
    constants: dict[str, object]
    # Which of `__str__` and `__repr__` someone wrote for it.
    text_methods: tuple[str, ...]


def package_of(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def name_of(cls: type) -> str:
    return f"{package_of(cls)}.{cls.__name__}"


def layout_of(cls: type) -> Layout:
    base = next((parent for parent in cls.__mro__ if name_of(parent) in KNOWN_BASES), None)
    base_name = name_of(base) if base else ""
    members: dict[str, object] = {}
    for parent in reversed(cls.__mro__[:-1]):
        # The attributes of a known base, such as `real` or `parent`, only repeat its value.
        if base is None or package_of(parent) not in ("builtins", package_of(base)):
            members.update(vars(parent))
    slots, private_slots, properties, constants = {}, {}, set(), {}
    for name, member in members.items():
        if type(member) is types.MemberDescriptorType and name.startswith("_"):
            if package_of(member.__objclass__) != "builtins":
                private_slots[name] = member
        elif type(member) is types.MemberDescriptorType:
            slots[name] = member
        elif name.startswith("_") or callable(member) or issubclass(type(member), METHOD_TYPES):
            continue
        elif not hasattr(type(member), "__get__"):
            constants[name] = member
        elif type(member).__name__ != "_tuplegetter" and name not in _ADDRESSES:
            properties.add(name)
    # A generated repr only lists the fields, and the private ones too.
    is_generated = hasattr(cls, "__dataclass_fields__") or hasattr(cls, "__attrs_attrs__")
    methods = ("__str__",) if is_generated or base else ("__str__", "__repr__")
    is_indexed = hasattr(cls, "__getitem__") and hasattr(cls, "__len__")
    return Layout(
        base=base,
        base_name=base_name,
        opaque=base is None and _is_opaque(cls),
        is_array=base is None and arrays.is_array(cls),
        is_iterable=base is None and (issubclass(cls, Iterable) or is_indexed),
        lists_more="__getattr__" in members and "__dir__" in members,
        slots=slots,
        private_slots=private_slots,
        properties=frozenset(properties),
        constants=constants,
        text_methods=tuple(name for name in methods if callable(members.get(name))),
    )


def _is_opaque(cls: type) -> bool:
    if issubclass(cls, BaseException):
        return False
    packages = {package_of(parent) for parent in cls.__mro__}
    return issubclass(cls, OPAQUE_TYPES) or not packages.isdisjoint(OPAQUE_PACKAGES)
