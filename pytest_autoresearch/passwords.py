"""Masks for the passwords in arguments and settings.

Everything that is stored or shown has `***` in a password's place, and only the referee gets the
real text back. Like a logging filter, what has been learnt holds for the whole process.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any
from urllib.parse import unquote

MASK = "***"
_NAME = (
    r"(?:[\w.-]*(?:password|passwd|passphrase|secret|token|(?:api|access|secret|private)[_-]?key)"
    r"|(?:[\w.-]*[_.-])?(?:pass|pwd|pw|auth|credentials?))"
)
_IN_URL = re.compile(
    r"://(?:[^\s\0/:@]*:(?!\d+/)(?P<value>(?:(?!://)[^\s\0\"'])+)|(?P<token>[\w*-]{20,}|\*{3}\d*))@"
)
_VALUE = r"""(?P<value>(?<=")[^"\0]+|(?<=')[^'\0]+|[^\s\0"'&;:=-][^\s\0"'&;]*)"""
# In a list of words, NUL stands between them. Where two patterns overlap, the earlier one counts.
_PATTERNS = (
    _IN_URL,
    re.compile(rf"(?<![^\0])--?{_NAME}(?:=|\0(?!-))(?P<value>[^\0]+)", re.IGNORECASE),
    re.compile(rf"""(?<![\w.-])(?:--?{_NAME} +|{_NAME}["']? *(?:=|: ) *)["']?{_VALUE}""", re.I),
    re.compile(rf"\b(?:Bearer|Authorization: *(?:Basic|Token)) +{_VALUE}", re.IGNORECASE),
    re.compile(rf"""(?<![\w-])(?:-u|--user)[ =\0]["']?[^\s\0:]+:{_VALUE}"""),
)
_IS_MASK = re.compile(r"\*{3}\d*")
# Code that builds a URL, or a command that reads a variable.
_IS_PLACEHOLDER = re.compile(r"\$\w+|\$?\{.*\}|\$\(.*|%s|%\(\w+\)s|%\w+%|<\w+>")
# A shorter one, standing alone, could be any word or number.
_LEAST_ALONE = 6
# In a record, these hold sentences and output. All else may be an id or a path, and is read back.
_PROSE = frozenset({"message", "output", "notes", "evidence", "description", "name", "asi"})

# Each password with the words that mark it as one, such as `--token=abc`, and its masked form.
_masks: dict[str, str] = {}
_alone: set[str] = set()


def learn(value: object) -> None:
    """Find the passwords in arguments or settings."""
    for found, group in _finds(value):
        if not (_IS_MASK.fullmatch(found[group]) or found[0] in _masks):
            before = found.string[found.start() : found.start(group)]
            after = found.string[found.end(group) : found.end()]
            # Two that stand in like places must not be taken for each other.
            forms = (f"{before}{MASK}{n if n > 1 else ''}{after}" for n in count(1))
            _masks[found[0]] = next(form for form in forms if form not in _masks.values())
        _learn_alone(found[group])


def learn_run(args: list[str], settings: Mapping[str, object]) -> None:
    """From pytest's arguments, and from those of our settings that hold commands."""
    learn([args, *([settings.get(name)] for name in ("build", "checks", "command"))])


def learn_environment(environment: Mapping[str, str]) -> None:
    """Only so that output which echoes one is masked. They are never stored."""
    for name, value in environment.items():
        if re.fullmatch(_NAME, name, re.IGNORECASE) and not value.isalpha() and value[:1] != "/":
            _learn_alone(value)


def _learn_alone(password: str) -> None:
    if len(password) >= _LEAST_ALONE and not _IS_MASK.fullmatch(password):
        _alone.update((password, unquote(password)))


def behind(value: object) -> dict[str, str]:
    """The passwords whose masks are in it, as `adopt` takes them."""
    present = {found[0] for found, _ in _finds(value)}
    return {real: mask for real, mask in _masks.items() if mask in present}


def adopt(masks: Mapping[str, str]) -> None:
    """Take over what another process has learnt."""
    for real, masked in masks.items():
        if masked not in _masks.values():
            _masks.setdefault(real, masked)
    learn([real.split("\0") for real in masks])


def unknown(value: object) -> list[str]:
    """The masks in it for which the password is not known."""
    masked = (found[0] for found, group in _finds(value) if _IS_MASK.fullmatch(found[group]))
    return [each.replace("\0", " ") for each in masked if each not in _masks.values()]


def masked(value: Any) -> Any:
    """JSON-like data in a form that `unmasked` turns back."""
    return _each_text(value, _replacer(_masks)) if _masks else value


def unmasked(value: Any) -> Any:
    reverse = {mask: real for real, mask in _masks.items()}
    return _each_text(value, _replacer(reverse)) if _masks else value


def masked_text(text: str) -> str:
    """For good: also a password that stands alone, and that of any URL."""
    if _masks:
        text = _replacer({r.replace("\0", " "): m.replace("\0", " ") for r, m in _masks.items()})(
            text
        )
    if _alone:
        alone = "|".join(map(re.escape, sorted(_alone, key=len, reverse=True)))
        text = re.sub(rf"(?<![^\W_])(?:{alone})(?![^\W_])", MASK, text)
    return _IN_URL.sub(_masked_url, text)


def masked_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """A record of the log, or a result."""
    return dict(_with_masked_prose(masked(entry)))


def _with_masked_prose(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_masked_prose, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _each_text(each, masked_text) if key in _PROSE else _with_masked_prose(each)
        for key, each in value.items()
    }


def is_in(text: str) -> bool:
    """Whether it holds a password that was learnt."""
    return any(password in text for password in _alone)


def may_be_in(line: bytes) -> bool:
    """A quick test of a line of JSON, which spares most of a long log the rest."""
    words = (word.rpartition("\0")[2] for word in (*_masks, *_alone))
    spelt = (json.dumps(word, ensure_ascii=False)[1:-1].encode(errors="replace") for word in words)
    return (b"@" in line and b"://" in line) or any(word in line for word in spelt)


def _masked_url(found: re.Match[str]) -> str:
    group = found.lastgroup or 0
    if _IS_MASK.fullmatch(found[group]) or _IS_PLACEHOLDER.fullmatch(found[group]):
        return found[0]
    return f"{found.string[found.start() : found.start(group)]}{MASK}@"


def _finds(value: object) -> Iterator[tuple[re.Match[str], str]]:
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    _each_text(value, collect)
    for text in texts:
        taken: list[range] = []
        for pattern in _PATTERNS:
            for found in pattern.finditer(text):
                group = found.lastgroup or ""
                if not any(found.start() < t.stop and t.start < found.end() for t in taken):
                    taken.append(range(*found.span()))
                    if not _IS_PLACEHOLDER.fullmatch(found[group]):
                        yield found, group


def _replacer(table: Mapping[str, str]) -> Callable[[str], str]:
    # `token=1` is no part of `token=12`, nor `token=***` of `token=***2`.
    choices = (
        re.escape(old) + ("" if old.endswith("@") else r"(?![\w*])")
        for old in sorted(table, key=len, reverse=True)
    )
    pattern = re.compile("|".join(choices))
    return lambda text: pattern.sub(lambda found: table[found[0]], text)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {_each_text(key, change): _each_text(each, change) for key, each in value.items()}
    if not isinstance(value, list | tuple):
        return value
    if value and all(isinstance(each, str) and "\0" not in each for each in value):
        # As one text, since `--password` marks the word after it.
        return change("\0".join(value)).split("\0")
    return [_each_text(each, change) for each in value]
