"""Python imports this as a command starts whose files are to be known."""

import os
import sys

_LISTING = os.open(os.environ["AUTORESEARCH_OPENED"], os.O_WRONLY | os.O_APPEND)
_FACTS = os.fstat(_LISTING)


def _hear(event: str, args: "tuple[object, ...]") -> None:
    if event in ("open", "sqlite3.connect") and isinstance(args[0], (str, bytes, os.PathLike)):
        flags = args[2] if event == "open" and isinstance(args[2], int) else 0
        try:  # The program may have closed the listing, and given its number to another file.
            if not flags & os.O_APPEND and os.path.samestat(_FACTS, os.fstat(_LISTING)):
                mark = b"w" if flags & (os.O_WRONLY | os.O_RDWR) else b"r"
                os.write(_LISTING, mark + os.fsencode(os.path.abspath(args[0])) + b"\0")
        except OSError:
            return


sys.addaudithook(_hear)
_this = sys.modules.pop(__name__)
sys.path.remove(os.path.dirname(__file__))
try:
    __import__(__name__)  # The one that this file hides.
except ImportError:
    sys.modules[__name__] = _this
