"""Dry runs and profiles where an agent's sandbox puts them."""

import os
import subprocess
import sys

import pytest
from projects import FASTER

# Landlock lets any process give up its right to write, except below the folders that it names.
SANDBOX = """
import ctypes, os, socket, struct, sys
call, WRITING = ctypes.CDLL(None).syscall, 0x1FF2
rules = call(444, struct.pack("Q", WRITING), 8, 0)
if rules < 0:
    sys.exit(77)
for folder in sys.argv[1].split(os.pathsep):
    call(445, rules, 1, struct.pack("=Qi", WRITING, os.open(folder, os.O_PATH)), 0)
ctypes.CDLL(None).prctl(38, 1, 0, 0, 0)
call(446, rules, 0)
os.execv(sys.executable, [sys.executable, *sys.argv[2:]])
"""
NO_SENDING = """
import socket
def refuse(*_): raise PermissionError
socket.socket.send = socket.socket.sendall = socket.socket.sendto = refuse
"""


@pytest.mark.parametrize(
    ("command", "told"),
    [
        (("pytest", "--autoresearch", "--autoresearch-dry-run"), "keep (improved)"),
        (("pytest_autoresearch", "profile"), "lib.py:3 work"),
    ],
)
def test_it_needs_neither_git_nor_the_cache_nor_sendto(session, tmp_path, command, told):
    (temporary := tmp_path / "temporary").mkdir()
    (temporary / "sitecustomize.py").write_text(NO_SENDING)
    session.write({"lib.py": FASTER})
    env = os.environ | {"TMPDIR": str(temporary), "PYTHONPATH": str(temporary)}
    writable = os.pathsep.join([str(temporary), "/dev"])
    sandboxed = [sys.executable, "-c", SANDBOX, writable, "-m", *command]
    done = subprocess.run(sandboxed, cwd=session.root, env=env, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("this kernel has no Landlock")
    assert (done.returncode, told in done.stdout) == (0, True), done.stdout + done.stderr
