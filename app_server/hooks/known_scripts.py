"""Which of the scripts that hooks name are the user's own.

No sandbox can make a missing file or a link read-only. So where commands can write, what each name
leads to is noted before the agent works. The notes are in the home, for every thread and window.
A script that then appears is a stranger until the user accepts it, unless they had the same bytes
there before, as after a change of branch.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from app_server.config.schema import Config
from app_server.config.worktrees import place_of
from app_server.home import Home, write_whole
from app_server.hooks.scripts import files_named, real_file
from app_server.sandbox.reach import exposed_roots, is_reached, writable_folders
from app_server.settings import Settings

FOLDER = "hook-scripts"


class Note(NamedTuple):
    real: str | None = None  # None while no file has the name.
    digest: str | None = None  # Of the latest file that the user had there.


class KnownScripts(NamedTuple):
    home: Home

    def strangers(
        self, lines: Iterable[str], config: Config, cwd: Path, settings: Settings | None = None
    ) -> list[Path]:
        """Those that the agent may have written. It notes the others as they now are."""
        roots = exposed_roots(writable_folders(config, cwd, settings))
        files = {x: line for line in lines for x in files_named(line, config, cwd)}
        watched = [x for x in files if is_reached(x, roots) or self._place_of_note(x).exists()]
        for line in {files[x] for x in watched if not self._place_of_note(x).exists()}:
            self._inherit_notes(line, config, cwd)
        return [file for file in watched if not self._is_known(file)]

    def accept(self, file: Path) -> None:
        self._write(file, _look_at(file))

    def _inherit_notes(self, line: str, config: Config, cwd: Path) -> None:
        """An agent that has worked in a folder above could have made what the line names here."""
        here = list(files_named(line, config, cwd))
        for folder in Path(os.path.realpath(cwd)).parents:
            for file, namesake in zip(here, files_named(line, config, folder), strict=False):
                if self._read(file) is None and (noted := self._read(namesake)):
                    self._write(file, Note(None, noted.digest))

    def _is_known(self, file: Path) -> bool:
        noted, now = self._read(file), _look_at(file)
        digests = [noted and noted.digest]
        if (place := place_of(file)) and file.is_relative_to(place.root):
            # A worktree starts as a copy, and what is made in it can be applied to the checkout.
            original = place.checkout / file.relative_to(place.root)
            if not self._is_known(original) and noted is None:
                self._write(file, noted := Note())
            digests.append((self._read(original) or Note()).digest)
        if noted and now.real is None:
            now = Note(None, noted.digest)
        elif noted and now.real != noted.real and now.digest not in digests:
            return False
        if now != noted:
            self._write(file, now)
        return True

    def _read(self, file: Path) -> Note | None:
        try:
            return Note(*json.loads(self._place_of_note(file).read_bytes()))
        except FileNotFoundError:
            return None
        except ValueError:  # It was cut short, so it vouches for nothing.
            return Note()

    def _write(self, file: Path, note: Note) -> None:
        self.home.folder(FOLDER)
        write_whole(self._place_of_note(file), json.dumps(note).encode())

    def _place_of_note(self, file: Path) -> Path:
        return self.home.private / FOLDER / hashlib.sha256(os.fsencode(file)).hexdigest()


def _look_at(file: Path) -> Note:
    try:
        real = real_file(file)
        return Note(real, _digest(real, os.stat(real).st_ctime_ns)) if real else Note()
    except OSError:  # Then it is the same as no other.
        return Note(os.path.realpath(file), os.urandom(8).hex())


@lru_cache(maxsize=64)
def _digest(real: str, changed_at: int) -> str:
    """`changed_at` is for the cache: the file may be a large program."""
    with open(real, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
