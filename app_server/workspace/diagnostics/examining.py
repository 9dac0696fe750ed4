"""Finding the errors that a patch introduced: in its own files, then in those that use them."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread

from app_server.workspace.diagnostics.introduced import Problem, Revision, introduced
from app_server.workspace.diagnostics.positions import lines_of, whole_word
from app_server.workspace.diagnostics.sources import Sources

if TYPE_CHECKING:
    from app_server.workspace.diagnostics.connection import Connection

MOST_DEPENDENTS = 20
MOST_SEARCHED = 2000  # Each patch pays for this search.
_FOLDER_MODULES = ("__init__", "index", "mod", "lib")  # Other files know these by their folder.

Findings = dict[Path, list[Problem]]
Texts = dict[Path, str]


async def examine(
    revisions: Sequence[Revision],
    findings: Findings,
    deadline: float,
    connection: "Connection",
    sources: Sources,
) -> None:
    """Most patches leave no error, so the old texts are examined only when it matters."""
    touched = {each.path for each in revisions}
    typed = {path: text for path, text in sources.unsaved().items() if path not in touched}
    after = {path: text for path, _, text in revisions if text is not None}
    before = {path: text for path, text, _ in revisions if text is not None}
    found = await connection.errors(typed | after, after)
    new = {path: errors for path, errors in found.items() if errors}
    findings |= {path: errors for path, errors in new.items() if path not in before}
    if revised := [path for path in new if path in before]:
        old = await connection.errors(before, revised)
        for path in revised:
            findings[path] = introduced(before[path], old[path], after[path], new[path])
    if before:
        with anyio.CancelScope(deadline=deadline):
            findings |= await _in_dependents(before, after, connection, sources)


async def _in_dependents(
    before: Texts, after: Texts, connection: "Connection", sources: Sources
) -> Findings:
    # A linter judges each file alone, so no other is worth showing it.
    guesses = connection.offers("definitionProvider")
    users = await to_thread.run_sync(
        _users, before, after, set(connection.faulted), guesses, sources
    )
    if not users:
        return {}
    found = await connection.errors(after | users, users)
    if not (broken := {path: users[path] for path in users if found[path]}):
        return {}
    connection.close(broken)  # Some servers say nothing new of a file whose text is the same.
    old = await connection.errors(before | broken, broken)
    # Showing a server the old text of a file that is gone does not bring the file back.
    gone = _naming(path for path in before if path not in after)
    findings = {}
    for path, text in broken.items():
        naming_gone = {at for at, line in enumerate(lines_of(text)) if gone.search(line)}
        earlier = [problem for problem in old[path] if problem.line not in naming_gone]
        findings[path] = introduced(text, earlier, text, found[path])
    return findings


def _users(
    before: Texts, after: Texts, faulted: set[Path], guesses: bool, sources: Sources
) -> Texts:
    """The files in which the server has seen errors, then the nearest that name a changed one."""
    changed = list(before)
    named = [path for path in sorted(faulted) if sources.is_own(path)]
    others = list(islice(sources.paths(near=changed[0]), MOST_SEARCHED)) if guesses else []
    # The files of a Go package use each other with no import.
    named += [x for x in others if x.suffix == ".go" and any(x.parent == y.parent for y in changed)]
    users: Texts = {}

    def add(pattern: re.Pattern[str], paths: list[Path]) -> None:
        left = [x for x in paths if x not in users and x not in after]
        users.update(islice(sources.matching(pattern, left), MOST_DEPENDENTS - len(users)))

    add(re.compile(""), named)
    add(_naming(changed), others)
    if passing_on := [path for path in users if path.stem in _FOLDER_MODULES]:
        add(_naming(passing_on), others)
    return users


def _naming(paths: Iterable[Path]) -> re.Pattern[str]:
    """Matches the words by which other files would import these."""
    names = set()
    for path in paths:
        names.add(path.name.removesuffix(path.suffix).removesuffix(".d"))
        if path.stem in _FOLDER_MODULES or path.suffix == ".go":
            names.add(path.parent.name)
    return re.compile("|".join(whole_word(name).pattern for name in names if name) or "(?!)")
