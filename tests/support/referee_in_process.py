"""A pytest plugin that has the merge queue's jobs judged in its own process, with the stand-ins."""

import threading

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.referee.judge import judge
from pytest_autoresearch.referee.resources import open_resources
from pytest_autoresearch.run import queueing


class OneAtATime:
    def __init__(self, repo, _jobs, cache_name):
        self._top, self._cache_name, self._lock = repo.top, f"-{cache_name}0", threading.Lock()

    def judge(self, job, progress=lambda _: None):
        with (
            self._lock,
            open_resources(Repo(self._top), "A referee", progress, self._cache_name) as resources,
        ):
            return judge(job, resources)

    def close(self):
        pass


queueing.LocalExecutor = OneAtATime
