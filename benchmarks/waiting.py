"""A gain of 5% in code that waits, as found now and by an earlier commit, in turns."""

from statistics import median

from benchmarks import referees
from benchmarks.cost import EARLIER
from benchmarks.workloads import TIMING_ALONE, Workload, as_of

TRIALS = 8
POOL = """\
import hashlib
from concurrent.futures import ThreadPoolExecutor
DATA, POOL = bytes(int(1_000_000 * {share})), ThreadPoolExecutor(2)

def work(case):
    return len(list(POOL.map(hashlib.blake2b, [DATA, DATA])))
"""
SERVER = """\
import socket, threading
SERVER = socket.create_server(("127.0.0.1", 0))
CLIENT = socket.create_connection(SERVER.getsockname())

def serve(connection):
    while connection.recv(1):
        connection.sendall(b"y")

threading.Thread(target=serve, args=SERVER.accept()[:1], daemon=True).start()

def work(case):
    for _ in range(round(100 * {share})):
        CLIENT.sendall(b"x")
        answer = CLIENT.recv(1)
    return answer
"""


def play(scratch, scale, record):
    for name, source in (("a thread pool", POOL), ("a loopback server", SERVER)):
        files = {"lib.py": source.format(share=1)}
        found = {
            Workload(scratch, "500 µs", 1, files | TIMING_ALONE): [],
            Workload(scratch, "500 µs", 1, files, as_of(scratch, EARLIER)): [],
        }
        for _ in range(max(1, round(TRIALS * scale))):
            for workload, entries in found.items():
                workload.put(source.format(share=0.95))
                entries.append(referees.ours(workload))
        now, before = (
            f"kept {sum(e['status'] == 'keep' for e in entries)} of {len(entries)} in a median of "
            f"{median(e['seconds'] for e in entries):.1f} s"
            for entries in found.values()
        )
        figure = f"{now}; {EARLIER} {before}"
        record(cost=f"5% less work in {name}", target="half the time", figure=figure)
