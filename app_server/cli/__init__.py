"""The `treadle` executable: argv to one subcommand."""

from app_server import __version__
from protocol import PROTOCOL_VERSION

# Clients look for `codex-cli X.Y.Z`, or take the first version that they find.
VERSION = f"treadle (compatible with codex-cli {PROTOCOL_VERSION}) {__version__}"

# As a shell reports SIGINT and SIGPIPE.
INTERRUPTED, STDOUT_CLOSED = 130, 141


def first_cause(error: BaseException) -> BaseException:
    """The error itself, out of the groups that tasks have put around it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
