"""Write the flags, settings and commands into reference.md: `python docs/generate_reference.py`."""

import argparse
import re
from pathlib import Path

from pytest_autoresearch.cli.main import make_parser
from pytest_autoresearch.model.options import FLAGS, OPTIONS

PAGE = Path(__file__).with_name("reference.md")


def table(heading, rows):
    lines = (f"| {name} | {text} |" for name, text in rows)
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *lines])


def usage(action):
    value = action.metavar or "/".join(action.choices or ())
    return " ".join(filter(None, [*action.option_strings[:1], value]))


def commands():
    (parsers,) = (a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, parser in sorted(parsers.choices.items()):
        actions = [each for each in parser._actions if each.dest not in ("help", "folder")]
        words = [name, *(usage(each) for each in actions if not each.option_strings)]
        options = (f"<br>`{usage(each)}` {each.help}" for each in actions if each.option_strings)
        yield f"`{' '.join(words)}`", parser.description + "".join(options)


def generated(page):
    flags = (
        (f"`{f'--autoresearch-{name} {value}'.strip()}`", text)
        for name, (value, text) in FLAGS.items()
    )
    parts = {
        "flags": table("Flag", flags),
        "settings": table("Setting", ((f"`{name}`", text) for name, text in OPTIONS.items())),
        "commands": table("Command", commands()),
    }
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n{parts[found[1]]}\n<!-- end -->",
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(generated(PAGE.read_text("utf-8")), "utf-8")
