"""Between the real paths that we check and write, and the paths that people know."""

import os
from pathlib import Path


def real_entry(path: Path) -> Path:
    """Resolve every link but one that is the last name."""
    if path.name in ("", ".."):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


class ClientPaths:
    """Spells real paths from the client's own `cwd`, which may lead through a link.

    An editor would take the real path for another file than the one that it has open.
    """

    def __init__(self, cwd: Path) -> None:
        self.cwd = cwd
        self.real_cwd = Path(os.path.realpath(cwd))

    def relative(self, path: Path) -> str:
        """For the model. A path outside `cwd` stays absolute."""
        shown = path.relative_to(self.real_cwd) if path.is_relative_to(self.real_cwd) else path
        return os.fsencode(shown).decode(errors="replace")

    def absolute(self, path: Path) -> str:
        return str(self.cwd / self.relative(path))
