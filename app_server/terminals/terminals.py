"""A thread's commands. Each is a task of the thread, so it can outlive the turn that began it.

Whatever a command leaves running, such as `server &`, stays as a background terminal until it is
ended or the thread closes.
"""

import random
import shlex
from contextlib import ExitStack
from pathlib import Path

from app_server.config.permissions import host_keys
from app_server.config.schema import Config
from app_server.errors import ToolError
from app_server.gate.decision import Grant
from app_server.gate.gate import Gate
from app_server.network.proxy import Proxy
from app_server.processes.child import Launch, TerminalSize
from app_server.processes.environment import LoginEnvironment, shell_argv
from app_server.sandbox.access import Access
from app_server.sandbox.environment import command_environment
from app_server.terminals.actions import describe_actions
from app_server.terminals.enclosure import Enclosure
from app_server.terminals.hosts import HostQuestions
from app_server.terminals.jobs import Jobs
from app_server.terminals.offered_ports import OfferedPorts
from app_server.terminals.terminal import Terminal
from app_server.thread_scope import ThreadScope
from protocol.items import (
    CommandExecutionItem,
    CommandSource,
)

MOST_TERMINALS = 64
# Nobody is there to page, edit or type a password.
UNATTENDED = {
    "GH_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "TERM": "dumb",
}


class Terminals:
    def __init__(
        self, thread: ThreadScope, enclosure: Enclosure, login: LoginEnvironment, grants: set[Grant]
    ) -> None:
        self._enclosure = enclosure
        self._login = login
        self._thread = thread
        self._gate: Gate | None = (
            None  # Of the latest turn, in which running commands are asked about.
        )
        self.hosts = HostQuestions(self._latest_gate)
        self.jobs = Jobs(thread)
        self.ports = OfferedPorts(thread, grants, enclosure.ports)
        self._by_id: dict[str, Terminal] = {}

    async def launch(self, config: Config, shell: str, script: str, cwd: Path, tty: bool) -> Launch:
        env = await command_environment(self._login, config, UNATTENDED)
        size = TerminalSize() if tty else None
        argv = shell_argv(shell, script)
        return Launch(argv, cwd, env, stdin="closed", stderr="stdout", terminal=size)

    def item(self, item_id: str, launch: Launch, source: CommandSource) -> CommandExecutionItem:
        shell, *_, script = launch.argv
        return CommandExecutionItem(
            id=item_id,
            # Clients unwrap only this form. The command does get the login shell's environment.
            command=shlex.join([shell, "-lc", script]),
            cwd=str(launch.cwd),
            process_id=self._new_id(),
            source=source,
            command_actions=describe_actions(script, launch.cwd),
        )

    def _new_id(self) -> str:
        """Random, so that an id from before a restart does not name a new command."""
        over = [name for name, each in self._by_id.items() if each.gone.is_set()]
        if len(self._by_id) - len(over) >= MOST_TERMINALS:
            oldest = next(name for name in self._by_id if name not in over)
            raise ToolError(
                f"{MOST_TERMINALS} commands are still running. End one with `kill %ID`, "
                f"such as `kill %{oldest}` for the oldest."
            )
        for name in over[:-MOST_TERMINALS]:
            del self._by_id[name]
        while (name := str(random.randrange(10_000, 100_000))) in self._by_id:
            pass
        return name

    def start(self, terminal: Terminal, gate: Gate, open_item: ExitStack, timeout: float) -> None:
        """`open_item` holds the item's block, which the terminal closes when the command exits."""
        self._by_id[terminal.name], self._gate = terminal, gate
        launch, config = terminal.launch, gate.policy().config
        may_chain = host_keys(config, gate.policy().settings.permission_profile).may_chain
        env = launch.env if may_chain else {"no_proxy": "*"}
        proxy = Proxy(self.hosts.permit_for(terminal), self._thread.note, env)

        async def run() -> None:
            starting = self._enclosure.start(
                launch, terminal.access, config, proxy, terminal.recording
            )
            with self._thread.at_work():
                await terminal.run(starting, open_item, timeout)
            if terminal.reported:
                self.dismiss(terminal)

        self._thread.spawn(run)

    async def attend(self, gate: Gate) -> None:
        """Put to the user what the running commands need: the turn is about to go on, or to end."""
        self._gate = gate
        await self.hosts.answered()
        alive = [each for each in self._by_id.values() if each.may_be_serving]
        confined = [each for each in alive if each.access.confined and not each.access.network]
        # A sub-agent's commands end with its turn, so nobody could use their ports.
        if confined and not gate.policy().only_looks and gate.turn.root is gate.turn:
            await self.ports.offer(gate, confined[-1].item)

    def _latest_gate(self) -> Gate:
        assert self._gate, "a command has been started"
        return self._gate

    def dismiss(self, terminal: Terminal) -> None:
        """The model has been told how it ended, so it is kept only while its tree lives."""
        terminal.reported = True
        if terminal.gone.is_set():
            self._by_id.pop(terminal.name, None)

    def restrict(self, access: Access, turn_id: str | None) -> None:
        """The policy has narrowed to `access`. End what the running turn began with more.

        A command that was approved by itself, or that an earlier turn left, is the user's to end.
        """
        for terminal in self._by_id.values():
            if terminal.gone.is_set() or not terminal.access.exceeds(access):
                continue
            if terminal.turn_id == turn_id and not terminal.approved:
                terminal.outlawed = True
                terminal.end()
            else:
                self._thread.warn(
                    f"A running command keeps the access that it was started with until you end "
                    f"it: {terminal.item.command}"
                )

    async def stop_all(self) -> None:
        terminals = list(self._by_id.values())
        for terminal in terminals:
            terminal.end()
        for terminal in terminals:
            await terminal.stop()

    def find(self, name: str) -> Terminal | None:
        return self._by_id.get(name)

    async def running(self) -> list[Terminal]:
        return [each for each in list(self._by_id.values()) if await each.is_running()]
