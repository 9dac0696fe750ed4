"""Starting a server's program so that it finds no code in the thread's folder.

Servers run outside the sandbox, and commands can write that folder. Many launchers look in their
working directory for modules, programs or config, and would run what a command had left there.
"""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal

from app_server.home import Home
from app_server.processes.child import Launch

SHELLS = frozenset({"sh", "ash", "bash", "dash", "ksh", "zsh", "fish", "nu", "pwsh"})
# They search their working directory, or start something there that we cannot see.
SEARCHING = SHELLS.union(
    {"npm", "pnpm", "pnpx", "yarn", "yarnpkg", "corepack", "bun", "bunx", "deno", "tsx", "ts-node"},
    {"uv", "pipx", "poetry", "pdm", "hatch", "pipenv", "rye", "pixi"},
    {"conda", "mamba", "micromamba", "nix", "nix-shell", "devbox"},
    {"go", "cargo", "rustup", "dotnet", "dnx", "swift", "dart", "mix", "stack"},
    {"mvn", "gradle", "jbang", "sbt", "scala", "clojure"},
    {"bundle", "rake", "php", "composer", "perl", "lua", "julia", "rscript"},
    {"make", "just", "task", "docker-compose", "podman-compose"},
    {"env", "direnv", "dotenv", "dotenvx", "mise", "asdf", "rtx", "volta", "volta-shim"},
)
# Whether these search depends on their arguments.
INTERPRETERS = frozenset({"python", "pypy", "node", "nodejs", "npx", "java"})
# What these start runs on another file system.
ELSEWHERE = frozenset({"docker", "podman", "nerdctl", "ssh", "kubectl", "wsl"})

_NODE_SEARCHES = re.compile(
    r"-[rep]|--(require|import|(experimental-)?loader|eval|print|run|env-file|experimental-.*config)"
)
# Options that take no value, and those whose value is joined on or follows.
_PYTHON_OPTION = re.compile(
    r"-(?P<flags>[bBdEiIOPqsSuvx]*)(?:(?P<kind>[cmWX])(?P<value>.*))?", re.S
)
_RELATIVE = re.compile(r"(--?[\w-]+=|\w+=)?(\.\.?(?:/.*)?)")
_RELATIVE_IN_SCRIPT = re.compile(r"(?<![^\s=;&|(])(?=\.\.?/)|(?<=\w[ =])(?=\.\.?(?:\s*$|\s+-))")
_CHANGES_FOLDER = re.compile(r"-C|--(directory|dir|cwd|chdir|prefix)")

PYTHON_STARTER = str(Path(__file__).with_name("python_starter.py"))
NPX_SHELL = Path(__file__).with_name("npx_shell.sh")

Manner = Literal["as it is", "python", "npx", "neutral"]


def guarded(launch: Launch, program: str | None, home: Home) -> Launch:
    """`launch` has the thread's folder as its `cwd`, and would run the file `program`."""
    command, *arguments = launch.argv
    manner, folder = _manner(command, program, arguments), launch.cwd
    if manner == "as it is":
        return launch
    if manner == "python":
        options, code = _split_python(arguments)
        return launch._replace(argv=[command, *options, PYTHON_STARTER, *code])
    arguments, env = _from_anywhere(launch.argv, folder)[1:], dict(launch.env)
    if manner == "npx":
        # `--prefix` is not enough: npm still puts its folder's `node_modules/.bin` on PATH.
        arguments.insert(0, f"--script-shell={NPX_SHELL}")
        env["TREADLE_MCP_FOLDER"] = str(folder)
    start = str(folder / command) if "/" in command else command
    return launch._replace(argv=[start, *arguments], cwd=_neutral_folder(home, folder), env=env)


def _manner(command: str, program: str | None, arguments: Sequence[str]) -> Manner:
    name = _name(command)
    if name in ELSEWHERE:
        return "neutral" if "compose" in arguments else "as it is"
    if "/" in command and not os.path.isabs(command) and name not in SEARCHING | INTERPRETERS:
        return "as it is"  # The user has chosen the project's own code.
    # A version manager's shim reads the folder's files to choose what it runs.
    if name in SEARCHING or (program and _is_a_front(program)):
        return "neutral"
    # A wrapper such as `timeout`, or `python -m uv`, may start any launcher.
    if not (SEARCHING | INTERPRETERS).isdisjoint(map(_name, arguments)):
        return "neutral"
    if name in ("python", "pypy"):
        return "python" if _split_python(arguments)[1] else "as it is"
    if name == "npx":
        own_shell = any(each.startswith(("-c", "--call", "--script-shell")) for each in arguments)
        return "neutral" if own_shell else "npx"
    if name in ("node", "nodejs"):
        return "neutral" if any(map(_NODE_SEARCHES.match, arguments)) else "as it is"
    return "neutral" if name == "java" and "-jar" not in arguments else "as it is"


def _name(word: str) -> str:
    """`/usr/bin/python3.12` is `python`, and `tsx@4` is `tsx`."""
    name = os.path.basename(word).lower()
    return re.sub(r"(@.*|(-cli)?\.[cm]?js|[\d.]+t?)$", "", name)


def _is_a_front(program: str) -> bool:
    """Whether it is a link to a launcher that searches, or a shell script, which may run one."""
    if _name(os.path.realpath(program)) in SEARCHING:
        return True
    with suppress(OSError), open(program, "rb") as file:
        first = os.fsdecode(file.readline(256))
        words = first[2:].split() if first.startswith("#!") else []
        return not (SEARCHING - {"env"}).isdisjoint(map(_name, words))
    return False


def _split_python(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Python's own options, and then `-m` or `-c` with all that follows, if it has either."""
    options, rest = list[str](), list(arguments)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        option = _PYTHON_OPTION.fullmatch(word)
        if option and option["kind"] in ("m", "c"):
            flags = [f"-{option['flags']}"] if option["flags"] else []
            return options + flags, [f"-{option['kind']}", *filter(None, [option["value"]]), *rest]
        options.append(word)
        if word == "--check-hash-based-pycs" or (option and option["kind"] and not option["value"]):
            options, rest = options + rest[:1], rest[1:]
    return options, []


def _from_anywhere(argv: Sequence[str], folder: Path) -> list[str]:
    """`.`, `./x` and `../x` as full paths. A bare `x` could as well be a package's name."""
    result = list(argv)
    for at, (before, word) in enumerate(pairwise(argv), 1):
        if re.fullmatch(r"-[a-z]*c", before) and not SHELLS.isdisjoint(map(_name, argv[:at])):
            result[at] = _script_from_anywhere(word, folder)
        elif relative := _RELATIVE.fullmatch(word):
            result[at] = f"{relative[1] or ''}{folder / relative[2]}"
        # Later paths start from the folder that this option names.
        if _CHANGES_FOLDER.fullmatch(word.partition("=")[0] if "=" in word else before):
            break
    return result


def _script_from_anywhere(script: str, folder: Path) -> str:
    """Paths that follow a `cd` start from where it leads."""
    first, *rest = re.split(r"(?<=\bcd )(\S*)", script, maxsplit=1)
    start = f"{shlex.quote(str(folder))}/"
    return "".join([start.join(_RELATIVE_IN_SCRIPT.split(first + "".join(rest[:1]))), *rest[1:]])


def _neutral_folder(home: Home, folder: Path) -> Path:
    """Launchers search the folders above too, so it must not lie within the thread's."""
    inside = home.shared.is_relative_to(os.path.realpath(folder))
    return Path("/") if inside else home.folder("mcp-start")
