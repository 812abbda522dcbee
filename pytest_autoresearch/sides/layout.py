"""Lay out base and candidate the same way, outside the project, and build them."""

import os
import re
import sys
import time
import zlib
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from msgspec import Struct, structs

from pytest_autoresearch.git import copies
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.git.submodules import submodules
from pytest_autoresearch.model import kinds
from pytest_autoresearch.model.job import TIMEOUT_WITHOUT_BASELINE, Inputs
from pytest_autoresearch.model.samples import BASE, CANDIDATE
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.sides import cache, compiled, inputs
from pytest_autoresearch.sides.commands import failure_of, run_in
from pytest_autoresearch.sides.gate_writes import GateWrites
from pytest_autoresearch.sides.inputs import UntrackedFiles
from pytest_autoresearch.sides.listing import Stamp, listing, stamp_of
from pytest_autoresearch.sides.stale_caches import drop_stale
from pytest_autoresearch.sides.tree import Project, Tree, python
from pytest_autoresearch.storage import from_json, read_state, to_json, write_atomically

# Of equal length, as path lengths move memory around.
_SLOTS = ("a", "b")
# What pytest's arguments and PYTHONPATH would read as syntax.
_SYNTAX = re.compile(r"[\[\]:;$%]")


class _Contents(Struct, frozen=True):
    name: str | None = None
    tree: str | None = None
    # The inputs that were placed, with their mtimes.
    extras: dict[str, int] = {}
    # The tree that was last built, and how.
    built: str | None = None
    recipe: list[str] = []
    built_at: int = 0
    submodules: list[str] = []


class _Slot:
    """One cached copy, with a note of what it holds."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.top = folder / name
        # The large inputs whose files the other copies have too.
        self.shared: list[str] = []
        self.was_laid_out = False
        self._note = folder / "state.json"
        stored = from_json(to_json(read_state(self._note) or {}), _Contents)
        self.contents = stored if stored.name == name else _Contents(name)

    def note(self, **facts: object) -> None:
        self.contents = structs.replace(self.contents, **facts)
        write_atomically(self._note, to_json(self.contents))


class Sides:
    """`paths` are the files of both commits."""

    def __init__(
        self, repo: Repo, children: Children, project: Project, given: Inputs, paths: list[str]
    ) -> None:
        self._repo, self._children, self._project = repo, children, project
        self._paths = [*paths, *given.left_out]
        self._build_command = project.rules.settings.build
        self.is_built = rebuilt = bool(self._build_command) or project.wheel_folder is not None
        self._users_binaries = compiled.binaries_in_place(given.untracked)
        self._packages: dict[str, list[str]] = {}
        note = cache.main_folder(project.scratch.parent) / "gate-writes.json"
        self._linked = inputs.linked_paths(repo.top, project.rules)
        self.gate_writes = GateWrites(repo, note, paths, rebuilt, self._linked)
        self._untracked, store = given.untracked, cache.store_beside(project.scratch.parent)
        found = listing(repo.top, given.untracked, rebuilt, self._linked)
        self._found, made = found.files, self.gate_writes.made
        users_own = replace(found, files={p: s for p, s in found.files.items() if p not in made})
        self._inputs = UntrackedFiles(repo.top, users_own, store, self._linked, given.session_files)
        self._recipe = [self._build_command, str(project.wheel_folder), sys.prefix, sys.version]
        name = _SYNTAX.sub("_", repo.top.name)
        self._slots = [_Slot(project.scratch.with_name(slot), name) for slot in _SLOTS]
        self._holding: dict[str, _Slot] = {}
        self._ready: dict[str, Tree] = {}
        self._commits: dict[str, str] = {}
        self._head = ""
        self._copier = ThreadPoolExecutor(1)
        self._copying: list[Future[None]] = []

    def close(self) -> None:
        self._copier.shutdown()

    def lay_out(self, commits: Mapping[str, str]) -> None:
        """Start copying the named commits or trees; the gate can run meanwhile."""
        self._commits |= commits
        # As in the user's checkout, where a candidate is a change that is not yet committed.
        self._head = self._head or commits.get(BASE) or commits[CANDIDATE]
        self._copying.append(self._copier.submit(self._check_out, dict(self._commits)))

    def side(self, name: str) -> Tree:
        """A side, with its inputs and its build."""
        self._await_copies()
        if name not in self._ready:
            slot = self._holding[name]
            linked = [os.path.realpath(self._repo.top / path) for path in self._linked]
            linked += (str(slot.top / path) for path in slot.shared)
            temporary = cache.temporary_folder(self._project.scratch) / slot.folder.name
            copies.remove(temporary)
            temporary.mkdir(0o711, parents=True, exist_ok=True)
            side = Tree(
                self._project,
                name,
                slot.top,
                linked,
                temporary,
                frozenset(self._found) - self.gate_writes.made,
                self._packages.get(name, []),
            )
            side.rootdir.mkdir(parents=True, exist_ok=True)
            if self.is_built and slot.contents.built != slot.contents.tree:
                has_a_build = slot.contents.built
                slot.note(built=None)
                if self._build_command:
                    self._build(side)
                elif not has_a_build:
                    self._build_wheel(side)
                slot.note(built=slot.contents.tree, recipe=self._recipe, built_at=time.time_ns())
            drop_stale(slot.top, [*self._paths, *slot.contents.extras])
            built_at = slot.contents.built_at if self.is_built else 0
            self._ready[name] = replace(side, built_at=built_at)
        return self._ready[name]

    def ready(self) -> list[Tree]:
        return list(self._ready.values())

    def give_packages(self, name: str, folders: list[str]) -> None:
        self._packages[name] = folders
        if name in self._ready:
            self._ready[name] = replace(self._ready[name], packages=folders)

    def checkout(self, changed: list[str]) -> Tree:
        """The user's working tree, rid of all that was made from other sources than it has now."""
        tree = Tree(self._project, CANDIDATE, self._repo.top)
        tree = replace(tree, packages=self._packages.get(CANDIDATE, []))
        if self._found:
            self._await_copies()  # The candidate may overwrite what the base is to be given.
        # What the build makes here is no more an input than what the tests do.
        self.gate_writes.before_gate([*self._untracked, *self.gate_writes.made])
        if self._build_command:
            read = compiled.read_by_the_build(self._repo, tree.top, "HEAD", changed)
            if any(
                kinds.suffix(p) in kinds.HEADER_SUFFIXES
                or kinds.suffix(p) not in kinds.COMPILED_SUFFIXES
                for p in read
            ):
                # Build tools compare the mtimes of sources, and miss a changed header or flag.
                for path in self._paths:
                    if (tree.top / path).is_file() and compiled.is_compiled_source(tree.top, path):
                        os.utime(tree.top / path)
            self._build(tree)
        drop_stale(tree.top, self._paths)
        return tree

    def linked_stamps(self) -> dict[str, Stamp | None]:
        """Of the inputs that are one file or folder to both sides."""
        self._await_copies()
        places = {path: self._repo.top / path for path in self._linked}
        places |= {path: slot.top / path for slot in self._slots for path in slot.shared}
        return {path: stamp_of(place) for path, place in places.items()}

    def _await_copies(self) -> None:
        for copying in self._copying:
            copying.result()

    def _build(self, tree: Tree) -> None:
        done = run_in(tree, self._children, self._build_command)
        if failure := failure_of(done, tree, "The build"):
            raise failure

    def _build_wheel(self, side: Tree) -> None:
        project, manifest = self._project, self._project.scratch / "binaries"
        places = (side.top / (project.wheel_folder or ""), manifest, *side.isolation().roots)
        command = [*python(), "-m", "pytest_autoresearch.sides.wheel_build", *map(str, places)]
        # The baseline, from which the usual limit follows, may have needed no build.
        timeout = project.rules.settings.timeout or TIMEOUT_WITHOUT_BASELINE
        done = run_in(side, self._children, command, {"PYTHONPATH": ""}, timeout=timeout)
        if failure := failure_of(done, side, "The build of the project's wheel"):
            failure.way_around = f" {compiled.SET_A_BUILD}"
            raise failure
        made = manifest.read_text(encoding="utf-8").splitlines()
        compiled.require_built(side.top, self._paths, self._users_binaries, made)

    def _keeps_its_build(self, slot: _Slot, tree: str) -> bool:
        """Build tools miss changed headers and flags, so only plain Python may have changed."""
        built = slot.contents.built if slot.contents.built_at else None
        if not (
            built and slot.contents.recipe == self._recipe and self._repo.resolve(built, "tree")
        ):
            return False
        changed = [change.path for change in self._repo.changes(built, tree)]
        return all(path.endswith(".py") for path in changed) and not compiled.read_by_the_build(
            self._repo, slot.top, tree, changed
        )

    def _check_out(self, commits: Mapping[str, str]) -> None:
        """Put each tree into a slot, by preference the one that has it already."""
        found = self._repo.run("rev-parse", *(f"{commit}^{{tree}}" for commit in commits.values()))
        trees = dict(zip(commits, found.split(), strict=True))
        known, updates = {slot.contents.tree for slot in self._slots}, []
        for name, tree in sorted(trees.items(), key=lambda item: item[1] not in known):
            if name in self._holding and self._holding[name].contents.tree == tree:
                continue
            self._ready.pop(name, None)
            self._holding.pop(name, None)
            free = [slot for slot in self._slots if slot not in self._holding.values()]
            slot = self._holding[name] = max(free, key=lambda slot: slot.contents.tree == tree)
            updates.append((slot, tree))
        with ThreadPoolExecutor(len(_SLOTS)) as pool:
            list(pool.map(lambda update: self._update(*update), updates))

    def _update(self, slot: _Slot, tree: str) -> None:
        contents, built = slot.contents, slot.contents.built or ""
        keep_build = self._keeps_its_build(slot, tree)
        if not contents.tree:
            copies.remove(slot.folder)
        inputs.take_back(slot.top, slot.folder, contents.extras, slot.was_laid_out)
        slot.shared = []
        slot.note(tree=None, extras={}, built=built if keep_build else None)
        inner = list(submodules(self._repo, tree)) if ".gitmodules" in self._paths else []
        present = [each.path for each in inner if each.repo]
        for path in set(contents.submodules).difference(present):
            copies.remove(slot.top / path)
        index, spared = slot.folder / "index", contents.built_at if keep_build else 0
        copies.check_out(self._repo, tree, slot.top, index, spared, contents.tree)
        copies.add_repository(self._repo, slot.top, index, self._head)
        for path, commit, repo in inner:
            if repo:
                index = slot.folder / f"index-{zlib.crc32(os.fsencode(path)):08x}"
                copies.check_out(repo, commit, slot.top / path, index, spared)
        placed = self._inputs.place(slot.top, slot.folder, slot.was_laid_out)
        slot.shared = placed.shared
        slot.note(extras=placed.mtimes, tree=tree, submodules=present)
        slot.was_laid_out = True
