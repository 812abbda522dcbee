"""The encoding of a text file that a person or an agent wrote."""

import codecs


def encoding_of(content: bytes) -> str:
    """UTF-16 if a byte-order mark says so, as from PowerShell. The mark decodes to U+FEFF."""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    return marks.get(content[:2], "utf-8")
