"""The script files that trusted hooks run.

A hook has no sandbox, and its hash covers only its command line. So the agent must not be able to
rewrite the script that the line names.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from app_server.config.schema import Config
from app_server.config.trust import project_root
from app_server.hooks.catalog import catalog_of
from app_server.hooks.definitions import CommandHandler
from app_server.sandbox.reach import writable_folders
from app_server.settings import Settings

_ROOT = re.compile(r"\$\(git rev-parse --show-toplevel[^)]*\)|`git rev-parse --show-toplevel`")
_CWD = re.compile(r"\$PWD\b|\$\{PWD\}|\$\(pwd\)")
# After one of these, the next word that is no option names the code to run.
_RUNNERS = re.compile(
    r"(ba|z|da|k)?sh|fish|python[\d.]*|node|deno|bun|tsx|npx|ruby|perl|php|lua|pwsh|uv|run"
    r"|source|\.|env|exec|nohup|timeout|command|if|then|else|do|!|\{"
)
_NO_PROGRAM = re.compile(r"-.*|\w+=.*|\d+[smh]?", re.S)


def scripts_run(config: Config, cwd: Path) -> list[str]:
    """The real paths of those that exist."""
    files = (x for line in _command_lines(config) for x in _files_named(line, config, cwd))
    return list(filter(None, map(_real_file, files)))


class KnownScripts:
    """Where each script's name led when a thread first had its hook.

    No sandbox can make a missing file or a link read-only, so these are checked instead.
    """

    def __init__(self) -> None:
        self._real: dict[Path, str | None] = {}

    def look(self, config: Config, cwd: Path) -> None:
        for line in _command_lines(config):
            for file in _files_named(line, config, cwd):
                self._real.setdefault(file, _real_file(file))

    def planted(self, line: str, config: Config, settings: Settings) -> Path | None:
        """A script of this line's that has since appeared, where commands can write."""
        writable = writable_folders(config, settings.cwd, settings)
        for file in _files_named(line, config, settings.cwd):
            real = _real_file(file)
            is_new = real not in (self._real.setdefault(file, real), None)
            if is_new and any(map(file.is_relative_to, writable)):
                return file
        return None


def _command_lines(config: Config) -> list[str]:
    hooks = catalog_of(config.hook_sources).hooks if config.hook_sources else []
    lines = [x.handler.command for x in hooks if x.runs and isinstance(x.handler, CommandHandler)]
    return [*lines, shlex.join(config.notify)]


def _files_named(line: str, config: Config, cwd: Path) -> Iterator[Path]:
    """A word with no slash or extension is a program on PATH, or else a runner's subcommand."""
    for word in programs_in(line):
        name = os.path.expanduser(os.path.expandvars(word))
        if "\1" in name:
            name = name.replace("\1", str(project_root(config, cwd)))
        if re.search(r"/|\.[a-z]+$", name):
            yield cwd / name


def _real_file(file: Path) -> str | None:
    return os.path.realpath(file) if os.path.isfile(file) else None


@lru_cache(maxsize=256)
def programs_in(line: str) -> tuple[str, ...]:
    """The words that may name code, and not data. U+0001 stands for the project's root."""
    lexer = shlex.shlex(
        _CWD.sub(".", _ROOT.sub("\1", line)), posix=True, punctuation_chars=";&|()\n"
    )
    lexer.whitespace, lexer.whitespace_split = " \t", True
    try:
        words = list(lexer)
    except ValueError:  # Unbalanced quotes, as in a here-document.
        words = line.split()
    commands = groupby(words, lambda word: not word.strip(";&|()\n"))
    return tuple(name for is_gap, each in commands if not is_gap for name in _programs(each))


def _programs(words: Iterable[str]) -> Iterator[str]:
    previous = ""
    for word in words:
        if re.fullmatch(r"-[a-z]*c", previous):
            yield from programs_in(word)
            return
        previous = word
        if not _NO_PROGRAM.fullmatch(word):
            yield word
            if not _RUNNERS.fullmatch(os.path.basename(word)):
                return
