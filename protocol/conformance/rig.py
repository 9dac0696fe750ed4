"""All that one scenario needs: scratch folders, a scripted model, and servers started on them.

A server sees none of the user's own configuration, keys or proxies, and none outlives its rig.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import tomlkit

from .expect import Json
from .model import ScriptedModel
from .server import Launch, Server
from .threads import Thread

# Keeps servers that would call their maker at start-up from doing so.
OFFLINE = {
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "features": {"plugins": False, "remote_plugin": False, "apps": False},
}
NOT_INHERITED = re.compile(
    r"^(CODEX|OPENAI|AZURE|OLLAMA|XDG|GIT)_|_PROXY$|KEY|TOKEN|SECRET|^(BASH_)?ENV$", re.IGNORECASE
)


class Rig:
    """Use it in a `with`. `command` starts a server that speaks on stdio."""

    def __init__(self, command: Sequence[str], launch: Launch = subprocess.Popen) -> None:
        self.command = list(command)
        self._launch = launch
        self.servers: list[Server] = []
        self._starts = 0
        self.abandoned: Exception | None = None

    def __enter__(self) -> Self:
        # Not in the system's temporary folder, which sandboxes leave writable.
        scratch = Path.home() / ".cache" / "treadle-conformance"
        scratch.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))
            self.root = Path(folder).resolve()
            self._serving = stack.enter_context(ExitStack())
            stack.callback(self.kill)
            self.workspace = self._folder("workspace")  # an empty git repository
            self.outside = self._folder("outside")  # in no repository and no writable root
            self.env = {k: v for k, v in os.environ.items() if not NOT_INHERITED.search(k)} | {
                "CODEX_HOME": str(self._folder("home")),
                "HOME": str(self._folder("user")),
                "TMPDIR": str(self._folder("tmp")),
            }
            self.furnish()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def furnish(self) -> None:
        """Provide a new model, the config that leads to it, and a repository in the workspace."""
        self._serving.close()
        self.model = self._serving.enter_context(ScriptedModel())
        self.config: Json = {}
        self.configure(self.model.config | OFFLINE)
        self.git("init", "--initial-branch=main", "--template=")

    @property
    def home(self) -> Path:
        """The servers' `$CODEX_HOME`."""
        return self.root / "home"

    @property
    def user_home(self) -> Path:
        """The servers' `$HOME`."""
        return self.root / "user"

    def configure(self, settings: Json | None = None, /, **more: Any) -> None:
        """Merge settings into the shared config.toml. None removes a key."""
        _merge(self.config, (settings or {}) | more)
        (self.root / "home/config.toml").write_text(tomlkit.dumps(self.config), encoding="utf-8")

    def configure_provider(self, **settings: Any) -> None:
        self.configure(model_providers={"scripted": settings})

    def trust(self) -> None:
        self.configure(projects={str(self.workspace): {"trust_level": "trusted"}})

    def write(self, path: str | Path, content: str | bytes) -> Path:
        """Write a file and its folders. A relative path is in the workspace."""
        file = self.workspace / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def read(self, path: str | Path) -> str | None:
        """A file's text with its own line ends, or None if it is absent."""
        file = self.workspace / path
        return file.read_bytes().decode() if file.exists() else None

    def git(self, *arguments: str) -> str:
        identity = ["-c", "user.name=Conformance", "-c", "user.email=conformance@example.com"]
        command = ["git", *identity, "-c", "maintenance.auto=false", *arguments]
        return subprocess.check_output(command, cwd=self.workspace, env=self.env, text=True)

    def spawn(self, *arguments: str) -> Server:
        """Start one more server on this home, with `self.env`, and send it nothing."""
        if self.abandoned:
            raise self.abandoned
        self._starts += 1
        log = self.root / f"stderr-{self._starts}"
        server = Server([*self.command, *arguments], self.workspace, self.env, log, self._launch)
        self.servers.append(server)
        return server

    def start(self, *arguments: str, **capabilities: Any) -> Server:
        """Start one more server and shake hands, with `experimentalApi` unless it is False."""
        server = self.spawn(*arguments)
        server.initialize(**capabilities)
        return server

    @property
    def server(self) -> Server:
        """The newest server, which is started on first use."""
        return self.servers[-1] if self.servers else self.start()

    def restart(self, kill: bool = False, **capabilities: Any) -> Server:
        """End the newest server, by closing its input or by SIGKILL, and start another."""
        if kill:
            self.server.kill()
        else:
            self.server.close()
        return self.start(**capabilities)

    def thread(self, **params: Any) -> Thread:
        """Start a thread in the workspace, on the newest server."""
        params = {"cwd": self.workspace, **params}
        return Thread(self.server, self.server.request("thread/start", **params))

    def resume(self, thread: Thread, **params: Any) -> Thread:
        """Resume a thread on the newest server."""
        opened = self.server.request("thread/resume", threadId=thread.id, **params)
        return Thread(self.server, opened)

    def close(self) -> None:
        """End every server in good order, so that the transcripts are whole."""
        for server in self.servers:
            server.close()
        self.raise_model_faults()

    def raise_model_faults(self) -> None:
        for fault in self.model.faults:
            raise fault

    def abandon(self, cause: Exception) -> None:
        """From another thread: make the scenario's waits fail, and let it start no more servers."""
        self.abandoned = cause
        for server in self.servers:
            server.fail_waits(cause)

    def kill(self) -> None:
        for server in self.servers:
            server.kill()

    def _folder(self, name: str) -> Path:
        (self.root / name).mkdir()
        return self.root / name


def _merge(into: Json, settings: Json) -> None:
    for key, value in settings.items():
        if value is None:
            into.pop(key, None)
        elif isinstance(value, dict):
            _merge(into.setdefault(key, {}), value)
        else:
            into[key] = value
