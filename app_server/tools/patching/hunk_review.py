"""Hunk review in the editor: the changes that the user accepted, in place of those proposed.

A reply only chooses the text of files that the request named. It cannot add a path.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from app_server.workspace.diffs import unified_hunks
from app_server.workspace.editing import EditError
from app_server.workspace.files import Change, Content
from app_server.workspace.paths import ClientPaths
from app_server.workspace.presentation import text_of, with_text
from protocol.editor import Settlement


def revised(
    proposed: Sequence[Change], revision: Settlement, client_paths: ClientPaths
) -> list[Change]:
    texts = {file.path: file.text for file in revision.files}
    changes = []
    for change in proposed:
        if (path := client_paths.absolute(change.path)) in texts:
            change = replace(change, after=_chosen_content(change, texts[path]))
        if change.after != change.before:
            changes.append(change)
    # A move of which only one half was kept is an addition or a deletion.
    gone = {change.path for change in changes if change.after is None}
    return [
        change if change.moved_from in gone else replace(change, moved_from=None)
        for change in changes
    ]


def _chosen_content(change: Change, text: str | None) -> Content | None:
    if text is None:
        return None
    for side in (change.after, change.before):
        if side and text_of(side) == text:
            return side
    return with_text(change.after or change.before, text)


def describe_revision(
    proposed: Sequence[Change],
    accepted: Sequence[Change],
    unwritten: Mapping[Path, EditError],
    client_paths: ClientPaths,
) -> str:
    outcomes = {change.path: change.after for change in accepted}
    opening = "The user revised the patch before accepting it. Keep to their version.\n"
    lines = [opening] if accepted != proposed else []
    for change in proposed:
        name = client_paths.relative(change.path)
        if error := unwritten.get(change.path):
            sides = (change.before, outcomes[change.path])
            diff = unified_hunks(*(side.data if side else b"" for side in sides))
            cause = f"{client_paths.relative(error.path)} {error}"
            lines.append(f"{name} was NOT written, since {cause}. The user had accepted:\n{diff}")
        elif change.path not in outcomes:
            lines.append(f"{name}: they dropped your change.\n")
        elif (outcome := outcomes[change.path]) is None and change.after:
            lines.append(f"{name}: they deleted the file.\n")
        elif outcome and outcome != change.after:
            diff = unified_hunks(change.after.data if change.after else b"", outcome.data)
            lines.append(f"{name}, from what you proposed to what was written:\n{diff}")
    return "".join(lines)
