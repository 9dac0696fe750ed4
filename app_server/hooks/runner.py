"""One loaded thread's hooks: choosing those that are due, running them, and telling clients."""

import json
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import anyio

from app_server.config.schema import Config
from app_server.excerpts import shorten
from app_server.home import Home
from app_server.hooks.catalog import MCP_TOOL_IS_NOT_RUN, catalog_of
from app_server.hooks.definitions import CommandHandler, Hook, matches
from app_server.hooks.events import Event, EventName
from app_server.hooks.known_scripts import KnownScripts
from app_server.hooks.outcomes import INTERRUPTED, Exit, Outcome, interpret
from app_server.hooks.program import Program, shell_launch
from app_server.hooks.scripts import command_lines
from app_server.ids import now_ms
from app_server.processes.child import Launch
from app_server.processes.environment import LoginEnvironment
from app_server.processes.keepers import Keepers
from app_server.sandbox.reach import safe_path, writable_folders
from app_server.scope import Scope
from app_server.secrets.known import KnownSecrets
from app_server.settings import Settings
from app_server.thread_scope import ThreadScope, TurnScope
from protocol.hooks import HookCompletedNotification, HookRunSummary, HookStartedNotification

MOST_IN_BACKGROUND = 32
NOTIFY_SECONDS = 600
LONGEST_ENTRY_BYTES = 40_000
BYTES_PER_TOKEN = 4
NOT_TRUSTED = "A hook that is new or changed does not run until you trust it."
PLANTED = (
    "{} was not run: it has appeared where the agent can write. Read it, and then run "
    "`treadle hooks trust -C {}`."
)


class Subject(NamedTuple):
    """One way to put an event to a hook: names for its matcher, and members of its input."""

    names: Sequence[str]
    members: Mapping[str, Any]


class Occasion(NamedTuple):
    """What all events have in common."""

    settings: Settings
    config: Config
    turn: TurnScope | None
    session: Mapping[str, Any]  # The members of the input that say which thread this is.


class Run(NamedTuple):
    id: str
    subject: int  # The position of the one that the hook was given.
    outcome: Outcome


class Hooks:
    def __init__(
        self,
        thread: ThreadScope,
        keepers: Keepers,
        login: LoginEnvironment,
        secrets: KnownSecrets,
        home: Home,
    ) -> None:
        self._thread = thread
        self._keepers = keepers
        self._login = login
        self._secrets = secrets
        self._scripts = KnownScripts(home)
        self._in_background = 0
        self._latest: Occasion | None = None
        self.late_context: list[str] = []  # From background hooks, for the model's next request.
        self.session_has_started = False
        self.was_compacted = False  # Since the hooks for the session's start last ran.
        self.typed: dict[int, str] = {}  # By session, the line that the model has not yet ended.
        thread.on_close(self._end_session)

    def begin_turn(self, occasion: Occasion) -> None:
        """Say which hooks will not run, and why."""
        self._latest = occasion._replace(turn=None)
        self._check_scripts(occasion, *command_lines(occasion.config))  # Before the agent acts.
        if sources := occasion.config.hook_sources:
            catalog = catalog_of(sources)
            waiting = catalog.how_to_trust
            if waiting and "hooks" in self._thread.audience.extensions:
                waiting = NOT_TRUSTED  # The client itself asks about each.
            for warning in filter(None, [*catalog.warnings, waiting]):
                self._thread.warn_once(warning)

    async def fire(
        self,
        occasion: Occasion,
        event: EventName,
        *subjects: Subject,
        call_id: str = "",
        wait: bool = True,
    ) -> list[Run]:
        """Run the event's hooks side by side, each once, on the first subject that it matches."""
        due = _due(occasion.config, event, subjects)
        if not due:
            return []
        launch, runs = await self._launch(occasion), dict[int, Run]()

        async def run(hook: Hook, position: int, owner: Scope) -> None:
            program = self._program(occasion, hook, subjects[position], launch)
            if isinstance(program, Program) and (hook.in_background or not wait):
                self._start(occasion, program, hook.key, partial(self._report_late, occasion, hook))
            else:
                summary = _summary(hook, call_id)
                outcome = await self._run(occasion, hook, summary, program, owner)
                runs[hook.order] = Run(summary.id, position, outcome)

        # By the session's end, the thread's scope can take no more tasks.
        async with Scope().running() as own, anyio.create_task_group() as tasks:
            for hook, position in due:
                tasks.start_soon(
                    run, hook, position, own if event == "SessionEnd" else self._thread
                )
        return [each for _, each in sorted(runs.items())]

    async def notify(self, occasion: Occasion, news: Mapping[str, Any]) -> None:
        """Start the `notify` program, with the news as its last argument."""

        def report(ended: Exit) -> None:
            if ended.fault or ended.code:
                cause = ended.fault or f"It exited with status {ended.code}."
                self._thread.warn_once(f"The `notify` program failed. {cause}")

        config = occasion.config
        if refusal := self._check_scripts(occasion, shlex.join(config.notify)):
            report(refusal)
            return
        argv = [*config.notify, _as_json(news).decode()]
        launch = (await self._launch(occasion))._replace(argv=argv)
        self._start(occasion, Program(self._keepers, launch, b"", NOTIFY_SECONDS), "notify", report)

    def _check_scripts(self, occasion: Occasion, *lines: str) -> Exit | None:
        """Why these command lines must not run, if a script that they name is not the user's."""
        settings = occasion.settings
        try:
            strangers = self._scripts.strangers(lines, occasion.config, settings.cwd, settings)
        except OSError as error:
            return Exit(fault=f"Its script could not be checked: {error}")
        folder = shlex.quote(str(settings.cwd))
        return Exit(fault=PLANTED.format(strangers[0], folder)) if strangers else None

    async def _launch(self, occasion: Occasion) -> Launch:
        """The user's own variables, but no folder on PATH where the agent could put a program."""
        config, settings = occasion.config, occasion.settings
        variables = await self._login.variables() if config.allow_login_shell else os.environ
        writable = writable_folders(config, settings.cwd, settings)
        path = safe_path(variables.get("PATH", os.defpath), writable)
        return Launch((), settings.cwd, {**variables, "PATH": path})

    def _program(
        self, occasion: Occasion, hook: Hook, subject: Subject, launch: Launch
    ) -> Program | Exit:
        """An `Exit` says why the hook is not run."""
        if not isinstance(hook.handler, CommandHandler):
            return Exit(fault=f"{MCP_TOOL_IS_NOT_RUN}.")
        command, stdin = hook.handler.command, _input(occasion, hook.event, subject)
        if refusal := self._check_scripts(occasion, command):
            return refusal
        return Program(self._keepers, shell_launch(launch, command), stdin, hook.seconds)

    async def _run(
        self,
        occasion: Occasion,
        hook: Hook,
        summary: HookRunSummary,
        program: Program | Exit,
        owner: Scope,
    ) -> Outcome:
        turn_id = occasion.turn.id if occasion.turn else None
        address: dict[str, Any] = {"thread_id": self._thread.id, "turn_id": turn_id}
        began, outcome = now_ms(), interpret(hook.event, INTERRUPTED)
        self._thread.audience.emit(HookStartedNotification(**address, run=summary))
        try:
            ended = program if isinstance(program, Exit) else await program.run(owner)
            outcome = await self._outcome(occasion, hook, ended)
            return outcome
        finally:
            summary.status, summary.entries = outcome.status, outcome.entries
            summary.completed_at, summary.duration_ms = now_ms() // 1000, now_ms() - began
            self._thread.audience.emit(HookCompletedNotification(**address, run=summary))

    async def _outcome(self, occasion: Occasion, hook: Hook, ended: Exit) -> Outcome:
        """Its texts are masked before they are cut, since half a secret is not recognised."""
        outcome = interpret(hook.event, ended, block_on_failure=hook.handler.on_failure == "block")
        tokens = hook.handler.context_tokens if isinstance(hook.handler, CommandHandler) else None
        if outcome.entries and not hook.event.observes:  # Then they may go to the model.
            await self._secrets.look(occasion.settings, occasion.config)
        for entry in outcome.entries:
            entry.text = self._secrets.masks.apply(entry.text).replace("\0", "")
            if entry.kind != "context" or tokens is None:
                entry.text = shorten(entry.text, LONGEST_ENTRY_BYTES)
            elif tokens:
                entry.text = shorten(entry.text, tokens * BYTES_PER_TOKEN)
        return outcome

    def _start(
        self, occasion: Occasion, program: Program, name: str, report: Callable[[Exit], None]
    ) -> None:
        if self._in_background >= MOST_IN_BACKGROUND:
            self._thread.warn_once(f"{name} was skipped: too many hooks are still running.")
            return

        def finish(ended: Exit | None) -> None:
            self._in_background -= 1
            if ended:
                report(ended)

        self._in_background += 1
        program.start(self._thread, finish)
        if (turn := occasion.turn) and not turn.interrupted:
            turn.on_close(lambda: program.stop() if turn.interrupted else None)

    def _report_late(self, occasion: Occasion, hook: Hook, ended: Exit) -> None:
        async def report() -> None:
            outcome = await self._outcome(occasion, hook, ended)
            self.late_context += outcome.texts("context")
            for text in outcome.texts("warning", "error", "feedback", "stop"):
                self._thread.warn(f"The background hook {hook.key}: {text}")

        self._thread.spawn(report)

    async def _end_session(self) -> None:
        if self._latest and not self._thread.lineage:
            await self.fire(self._latest, "SessionEnd", Subject(["other"], {"reason": "other"}))


def is_hooked(config: Config, *events: EventName) -> bool:
    sources = config.hook_sources
    return sources is not None and any(map(catalog_of(sources).running_on, events))


def _due(config: Config, event: EventName, subjects: Sequence[Subject]) -> list[tuple[Hook, int]]:
    due = []
    for hook in catalog_of(config.hook_sources).running_on(event) if config.hook_sources else ():
        matching = [at for at, each in enumerate(subjects) if matches(hook.matcher, each.names)]
        due += [(hook, position) for position in matching[:1]]
    return due


def _input(occasion: Occasion, event: Event, subject: Subject) -> bytes:
    settings = occasion.settings
    members = {"hook_event_name": event.name, "cwd": str(settings.cwd), **occasion.session}
    if occasion.turn:
        members["model"] = settings.model
    if occasion.turn and event.name != "SessionStart":
        members["turn_id"] = occasion.turn.id
    if event.has_permission_mode:
        asks = settings.approval_policy != "never"
        members["permission_mode"] = "default" if asks else "bypassPermissions"
    return _as_json({**members, **subject.members}) + b"\n"


def _as_json(value: Mapping[str, Any]) -> bytes:
    """With no spaces and no escapes beyond need, as Codex writes it: hooks match it with grep."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _summary(hook: Hook, call_id: str) -> HookRunSummary:
    event = hook.event
    parts = event.snake_name.replace("_", "-"), str(hook.order), hook.path, call_id
    return HookRunSummary(
        id=":".join(filter(None, parts)),
        event_name=event.wire_name,
        handler_type="command" if isinstance(hook.handler, CommandHandler) else "mcpTool",
        scope="thread" if event.name in ("SessionStart", "SessionEnd", "SubagentStart") else "turn",
        source_path=hook.path,
        source=hook.source,
        display_order=hook.order,
        status_message=hook.handler.status_message,
        started_at=now_ms() // 1000,
    )
