"""A command that the user runs in a thread. It needs no approval and gets no sandbox."""

import math
from contextlib import ExitStack

import anyio

from app_server.agent.tool_context import gate_of
from app_server.agent.turn import AgentTurn
from app_server.ids import new_id
from app_server.processes.environment import user_shell
from app_server.sandbox.access import UNCONFINED
from app_server.terminals.report import report
from app_server.terminals.terminal import Terminal

OUTPUT_BYTES = 16_000


async def run_user_command(turn: AgentTurn, script: str, timeout: float) -> None:
    """The model is told of the command and its output."""
    spec, terminals = turn.latest_spec(), turn.scope.thread.terminals
    secrets, policy = turn.scope.thread.secrets, spec.settings.approval_policy
    secrets.note_paths(script, spec.settings.cwd)
    await secrets.look(spec.settings, spec.config)  # The command may replace a secret.
    launch = await terminals.launch(spec.config, user_shell(), script, spec.settings.cwd, tty=False)
    item = terminals.item(new_id(), launch, "userShell")
    terminal = Terminal(turn.scope, item, launch, UNCONFINED, approved=True)
    with ExitStack() as open_item:
        open_item.enter_context(turn.scope.item(item))
        terminals.start(terminal, gate_of(turn), open_item.pop_all(), timeout)
    try:
        await terminal.wait(math.inf)
    finally:
        with anyio.CancelScope(shield=True):
            masks = await secrets.look(spec.settings, spec.config)
            save = None if "shell" in spec.toolset.withheld else turn.scope.thread.save_output
            result = await report(terminals, terminal, policy, OUTPUT_BYTES, masks, save)
        told = f"<user_shell_command>\n$ {script}\n{result}\n</user_shell_command>"
        spec.conversation.tell(masks.apply(told))
