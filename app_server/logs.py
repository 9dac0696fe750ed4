"""Warnings and tracebacks go to a private file: clients show stderr to users, or parse it."""

import logging

from app_server.home import Home

MAX_BYTES = 5 * 1024 * 1024


class _LogFile(logging.Handler):
    """Opens the file for each record, since records are rare and several servers share it."""

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home

    def emit(self, record: logging.LogRecord) -> None:
        try:
            path = self._home.folder("logs") / "server.log"
            with path.open("a", encoding="utf-8", errors="replace") as file:
                print(self.format(record), file=file)
                if file.tell() > MAX_BYTES:
                    path.replace(path.with_suffix(".old.log"))
        except OSError:
            pass  # A full disk must not take the server down, and there is nowhere else to tell.


def log_to_file(home: Home) -> None:
    pattern = "%(asctime)s [%(process)d] %(levelname)s %(name)s: %(message)s"
    logging.basicConfig(format=pattern, handlers=[_LogFile(home)])
    logging.captureWarnings(True)
