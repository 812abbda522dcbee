"""A pytest plugin that has the merge queue's jobs judged in its own process, with the stand-ins."""

import threading

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.referee.bench import open_bench
from pytest_autoresearch.referee.judge import judge
from pytest_autoresearch.run import queueing


class OneAtATime:
    def __init__(self, repo, _jobs, shelf):
        self._top, self._shelf, self._lock = repo.top, f"-{shelf}0", threading.Lock()

    def judge(self, job):
        with self._lock, open_bench(Repo(self._top), "A referee", shelf=self._shelf) as bench:
            return judge(job, bench)

    def close(self):
        pass


queueing.LocalExecutor = OneAtATime
