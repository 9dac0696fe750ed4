"""Runs the configured set-up command at the start of a worktree's first turn.

There it is a command like any other: the user sees its output, is asked about its hosts, and can
stop it. What it writes is not the thread's work, so it is neither applied nor a reason to stay.
"""

import os
import time
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread

from app_server.agent.prompts import prompt
from app_server.agent.tool_context import policy_of, tool_context
from app_server.agent.turn import AgentTurn
from app_server.config.permissions import policy_for_mode
from app_server.config.worktrees import Place
from app_server.errors import ToolError
from app_server.gate.policy import Policy
from app_server.ids import new_id
from app_server.model.items import Text
from app_server.tools.commands.arguments import CommandArguments
from app_server.tools.commands.run import run_command
from app_server.workspace.files import MAX_FILE_BYTES, read_content
from app_server.worktrees.holdings import Holdings, read_holdings
from app_server.worktrees.worktree import Worktree
from protocol.policy import DangerFullAccess, ReadOnly

_LIMITS = {"timeout_ms": 30 * 60_000, "max_output_tokens": 1_000}


async def set_up(turn: AgentTurn, place: Place, script: str) -> None:
    """One that is stopped runs again in the next turn. One that fails is left to the model."""
    thread = turn.scope.thread
    worktree = Worktree(place, thread.server.keepers)
    async with worktree.locked():
        if worktree.ledger().is_set_up:
            return
        before = await to_thread.run_sync(read_holdings, worktree)
    await turn.conversation.take_in_inbox()  # So that the user's message is shown first.
    has_ended = False
    try:
        failure = await _run(turn, place, script)
        has_ended = True
    finally:
        with anyio.CancelScope(shield=True):
            async with worktree.locked():
                await to_thread.run_sync(_note_what_it_made, worktree, before, has_ended)
    if failure:
        thread.warn(f"The worktree's set-up command did not succeed: {script}")
        told = prompt("setup_failed", script=script, result=failure)
        turn.conversation.tell(thread.secrets.masks.apply(told))


async def _run(turn: AgentTurn, place: Place, script: str) -> str | None:
    """What went wrong, if anything."""
    context = tool_context(turn)
    context = context._replace(gate=context.gate._replace(policy=partial(_policy, turn, place)))
    arguments = CommandArguments.model_validate(
        {"command": script, "workdir": place.root} | _LIMITS
    )
    try:
        result = await run_command(context, new_id(), arguments)
    except ToolError as error:
        return str(error)
    return "".join(x.text for x in result.parts if isinstance(x, Text)) if result.failed else None


def _policy(turn: AgentTurn, place: Place) -> Policy:
    """It may write the whole worktree, in the sandbox, whether the thread may do less or more."""
    policy = policy_of(turn)
    sandbox = policy.settings.sandbox
    if isinstance(sandbox, ReadOnly | DangerFullAccess):
        sandbox = policy_for_mode(policy.config, "workspace-write")
    settings = policy.settings.model_copy(update={"sandbox": sandbox, "cwd": Path(place.root)})
    return policy._replace(settings=settings)


def _note_what_it_made(worktree: Worktree, before: Holdings, has_ended: bool) -> None:
    after = read_holdings(worktree)
    ledger = after.ledger
    for path in after.changes.keys() - before.changes.keys():
        ledger.bases[path] = ledger.set_up_files[path] = version = after.files.get(path)
        if version and os.lstat(worktree.root / path).st_size <= MAX_FILE_BYTES:
            worktree.store(read_content(worktree.root / path), after.start)
    ledger.furnished |= dict.fromkeys(set(after.ignored) - set(before.ignored), time.time_ns())
    ledger.is_set_up = has_ended
    worktree.save(ledger)
