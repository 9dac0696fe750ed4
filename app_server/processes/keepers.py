"""The server's connection to `keeper/`, the program that starts and ends all its children."""

import socket
import subprocess
import sys
import threading
from pathlib import Path

# Our own folder is on the path only for a moment, since it may be a workspace.
KEEPER = f"""import sys
sys.path.append({str(Path(__file__).parents[2])!a})
import app_server
sys.path.pop()
from app_server.processes.keeper.main import main
main()"""


class Keepers:
    """The program is started on first need, and again if it is lost. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[socket.socket, subprocess.Popen[bytes]] | None = None

    def request(self, fds: list[int]) -> None:
        with self._lock:
            try:
                socket.send_fds(self._requests(), [b"+"], fds)
            except ConnectionError:
                self.close()
                socket.send_fds(self._requests(), [b"+"], fds)

    def close(self) -> None:
        if self._running:
            (requests, process), self._running = self._running, None
            requests.close()
            process.kill()
            process.wait()

    def _requests(self) -> socket.socket:
        if self._running is None:
            requests, far_end = socket.socketpair()
            with far_end:
                # -I and -S keep out the workspace's modules and everything installed. A session of
                # its own spares it the signals that a terminal or a client sends to our group.
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", "-c", KEEPER],
                    stdin=far_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    start_new_session=True,
                )
            self._running = requests, process
        return self._running[0]
