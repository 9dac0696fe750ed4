"""The `treadle` executable: argv to one subcommand."""

from app_server import __version__
from protocol import PROTOCOL_VERSION

# Clients look for `codex-cli X.Y.Z`, or take the first version that they find.
VERSION = f"treadle (compatible with codex-cli {PROTOCOL_VERSION}) {__version__}"
