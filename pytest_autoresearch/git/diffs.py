"""Many diffs from one git process, since a report needs one for each of thousands of runs."""

import re
from collections.abc import Sequence

from pytest_autoresearch.git.repo import Repo

# Every line of a diff has a prefix, so a bare commit id can only be the start of the next diff.
_HEADING = re.compile(rb"^[0-9a-f]{40,64}\n", re.MULTILINE)


def diffs(repo: Repo, pairs: Sequence[tuple[str, str]]) -> list[str | None]:
    """The diff of each (old, new) pair of commits; None where this clone lacks one of them."""
    names = "".join(f"{name}^{{commit}}\n" for pair in pairs for name in pair)
    found = repo.run("cat-file", "--batch-check=%(objectname)", stdin=names.encode()).splitlines()
    requests = {
        index: f"{new} {old}\n"
        for index, (old, new) in enumerate(zip(found[::2], found[1::2], strict=True))
        if old.isalnum() and new.isalnum()
    }
    output = repo.raw(
        *("-c", "core.quotePath=false", "diff-tree", "--stdin", "--always", "-p", "-M"),
        stdin="".join(requests.values()).encode(),
    )
    patches = dict(zip(requests, _HEADING.split(output)[1:], strict=True))
    return [
        patches[index].decode(errors="replace") if index in patches else None
        for index in range(len(pairs))
    ]
