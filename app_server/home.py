"""Where things are kept. We read the shared home, and write only in our own folder inside it."""

import os
from pathlib import Path
from typing import NamedTuple


class Home(NamedTuple):
    shared: Path
    # A script can ask to run without the user's `config.toml`, or without any rule files.
    reads_config: bool = True
    reads_rules: bool = True

    @property
    def private(self) -> Path:
        return self.shared / "treadle"

    def folder(self, *names: str) -> Path:
        """Our folder, or one inside it, made on demand so that only the user can enter it."""
        path = self.shared
        for name in ("", "treadle", *names):
            path /= name
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path


def write_whole(path: Path, data: bytes) -> None:
    """Another window that reads the file meanwhile sees all of the old one, or all of the new."""
    draft = path.with_name(f"draft-{os.urandom(6).hex()}")
    draft.write_bytes(data)
    draft.rename(path)


def find_home() -> Home:
    return Home(Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().resolve())
