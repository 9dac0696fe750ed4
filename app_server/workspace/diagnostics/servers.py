"""Running language servers: started on demand, shared by a workspace's threads, ended when idle.

A server reads the project's own settings and plugins, so it runs in the sandbox, read-only and
with no network. Whatever goes wrong with one costs a patch only its bounded wait.
"""

import logging
import os
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import anyio
from anyio import from_thread, to_thread

from app_server.config.editor import LanguageServerConfig
from app_server.errors import ToolError
from app_server.processes.child import Launch
from app_server.sandbox.access import Access, is_within
from app_server.sandbox.backends import Sandbox
from app_server.sandbox.denials import find_denied
from app_server.scope import Scope
from app_server.workspace.checkpoints.record import Version
from app_server.workspace.checkpoints.tree import Tree, TreeSpec, hidden_paths
from app_server.workspace.diagnostics.catalog import options_of
from app_server.workspace.diagnostics.examining import Findings, examine
from app_server.workspace.diagnostics.introduced import Revision
from app_server.workspace.diagnostics.sources import Sources, View

if TYPE_CHECKING:
    from app_server.workspace.diagnostics.connection import Connection

log = logging.getLogger(__name__)

_IDLE_SECONDS = 600
_STUCK_SECONDS = 60
_MAX_FAILURES = 3


class Setting(NamedTuple):
    """Where and how a workspace's servers run."""

    root: Path
    env: Mapping[str, str]
    access: Access


# Hidden paths, each with what tells it from a file that has since taken its place.
Masked = dict[str, tuple[int, int]]
Answer = TypeVar("Answer")
Work = Callable[["Connection", Sources], Awaitable[Answer]]


@dataclass
class _Job:
    work: Work[None]
    view: View
    done: anyio.Event = field(default_factory=anyio.Event)
    wanted: bool = True


class LanguageServers:
    def __init__(self, owner: Scope, sandbox: Sandbox) -> None:
        self.owner = owner
        self.sandbox = sandbox
        self.running: dict[Hashable, LanguageServer] = {}

    def get(self, config: LanguageServerConfig, setting: Setting) -> "LanguageServer":
        """Threads share a server only if they may read the same files."""
        root, _, access = setting
        reach = access.confined, frozenset(access.rules.items()), access.denials
        key = root, config.model_dump_json(), reach
        if key not in self.running:
            self.running[key] = LanguageServer(self.owner, self.sandbox, config, setting)
        return self.running[key]


class LanguageServer:
    """One task owns the process and takes jobs in turn, so a caller that gives up harms nothing."""

    def __init__(
        self, scope: Scope, sandbox: Sandbox, config: LanguageServerConfig, setting: Setting
    ) -> None:
        self.scope = scope
        self.sandbox = sandbox
        self.config = config
        self.setting = setting
        self.jobs: list[_Job] = []
        self.wake = anyio.Event()
        self.is_running = False
        self.is_late = False  # It is still at a job, or at starting, that a patch gave up on.
        self.failures = 0
        self.failure = ""

    async def new_errors(
        self, revisions: Sequence[Revision], view: View, seconds: float
    ) -> Findings:
        """Those that are found within so long."""
        findings: Findings = {}
        if self.failures < _MAX_FAILURES and not self.is_late:
            # Other files are given up on sooner, so that the server does not count as late.
            work = partial(examine, revisions, findings, anyio.current_time() + seconds * 0.9)
            await self._run(_Job(work, view), seconds)
        return findings

    async def ask(self, work: Work[Answer], view: View) -> Answer:
        """Raises `ToolError` if `work` does, or if the server fails."""
        outcomes: list[Answer | ToolError] = []

        async def attempt(connection: "Connection", sources: Sources) -> None:
            try:
                outcomes.append(await work(connection, sources))
            except ToolError as error:
                outcomes.append(error)

        if self.failures < _MAX_FAILURES:
            await self._run(_Job(attempt, view), 2 * _STUCK_SECONDS)
        if not outcomes:
            cause = self.failure or "it gave no answer"
            raise ToolError(f"Use a text search, since {self.config.command} failed: {cause}")
        if isinstance(outcome := outcomes[0], ToolError):
            raise outcome
        return outcome

    async def _run(self, job: _Job, seconds: float) -> None:
        self.jobs.append(job)
        self.wake.set()
        if not self.is_running:
            self.is_running = True
            self.scope.spawn(self._live)
        try:
            with anyio.move_on_after(seconds) as waiting:
                await job.done.wait()
            self.is_late = waiting.cancelled_caught and not job.done.is_set()
        finally:
            job.wanted = False

    def take_failure(self) -> str:
        failure, self.failure = self.failure, ""
        return failure

    async def _live(self) -> None:
        try:
            await to_thread.run_sync(import_module, f"{__package__}.connection")
            while True:
                await self._run_process()
                if not self.jobs:
                    break
        except Exception as error:  # A server can send anything.
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self.failures += 1
            self.failure = str(error) or "it did not answer"
            log.warning("language server %s: %r", self.config.command, error)
        finally:
            self.is_running = self.is_late = False
            while self.jobs:
                self.jobs.pop().done.set()

    async def _run_process(self) -> None:
        from app_server.workspace.diagnostics.connection import Connection

        root, env, access = self.setting
        masked = await to_thread.run_sync(_masked, self.setting)
        # Without a rule, the folder of a hidden file is shown as it was when the server started.
        folders = {os.path.dirname(path) for path in masked if Path(path).is_relative_to(root)}
        access = access.hiding(list(masked))
        access = access.with_rules([x for x in folders if access.mode(x) == "read"], "read")
        # The user's cache folder is read-only in the sandbox, and gopls cannot work without one.
        if access.confined:
            await self.sandbox.choose()
            temp = self.sandbox.temp_of()
            env = {**env, "XDG_CACHE_HOME": temp.variables["TMPDIR"]}
        launch = Launch([self.config.command, *self.config.args], root, env)
        async with self.sandbox.spawn(launch, access) as child:
            connection = Connection(child)
            said = b""

            async def listen() -> None:
                nonlocal said
                async for chunk in child.stderr:
                    said = (said + chunk)[-300:]

            async def carry() -> None:
                await connection.carry()
                await anyio.sleep(0.05)  # For its last words.
                raise OSError(f"it stopped. {said.decode(errors='replace')}".strip())

            async with anyio.create_task_group() as tasks:
                tasks.start_soon(listen)
                tasks.start_soon(carry)
                await self._serve(connection, masked)
                tasks.cancel_scope.cancel()

    async def _serve(self, connection: "Connection", masked: Masked) -> None:
        """Return when idle, or when the server has to start afresh."""
        root, _, access = self.setting
        # With every file too large to keep, a scan of the tree just names what has changed.
        tree = Tree(TreeSpec(root, hidden_paths(access), max_file_bytes=-1, max_bytes=0))
        try:
            with anyio.fail_after(_STUCK_SECONDS):
                packages = _installed_packages(root)
                await to_thread.run_sync(_changed_files, tree)
                await connection.initialize(root, options_of(self.config))
            while await self._has_job() and packages == _installed_packages(root):
                if masked != await to_thread.run_sync(_masked, self.setting):
                    return
                job = self.jobs[0]
                if job.wanted:
                    with anyio.fail_after(_STUCK_SECONDS):
                        connection.tell_of_files(await to_thread.run_sync(_changed_files, tree))
                        await job.work(connection, Sources(tree, self.config.extensions, job.view))
                    connection.close_all()
                    self.failures = 0
                self.is_late = False
                self.jobs.pop(0).done.set()
        finally:
            tree.dirty_folders.close()

    async def _has_job(self) -> bool:
        if not self.jobs:
            self.wake = anyio.Event()
            with anyio.move_on_after(_IDLE_SECONDS):
                await self.wake.wait()
        return bool(self.jobs)


def _changed_files(tree: Tree) -> dict[Path, bool]:
    """Servers rely on their client to say what commands and the user have changed."""
    changes = tree.scan(lambda *_: Version(0), from_thread.check_cancelled)
    tree.amendments.clear()
    return {Path(path): os.path.lexists(path) for path in sorted(changes)}


def _masked(setting: Setting) -> Masked:
    """The sandbox hides only what was there at the start, and only until it is replaced."""
    root, _, access = setting
    # In the user's home a shell's history is replaced all the time, and is hidden another way.
    ruled = (x for x in hidden_paths(access) if Path(x).parent != Path.home())
    masked: Masked = {}
    for path in (*find_denied(access.denials), *(x for x in ruled if is_within(x, str(root)))):
        with suppress(OSError):
            status = os.stat(path)
            masked[path] = status.st_ino, 0 if os.path.isdir(path) else status.st_ctime_ns
    return masked


def _installed_packages(root: Path) -> list[int]:
    """Differs after an install into the project's virtual environment, which no scan can see."""
    return [path.stat().st_mtime_ns for path in root.glob("*venv/lib/*/site-packages")]
