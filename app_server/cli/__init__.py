"""The `treadle` executable: argv to one subcommand."""

import os

from app_server import __version__
from protocol import PROTOCOL_VERSION

# Clients look for `codex-cli X.Y.Z`, or take the first version that they find.
VERSION = f"treadle (compatible with codex-cli {PROTOCOL_VERSION}) {__version__}"

SIGNALLED = 128  # Plus the signal's number, as a shell reports it.
INTERRUPTED, STDOUT_CLOSED = SIGNALLED + 2, SIGNALLED + 13  # SIGINT and SIGPIPE.


def discard_output(descriptor: int) -> None:
    """After a failed write, what is buffered would fail again as Python flushes on its way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def first_cause(error: BaseException) -> BaseException:
    """The error itself, out of the groups that tasks have put around it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
