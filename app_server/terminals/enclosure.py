"""Where one thread's or one client's commands run: the sandbox, with the guards and the network."""

import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from typing import NamedTuple

import anyio

from app_server.config.schema import Config
from app_server.config.trust import home_project
from app_server.gate.recorder import CommandRecording
from app_server.guard.guards import Guards
from app_server.guard.new_settings import NewSettings
from app_server.guard.watch import Identity, identity
from app_server.network.ports import Ports
from app_server.network.proxy import Proxy, proxy_variables
from app_server.network.relay import listen, serving
from app_server.processes.child import Child, Launch
from app_server.processes.environment import extended
from app_server.sandbox.access import Access
from app_server.sandbox.backends import Extras, Sandbox
from app_server.sandbox.bubblewrap import exposable
from app_server.sandbox.denials import find_denied
from app_server.scope import Scope

LOOK_SECONDS = 0.25
LAST_PLAIN_EXIT = 128  # A higher code is a death by a signal.


class Running(NamedTuple):
    child: Child
    settle: Callable[[], Awaitable[None]]  # To be awaited once it has exited.


class Enclosure:
    def __init__(
        self, owner: Scope, sandbox: Sandbox, guards: Guards, alert: Callable[[str], None]
    ) -> None:
        self._owner = owner
        self._sandbox = sandbox
        self._guards = guards
        self._alert = alert
        self._loopback = sandbox.new_loopback(owner)
        self.ports = Ports(owner, self._loopback)

    @asynccontextmanager
    async def start(
        self,
        launch: Launch,
        access: Access,
        config: Config,
        proxy: Proxy | None = None,
        recording: CommandRecording | None = None,
    ) -> AsyncIterator[Running]:
        """Without a `proxy`, a command whose policy has no network reaches no host."""
        async with AsyncExitStack() as stack:
            extras, guarded, backend, observable = Extras(), None, "", False
            if access.denials:
                access = access.hiding(await anyio.to_thread.run_sync(find_denied, access.denials))
            if access.confined:
                chosen = await self._sandbox.choose()
                backend, observable = chosen.name, chosen.name == "bubblewrap" and chosen.supervises
                weaker = backend == "landlock" and config.sandbox_fallback == "weaker"
                extras = Extras(self._loopback, home_project(config, access.cwd), weaker)
                if backend != "landlock" or weaker:
                    guarding = self._guards.around(access, self._alert, enforced=not weaker)
                    guarded = await stack.enter_async_context(guarding)
                    access = guarded.access
                    stack.callback(self._sandbox.caches.trim_soon, config.sandbox_cache_max_bytes)
                if backend == "bubblewrap" and not access.network and access.host_ports:
                    reaching = self.ports.reaching(access.host_ports, self._alert)
                    await stack.enter_async_context(reaching)
                if proxy and backend != "landlock" and not access.network:
                    inner = stack.enter_context(ExitStack())
                    launch = await self._with_proxy(launch, proxy, backend == "bubblewrap", inner)
            if recording:
                writes = await stack.enter_async_context(recording.running(observable=observable))
                extras = extras._replace(writes=writes)
            new_settings = NewSettings(access, self._alert)
            stack.callback(new_settings.check)
            keys = _hold(exposable(access), stack) if backend == "bubblewrap" else {}
            child = await stack.enter_async_context(self._sandbox.spawn(launch, access, extras))
            if keys:
                self._owner.spawn(self._end_if_exposed, child, keys)

            async def settle() -> None:
                if access.open_git:  # The grant was for one command, not for what it leaves behind.
                    child.end()
                    await child.gone.wait()
                if guarded:
                    await guarded.check()
                    # A server runs until it is stopped, while the user goes on with their own git.
                    if not launch.terminal and (child.returncode or 0) <= LAST_PLAIN_EXIT:
                        await guarded.claim()
                new_settings.check()
                if recording:
                    await recording.settle()

            yield Running(child, settle)

    async def _end_if_exposed(self, child: Child, keys: dict[str, Identity]) -> None:
        """A mask covers only the store of keys that was there when the command started."""
        while not child.gone.is_set():
            with anyio.move_on_after(LOOK_SECONDS):
                await child.gone.wait()
                return
            present = filter(os.path.lexists, keys)
            if made := next((path for path in present if identity(path) != keys[path]), None):
                child.end()
                self._alert(f"A running command was ended, since it could read the new {made}.")
                return

    async def _with_proxy(
        self, launch: Launch, proxy: Proxy, own_loopback: bool, stack: ExitStack
    ) -> Launch:
        """Each command has a listener of its own, by which its connections are known."""
        if own_loopback:
            listening = self.ports.listen_inside(await self._loopback.new_socket(), 0, stack)
        else:
            listening = listen(socket.socket(), 0)
        stack.enter_context(serving(self._owner, listening, proxy.handle))
        # The user's own proxy is out of reach, and its address may hold a password.
        env = {name: x for name, x in launch.env.items() if not name.lower().endswith("_proxy")}
        return launch._replace(env=extended(env, proxy_variables(listening.getsockname()[1])))


def _hold(paths: list[str], stack: AsyncExitStack) -> dict[str, Identity]:
    """While one is held open, nothing that takes its place can be given its inode."""
    for path in paths:
        with suppress(OSError):
            stack.callback(os.close, os.open(path, os.O_PATH))
    return {path: identity(path) for path in paths}
