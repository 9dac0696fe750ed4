"""A rig whose servers go on from one scenario to the next, since a start costs more than most.

A scenario gets empty folders, a new model and new config here, as on any rig. It may do whatever
stays within its own threads and workspace. The moment that it reaches for more, such as the home
or the list of all threads, it is stopped before it has had any effect, and `outgrown` tells the
runner to start it over on a rig of its own. So no scenario sees what another has left.
"""

import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn, Self

from .checks import UNKNOWN_ID
from .evidence import Evidence, member
from .expect import Json
from .rig import Rig
from .server import Server
from .transcript import Message

# Methods that change nothing but a thread or the workspace, by the start of their names.
CONFINED_METHODS = (
    *("initialize", "thread/", "turn/", "review/", "command/exec", "fs/", "fuzzyFileSearch"),
    *("treadle/thread/", "treadle/turn/", "treadle/grants/list", "treadle/ports/list"),
    *("config/read", "collaborationMode/list", "mcpServerStatus/list", "mcpServer/tool/call"),
)
ABOUT_ALL_THREADS = ("thread/list", "thread/search", "thread/loaded/list")


class SharedRig(Rig):
    def __enter__(self) -> Self:
        self.outgrown = False
        self._handshakes: dict[Server, str] = {}  # the capabilities that each was started with
        self._spares: list[Server] = []
        super().__enter__()
        self._usual_env = dict(self.env)
        return self

    @property
    def home(self) -> Path:
        self._outgrow()

    @property
    def user_home(self) -> Path:
        self._outgrow()

    @property
    def _own_folders(self) -> list[Path]:
        """A scenario may write in these, and finds them empty."""
        return [self.workspace, self.outside]

    def configure(self, settings: Json | None = None, /, **more: Any) -> None:
        if "language_servers" in (settings or {}) | more:
            self._outgrow()  # They would stay, with what they knew of this workspace.
        super().configure(settings, **more)

    def spawn(self, *arguments: str) -> Server:
        self._outgrow()

    def start(self, *arguments: str, **capabilities: Any) -> Server:
        if arguments or self.env != self._usual_env:
            self._outgrow()
        wanted = json.dumps(capabilities, sort_keys=True)
        spare = next((each for each in self._spares if self._handshakes[each] == wanted), None)
        # Only a scenario's first server may be a spare: a restart means a new process.
        if spare and not self.servers:
            self._spares.remove(spare)
            spare.begin_again()
            self.servers.append(spare)
            return spare
        server = super().spawn()
        server.before_sending = self._confine
        server.initialize(**capabilities)
        self._handshakes[server] = wanted
        return server

    def close(self) -> None:
        """Keep the servers that are at rest, and end the others in good order."""
        for server in self.servers:
            kept = [self._handshakes[each] for each in self._spares]
            if server in self._spares:
                continue
            if self._handshakes.get(server) not in (None, *kept) and _at_rest(server):
                self._spares.append(server)
            else:
                server.close()
        self.raise_model_faults()

    def kill(self) -> None:
        super().kill()
        while self._spares:
            self._spares.pop().kill()

    def renew(self) -> None:
        """After `close`, make ready for the next scenario."""
        for server in set(self.servers).difference(self._spares):
            server.kill()
        for folder in self._own_folders:
            # The folder itself stays, because the workspace is the servers' working directory.
            for entry in folder.iterdir():
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
        self.servers, self.env, self.outgrown = [], dict(self._usual_env), False
        self.furnish()

    def write(self, path: str | Path, content: str | bytes) -> Path:
        file = (self.workspace / path).resolve()
        if not any(map(file.is_relative_to, self._own_folders)):
            self._outgrow()
        return super().write(path, content)

    def _confine(self, message: Message) -> None:
        if message.is_reply:
            # A decision with details saves a rule in the home.
            confined = isinstance(member(message.data, "result").get("decision", ""), str)
        else:
            method = message.method
            confined = method.startswith(CONFINED_METHODS) and method not in ABOUT_ALL_THREADS
        if not confined:
            self._outgrow()

    def _outgrow(self) -> NoReturn:
        self.outgrown = True
        raise PermissionError("this needs a rig of its own")


def _at_rest(server: Server) -> bool:
    """Whether it is running, with nothing under way that it would speak of later."""
    transcript = server.transcript
    if transcript.hung_up_at is not None or server.faults or server.process.poll() is not None:
        return False
    sent = Counter(message.method for message in transcript.messages)
    if sent["fs/watch"] or sent["thread/unsubscribe"] or not server.reading.is_set():
        return False
    # A round trip, so that what the server was about to say is in the transcript.
    server.reply_to(server.post("thread/unsubscribe", threadId=UNKNOWN_ID))
    evidence = Evidence(transcript, [])
    return (
        all(call.replies for call in evidence.calls["client"])
        and all(turn.ends for turn in evidence.turns.values() if turn.starts)
        and all(item.ends for item in evidence.items.values())
    )
