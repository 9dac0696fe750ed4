"""The first and last lines that a person reads: the rights of the run, and what came of it."""

import os
from pathlib import Path

from app_server.cli.exec.terminal import Terminal
from app_server.workspace.paths import ClientPaths
from protocol import editor, threads, turns
from protocol.client import Client
from protocol.errors import RpcError

MAX_FILES = 40


def heading(opened: threads.OpenedThread) -> str:
    names = {"readOnly": "read-only", "workspaceWrite": "workspace-write"}
    access = names.get(opened.sandbox.type, "no sandbox")
    return f"{opened.model} on {opened.model_provider}, {access}, in {opened.cwd}"


async def show_changes(
    client: Client, terminal: Terminal, opened: threads.OpenedThread, turn_id: str
) -> None:
    """By patches and by commands alike, as they were recorded for undo."""
    query = editor.TurnChangesParams(thread_id=opened.thread.id, turn_id=turn_id)
    try:
        changes = await client.request(query, editor.TurnChangesResponse)
    except RpcError as error:
        terminal.line(f"The changed files cannot be listed: {error}", "yellow", "warning: ")
        return
    rows = [(_kind_of(file), file.path, "") for file in changes.files]
    rows += [(_kind_of(x), x.path, " (perhaps not by the agent)") for x in changes.doubtful or ()]
    listed = {path for _, path, _ in rows}
    rows += [
        ("changed", x, " (not covered by undo)") for x in changes.skipped or () if x not in listed
    ]
    if not rows:
        return
    can_undo = changes.files and not (opened.thread.ephemeral or opened.treadle)
    advice = " (`treadle undo` takes them back)" if can_undo else ""
    terminal.line(f"Changed files{advice}:", "bold")
    paths = ClientPaths(Path(opened.cwd))
    for kind, path, remark in rows[:MAX_FILES]:
        terminal.line(paths.relative(Path(path)) + remark, prefix=f"  {kind:<8} ")
    if len(rows) > MAX_FILES:
        terminal.note(f"  … and {len(rows) - MAX_FILES:,} more")


async def show_worktree(client: Client, terminal: Terminal, thread: threads.Thread) -> None:
    """What the user can do with the worktree that the thread works in."""
    from protocol import worktrees

    query = worktrees.WorktreeChangesParams(thread_id=thread.id)
    pending = (await client.request(query, worktrees.WorktreeChangesResponse)).files
    if not pending and thread.ephemeral:
        return
    state = "The work is in" if pending else "There is nothing to apply from"
    terminal.line(f"{state} the worktree {thread.cwd}", "bold")
    actions = [("apply", "merges it into your checkout"), ("keep", "makes it a branch")]
    for action, effect in [*(actions if pending else []), ("discard", "removes it")]:
        terminal.line(f"treadle worktree {action:<7} {thread.id}  # {effect}", prefix="  ")


def _kind_of(file: editor.ChangedFile) -> str:
    match file:
        case editor.ChangedText(before=None):
            return "added"
        case editor.ChangedText(after=None):
            return "deleted"
        case editor.ChangedBinary() if not os.path.lexists(file.path):
            return "deleted"
    return "changed"


def closing_line(
    thread: threads.Thread,
    turn: turns.Turn,
    spent: turns.ThreadTokenUsageUpdatedNotification | None,
) -> str:
    facts = ["Stopped"] if turn.status == "interrupted" else []
    if spent:
        usage = spent.token_usage.total
        facts.append(
            f"{usage.input_tokens:,} tokens in ({usage.cached_input_tokens:,} cached), "
            f"{usage.output_tokens:,} out"
        )
        if cost := spent.treadle:
            facts.append(f"{'At least ' if cost.partial else ''}${cost.cost_usd:.4f}")
    return ". ".join([*facts, "Not stored" if thread.ephemeral else f"Thread {thread.id}"])
