"""Live values as Python source, so that either side makes them with its own code."""

import ast
import builtins
import functools
import io
import math
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from pytest_autoresearch import passwords
from pytest_autoresearch.variation.public_names import PublicNames
from pytest_autoresearch.worker.answers.classes import layout_of, package_of

# A call is recorded whole up to this many characters. Of a longer one, each value's start is.
_MOST_CHARACTERS = 20_000
_MOST_IF_WHOLE = 2_000_000
_HEAD_ITEMS, _HEAD_CHARACTERS = 30, 1_000
_DEEPEST = 12
_SECRET_WORD = re.compile(r"""(?=[^\s"'=]*\d)[^\s"'=]{8,}""")
_BRACKETS: dict[type, str] = {
    list: "[{}]",
    tuple: "({})",
    set: "{{{}}}",
    frozenset: "frozenset({{{}}})",
}


class Unspellable(Exception):
    pass


class _TooLong(Unspellable):
    pass


class Secrets:
    """The passwords in arguments and environment, and these files' words that may be one."""

    def __init__(self, files: Iterable[str]) -> None:
        passwords.learn_environment(os.environ)
        passwords.learn([sys.argv, [value for value in os.environ.values() if "://" in value]])
        texts = (Path(file).read_text(errors="replace") for file in files)
        self._words = {word for text in texts for word in _SECRET_WORD.findall(text)}

    def checked(self, text: str) -> str:
        if any(word in text for word in self._words) or passwords.is_in(text):
            raise Unspellable
        return text


class Speller:
    """For the arguments of one call. `made` gives the expression of an object of the project."""

    def __init__(
        self,
        names: PublicNames,
        made: Callable[[object], str],
        text: Callable[[str], str],
        whole: bool,
    ) -> None:
        self._names, self._made, self._text, self._is_whole = names, made, text, whole
        self.modules: set[str] = set()
        self._left, self._cuts = _MOST_IF_WHOLE if whole else _MOST_CHARACTERS, False

    def spell_all(self, values: Iterable[object]) -> list[str]:
        values = list(values)
        try:
            return [self._spell(each, 0) for each in values]
        except _TooLong:
            if self._is_whole:
                raise
            self._left, self._cuts = _MOST_CHARACTERS, True
            return [self._spell(each, 0) for each in values]

    def _spell(self, value: Any, depth: int) -> str:
        kind = type(value)
        self._spend(4)
        if depth > _DEEPEST:
            raise Unspellable
        if kind in (str, bytes):
            value = value[:_HEAD_CHARACTERS] if self._cuts else value
            self._spend(len(value))
            text = self._text(value if kind is str else value.decode("latin-1"))
            return repr(text if kind is str else value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or value is ... or kind in (bool, int, float, complex):
            return repr(value)
        if kind is dict:
            pairs = ((self._spell(k, depth + 1), v) for k, v in self._head(value.items(), depth))
            return "{" + ", ".join(f"{k}: {self._spell(v, depth + 1)}" for k, v in pairs) + "}"
        if kind in _BRACKETS:
            items = [self._spell(each, depth + 1) for each in self._head(value, depth)]
            if kind in (set, frozenset):
                items.sort()
            inside = ", ".join(items) + "," * (kind is tuple and len(items) == 1)
            return _BRACKETS[kind].format(inside) if items else repr(kind())
        return self._spell_object(value, depth)

    def _spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise _TooLong

    def _head(self, items: Iterable[Any], depth: int) -> Iterable[Any]:
        return islice(items, max(_HEAD_ITEMS >> depth, 5)) if self._cuts else items

    def _spell_object(self, value: Any, depth: int) -> str:
        kind = type(value)
        if name := self._names.name_of(value):
            self.modules.add(name.module)
            return name.dotted
        if self._names.is_own(kind):
            return self._made(value)
        if callable(value) and (spelt := self._imported(value) or _lambda_source(value)):
            return spelt
        if kind in (io.StringIO, io.BytesIO):
            return self._call(kind, [value.getvalue()], depth)
        if package_of(kind) == "datetime" and "<" not in repr(value):
            self.modules.add("datetime")
            return repr(value)
        if kind.__name__ == "ndarray" and value.dtype.kind in "biuf" and value.ndim and value.size:
            head = value[(slice(_HEAD_ITEMS),) * value.ndim] if self._cuts else value
            self._spend(head.size)
            self.modules.add("numpy")
            return f"numpy.array({self._spell(head.tolist(), depth)}, numpy.{value.dtype.name})"
        if package_of(kind) in sys.stdlib_module_names and not layout_of(kind).opaque:
            match _reduced(value):
                # The third is how far an iterator has got.
                case (maker, args) | (maker, args, None | 0) if self._imported(maker):
                    return self._call(maker, args, depth)
                case (maker, args, None, None, pairs) if maker is kind and self._imported(maker):
                    return self._call(maker, [*args, dict(pairs)], depth)
        return self._pickled(value)

    def _call(self, maker: object, args: Iterable[object], depth: int) -> str:
        spelt = ", ".join(self._spell(each, depth + 1) for each in args)
        return f"{self._imported(maker)}({spelt})"

    def _imported(self, value: object) -> str | None:
        """The name of a function or class of the standard library."""
        module = getattr(getattr(value, "__objclass__", value), "__module__", None) or ""
        name = getattr(value, "__qualname__", "")
        if module.partition(".")[0] not in sys.stdlib_module_names:
            return None
        for home in (module.lstrip("_"), module):
            found: object = sys.modules.get(home)
            for part in name.split("."):
                found = getattr(found, part, None)
            if found is value:
                self.modules |= {home} - {"builtins"}
                return f"{home}.{name}".removeprefix("builtins.")
        return None

    def _pickled(self, value: object) -> str:
        _Pickler(data := io.BytesIO(), self._names, self._text).dump(value)
        self._spend(3 * data.tell())
        self.modules.add("pickle")
        return f"pickle.loads({data.getvalue()!r})"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """An object of the project is refused, as one side's state need not suit the other's class."""

    def __init__(self, file: io.BytesIO, names: PublicNames, text: Callable[[str], str]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._file, self._names, self._text = file, names, text

    def persistent_id(self, value: object) -> None:
        if type(value) in (str, bytes):
            self._text(str(value))
        if self._file.tell() > _MOST_CHARACTERS:
            raise Unspellable

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, type | FunctionType):
            if self._names.is_own(value) and not self._names.name_of(value):
                raise Unspellable
        elif any(map(self._names.is_own, kind.__mro__)) or package_of(kind) == "unittest":
            raise Unspellable
        return super().reducer_override(value)


def _reduced(value: object) -> Any:
    try:
        return value.__reduce__()
    except TypeError:
        return None


def _lambda_source(value: object) -> str | None:
    """Of one that needs nothing from around it."""
    if type(value) is not FunctionType or value.__name__ != "<lambda>":
        return None
    code = value.__code__
    if code.co_freevars or value.__defaults__ or value.__globals__.keys() & set(code.co_names):
        return None
    for source in _lambdas(code.co_filename).get(code.co_firstlineno, ()):
        if _gist(eval(source, vars(builtins)).__code__) == _gist(code):
            return source
    return None


def _gist(code: CodeType) -> object:
    return code.co_code, code.co_consts, code.co_names, code.co_varnames


@functools.cache
def _lambdas(file: str) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for node in ast.walk(ast.parse(Path(file).read_bytes())) if Path(file).is_file() else ():
        if isinstance(node, ast.Lambda) and not (node.args.defaults or node.args.kw_defaults):
            found.setdefault(node.lineno, []).append(ast.unparse(node))
    return found
