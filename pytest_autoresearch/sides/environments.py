"""A copy's stand-in for a virtual environment in the project.

It has the same interpreter, packages and programs, and what is installed into it stays in the copy.
"""

import os
import shlex
import shutil
from pathlib import Path

_MOST_SCRIPT_BYTES = 2**20


def make_stand_in(original: Path, stand_in: Path) -> None:
    stand_in.mkdir(parents=True)
    if (original / "pyvenv.cfg").is_file():
        shutil.copyfile(original / "pyvenv.cfg", stand_in / "pyvenv.cfg")
    else:  # A conda environment is a whole installation of Python.
        home = original / "bin" if os.name == "posix" else original
        (stand_in / "pyvenv.cfg").write_bytes(b"home = " + os.fsencode(home) + b"\n")
    for packages in (*original.glob("lib*/*/site-packages"), *original.glob("Lib/site-packages")):
        (own := stand_in / packages.relative_to(original)).mkdir(parents=True, exist_ok=True)
        line = f"import site; site.addsitedir({str(packages)!a})\n"
        (own / "_autoresearch.pth").write_text(line)
    for program in (*original.glob("bin/*"), *original.glob("Scripts/*")):
        if program.is_file():
            (target := stand_in / program.relative_to(original)).parent.mkdir(exist_ok=True)
            _add_program(program, target, original, stand_in)


def _add_program(program: Path, target: Path, original: Path, stand_in: Path) -> None:
    is_interpreter = program.name.startswith(("python", "pypy"))
    with program.open("rb") as file:
        start = file.read(_MOST_SCRIPT_BYTES)
    if b"\0" not in start and len(start) < _MOST_SCRIPT_BYTES:
        # Entry points and `activate` name their environment by its path.
        for spelling in {original, original.resolve()}:
            start = start.replace(os.fsencode(spelling), os.fsencode(stand_in))
        target.write_bytes(start)
    elif os.name != "posix":
        shutil.copyfile(program, target)
    elif is_interpreter:
        # Python finds its environment by the path that it was started under.
        target.symlink_to(program.resolve())
        return
    else:
        target.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n'))
    shutil.copymode(program, target)
