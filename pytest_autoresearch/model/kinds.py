"""What kind of file a path is, by its name and place, and how its text is encoded."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

FOLDER = ".auto"
# A session's files in that folder, and their names in the older flat layout.
FLAT_NAMES = {
    "log.jsonl": "autoresearch.jsonl",
    "prompt.md": "autoresearch.md",
    "ideas.md": "autoresearch.ideas.md",
    "measure.sh": "autoresearch.sh",
    "checks.sh": "autoresearch.checks.sh",
    "config.json": "autoresearch.config.json",
}
PYTEST_CONFIG_NAMES = (
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)
HEADER_SUFFIXES = frozenset({".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".pxd", ".pxi"})
COMPILED_SUFFIXES = HEADER_SUFFIXES | {
    *(".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs", ".go", ".zig"),
    *(".f", ".f90", ".f95", ".m", ".mm", ".s", ".asm"),
}
SOURCE_SUFFIXES = COMPILED_SUFFIXES | {".py", ".pyi"}
BINARY_SUFFIXES = (".so", ".pyd", ".dylib", ".dll")

_LITTER = re.compile(
    r"(^|/)(__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.benchmarks|\.codspeed"
    r"|\.tox|\.nox|\.coverage(\.[^/]+)?|\.ipynb_checkpoints|\.#[^/]+)(/|$)|\.py[co]$"
)
_SECRET_CODE = re.compile(r"(^|/)_?(secrets?|credentials?)\.\w+$", re.IGNORECASE)
_SECRET_FILE = re.compile(
    r"""(^|/)\.(ssh|aws|azure|gnupg|kube|docker)/
    | (^|/)\.?(secrets?|credentials?)/
    | (^|/)(\.env([._-][^/]*)?|\.envrc|[._]netrc|\.pgpass|\.pypirc|\.npmrc|\.htpasswd|\.my\.cnf)$
    | (^|/)(id_(rsa|dsa|ecdsa|ed25519)[^/]*|kubeconfig|service[_-]?account[^/]*\.json)$
    | (^|[/._-])(secrets?|credentials?|passwords?|token|api[_-]?keys?)(\.[^/]*)?$
    | \.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfstate|tfvars)(\.\w+)?$""",
    re.IGNORECASE | re.VERBOSE,
)
_TEMPLATE = re.compile(r"[._-](example|sample|template|dist)(\.\w+)?$", re.IGNORECASE)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")
_MOST_KEY_BYTES = 2**15


def suffix(path: str) -> str:
    stem, dot, ending = path.rpartition("/")[2].rpartition(".")  # A path object is too slow.
    return f"{dot}{ending}".lower() if stem and ending else ""


def has_a_binary(module: Path) -> bool:
    """One of its name beside it, as Cython and mypyc make, and Python prefers."""
    return any(any(module.parent.glob(f"{module.stem}.*{end}")) for end in ("so", "pyd"))


def is_session_path(path: str) -> bool:
    """Whether a repository path belongs to a session, this project's or a sibling's."""
    return f"/{FOLDER}/" in f"/{path}/" or path.rpartition("/")[2] in FLAT_NAMES.values()


def is_litter(path: str) -> bool:
    """A cache that tools leave behind, which is nobody's work even where it is not ignored."""
    return bool(_LITTER.search(path))


def is_named_like_a_secret(path: str) -> bool:
    if suffix(path) in SOURCE_SUFFIXES:
        return bool(_SECRET_CODE.search(path))
    return bool(_SECRET_FILE.search(path)) and not _TEMPLATE.search(path)


def looks_like_a_secret(top: Path, path: str) -> bool:
    """By its name, or because it is a small file that holds a private key."""
    if (is_named := is_named_like_a_secret(path)) or suffix(path) in SOURCE_SUFFIXES:
        return is_named
    with suppress(OSError):
        if (file := top / path).is_file() and file.stat().st_size <= _MOST_KEY_BYTES:
            return bool(_PRIVATE_KEY.search(file.read_bytes()))
    return False


def is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def encoding_of(content: bytes) -> str:
    """UTF-16 if a byte-order mark says so, as from PowerShell. The mark decodes to U+FEFF."""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    return marks.get(content[:2], "utf-8")


def as_utf8(content: bytes) -> bytes:
    """Text in which ASCII is ASCII. Other bytes stay as they are, and so does the mark."""
    encoding = encoding_of(content)
    return content if encoding == "utf-8" else content.decode(encoding, "replace").encode()


def as_text(content: bytes) -> str:
    # PowerShell's `>>` adds UTF-16 to a file of any encoding.
    return as_utf8(content).replace(b"\0", b"").decode("utf-8-sig", "replace")
