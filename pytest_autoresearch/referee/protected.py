"""The files that judge a candidate, which it may therefore not change."""

from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from pytest_autoresearch.git.repo import ABSENT, Change
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Rules
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.testfiles import (
    ASV_CONFIG_NAMES,
    LIKELY_TEST_FOLDERS,
    TEST_FOLDERS,
    is_conftest,
    is_test_module,
)
from pytest_autoresearch.referee.added_tests import (
    keeps_our_hooks,
    only_adds_tests,
    only_changes_set_up,
)
from pytest_autoresearch.text import some


class Protected:
    """Paths are the repository's; the test `modules` are relative to rootdir."""

    def __init__(
        self,
        rules: Rules,
        modules: Iterable[str],
        paths: Collection[str],
        read: Callable[[str], bytes],
        contents: Callable[[Change], tuple[bytes, bytes]] = lambda _: (b"", b""),
    ) -> None:
        self._contents = contents
        self._rules, self._root, self._read = rules, rules.root, read
        # pytest's configuration may lie among the tests, and the project then is the folder above.
        above, _, name = rules.root.rstrip("/").rpartition("/")
        is_among_tests = name in TEST_FOLDERS | LIKELY_TEST_FOLDERS
        self._project = f"{above}/".lstrip("/") if is_among_tests else rules.root
        self._modules = {rules.root + module for module in modules}
        self._chosen = GitIgnoreSpec.from_lines(
            [*rules.settings.protected, *rules.settings.holdout]
        )
        self._files = {rules.inifile, rules.pinned and rules.pinned.inifile, *rules.scripts}
        self._sources = [path for path in paths if path.endswith((".py", ".pyx", ".c"))]
        self._folders = (*self._test_folders(), *(f"{suite}/" for suite in rules.asv_suites))

    def covers(self, path: str) -> bool:
        if path.startswith(self._root):
            chosen = self._chosen.check_file(path.removeprefix(self._root)).include
            if chosen is not None:
                return chosen
        return (
            path in self._modules
            or path in self._files
            or is_conftest(path)
            or PurePosixPath(path).name in ASV_CONFIG_NAMES
            or path.startswith(self._folders)
        )

    def refuse_changes(self, changes: Iterable[Change]) -> None:
        others = [change for change in changes if not self._is_new_test(change)]
        set_up = [change.path for change in others if self.is_set_up(change)]
        rest = [change.path for change in others if change.path not in set_up]
        if touched := list(filter(self.covers, rest)):
            raise Refusal(
                Reason.REFEREE_CHANGED,
                f"{some(touched)} judges the experiment, so it cannot be part of it. Undo that "
                "change, or commit it by itself and record a baseline. Adding tests is allowed."
                + self._way_to_free(touched),
                files=touched,
            )
        if set_up and rest:
            raise Refusal(
                Reason.REFEREE_CHANGED,
                f"The tests' set-up in {some(set_up)} changed together with {some(rest)}, which "
                "it judges. Make them two experiments.",
                files=set_up,
            )

    def is_set_up(self, change: Change) -> bool:
        """A change to fixtures or a conftest that `autoresearch_test_suite` allows."""
        path = change.path
        if not self._rules.settings.test_suite or self._is_new_test(change):
            return False
        if self._chosen.match_file(path.removeprefix(self._root)):
            return False
        if is_conftest(path):
            return keeps_our_hooks(*self._contents(change))
        is_module = path in self._modules or is_test_module(path, self._rules.test_names)
        is_edit = change.old.mode == change.new.mode
        return is_module and is_edit and only_changes_set_up(*self._contents(change))

    def _way_to_free(self, touched: list[str]) -> str:
        if self._rules.settings.test_suite:
            return " So is changing a module's fixtures, or a conftest but for this plugin's hooks."
        for path in filter(is_conftest, touched):
            pattern = path.removeprefix(self._root)
            return (
                f" To let candidates change it, set `autoresearch_protected = "
                f"!{'' if '/' in pattern else '/'}{pattern}`. To speed up the tests themselves, "
                "start the session with `autoresearch init GOAL --test-suite`."
            )
        return ""

    def refuse_out_of_scope(self, changes: Iterable[Change]) -> None:
        patterns = self._rules.settings.editable
        editable = GitIgnoreSpec.from_lines(patterns or ["*"])

        def is_in_scope(change: Change) -> bool:
            path = change.path.removeprefix(self._project)
            is_allowed = editable.match_file(path) or self._is_new_test(change)
            return change.path.startswith(self._project) and is_allowed

        if outside := [change.path for change in changes if not is_in_scope(change)]:
            scope = ", ".join(patterns) or f"all under {self._project}"
            raise Refusal(
                Reason.OUT_OF_SCOPE,
                f"{some(outside)} changed, outside autoresearch_editable ({scope}). "
                "Undo or stash that, or commit it and record a baseline.",
                files=outside,
            )

    def _is_new_test(self, change: Change) -> bool:
        return (
            not is_conftest(change.path)
            and is_test_module(change.path, self._rules.test_names)
            and not self._chosen.match_file(change.path.removeprefix(self._root))
            and (change.old.mode == ABSENT or self._only_adds_tests(change))
        )

    def _only_adds_tests(self, change: Change) -> bool:
        return change.old.mode == change.new.mode and only_adds_tests(*self._contents(change))

    def _test_folders(self) -> Iterable[str]:
        # Also those that this gate did not visit, unless one is the very package being tested.
        for name in TEST_FOLDERS | LIKELY_TEST_FOLDERS:
            folder = f"{self._project}{name}/"
            if any(
                is_test_module(path, self._rules.test_names) for path in self._sources_in(folder)
            ):
                yield folder
        above = [self._folders_above(module) for module in self._modules]
        homes = {folders[0] for folders in above if folders}
        for folder in set().union(*above):
            name = PurePosixPath(folder).name.lower()
            is_likely = name in LIKELY_TEST_FOLDERS and folder in homes
            if name in TEST_FOLDERS or is_likely or self._holds_only_tests(folder):
                yield folder

    def _folders_above(self, path: str) -> list[str]:
        above = (f"{parent}/" for parent in PurePosixPath(path).parents[:-1])
        return [f for f in above if f.startswith(self._root) and f != self._root]

    def _sources_in(self, folder: str) -> Iterable[str]:
        return (path for path in self._sources if path.startswith(folder))

    def _holds_only_tests(self, folder: str) -> bool:
        return all(
            path in self._modules
            or is_test_module(path, self._rules.test_names)
            or is_conftest(path)
            or (path.endswith("/__init__.py") and not self._read(path).strip())
            for path in self._sources_in(folder)
        )
