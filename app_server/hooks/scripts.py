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
    files = (x for line in command_lines(config) for x in files_named(line, config, cwd))
    return list(filter(None, map(real_file, files)))


def command_lines(config: Config) -> list[str]:
    hooks = catalog_of(config.hook_sources).hooks if config.hook_sources else []
    lines = [x.handler.command for x in hooks if x.runs and isinstance(x.handler, CommandHandler)]
    return [*lines, shlex.join(config.notify)]


def files_named(line: str, config: Config, cwd: Path) -> Iterator[Path]:
    """A word with no slash or extension is a program on PATH, or else a runner's subcommand."""
    for word in programs_in(line):
        name = os.path.expanduser(os.path.expandvars(word))
        if "\1" in name:
            name = name.replace("\1", str(project_root(config, cwd)))
        if re.search(r"/|\.[a-z]+$", name):
            yield Path(os.path.realpath(cwd), name)


def real_file(file: Path) -> str | None:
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
