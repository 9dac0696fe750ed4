"""The shell and the variables that commands get: what the user expects, less the secrets."""

import logging
import os
import pwd
import re
import shlex
import shutil
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import anyio

from app_server.config.sandbox import EnvironmentPolicy
from app_server.processes.capture import relay
from app_server.processes.child import Launch, spawn
from app_server.processes.keepers import Keepers
from app_server.processes.programs import system_path
from app_server.scope import Scope

LOGIN_SECONDS = 5
CORE = frozenset({"HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"})
OF_ONE_SHELL = frozenset({"_", "HISTFILE", "OLDPWD", "PS1", "PWD", "SHLVL"})
WITHOUT_START_UP = {"bash": ["--norc"], "zsh": ["--no-rcs"]}

SECRET_NAME = re.compile(
    r"SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|AUTHORIZATION|WEBHOOK|(KEY|TOKEN)S?(_|\d*$)"
    r"|_(PASS|PAT|PWD|AUTH|DSN|JWT|COOKIE|HEADERS)$",
    re.I,
)
PASSWORD_IN_URL = re.compile(r"://[^/@\s:]*:[^/@\s]+@")
# Git refuses to run without its numbered keys. Without a proxy or a package index, a tool would
# quietly turn to another source.
NEEDED = re.compile(r"GIT_CONFIG_KEY_\d+|.*(PROXY|INDEX_URL|REGISTRY)", re.I)
# The marks set the variables apart from whatever a profile prints.
_REPORT = re.compile(r"\0ENVIRONMENT\0(.*?)\0END\0", re.S)

log = logging.getLogger(__name__)


@cache
def user_shell() -> str:
    """The shell that runs commands: the user's if it speaks Bash's language, or else Bash."""
    shell = _login_shell()
    if Path(shell).name in ("bash", "zsh") and os.access(shell, os.X_OK):
        return shell
    return shutil.which("bash", path="/bin:/usr/bin") or shutil.which("bash") or "/bin/sh"


def shell_argv(shell: str, script: str) -> list[str]:
    """No start-up file is read, since one could export the secrets that were filtered out."""
    return [shell, *WITHOUT_START_UP.get(Path(shell).name, ()), "-c", script]


class LoginEnvironment:
    """An editor started from a desktop lacks what the user's profile sets, so that is read once."""

    def __init__(self, owner: Scope, keepers: Keepers) -> None:
        self._owner = owner
        self._keepers = keepers
        self._variables = dict(os.environ)
        self._ready: anyio.Event | None = None

    @property
    def so_far(self) -> Mapping[str, str]:
        """Without waiting: the server's own, until the login shell has answered."""
        return self._variables

    async def variables(self) -> Mapping[str, str]:
        if self._ready is None:
            self._ready = anyio.Event()
            self._owner.spawn(self._read, self._ready)
        if not self._ready.is_set():
            await self._ready.wait()
        return self._variables

    async def _read(self, ready: anyio.Event) -> None:
        # As at a real login: a profile runs programs by name, and has no sandbox.
        env = {**os.environ, "PATH": system_path(), "HISTFILE": os.devnull}
        launch = Launch(_reporting_shell(), Path("/"), env, stdin="closed", stderr="discard")
        output: list[bytes] = []
        try:
            with anyio.fail_after(LOGIN_SECONDS):
                async with spawn(self._keepers, launch) as child:
                    await relay(child.stdout, child.exited, output.append)
        except OSError as error:
            log.warning("The login shell did not finish: %r", error)
        finally:
            if reports := _REPORT.findall(os.fsdecode(b"".join(output))):
                entries = (entry for entry in reports[-1].split("\0") if entry.find("=") > 0)
                self._variables = merge_login(os.environ, dict(x.split("=", 1) for x in entries))
            ready.set()


def _reporting_shell() -> list[str]:
    """It prints its variables after the login files, and again after those for interactive use.

    Version managers put their tools on PATH in the second kind, but that may also never return.
    """
    shell = _login_shell()
    report = r'printf "\0ENVIRONMENT\0"; /usr/bin/env -0; printf "END\0"'
    interactive = shlex.join(["exec", shell, "-i", "-c", report])
    known = Path(shell).name in ("bash", "zsh", "fish")
    return [shell, "-l", "-c", f"{report}; {interactive}" if known else report]


def merge_login(launched: Mapping[str, str], login: Mapping[str, str]) -> dict[str, str]:
    """The login shell fills the gaps. On PATH, what only the launch had comes first."""
    merged = {name: login[name] for name in login if name not in OF_ONE_SHELL} | dict(launched)
    if "PATH" in launched and "PATH" in login:
        ours, theirs = launched["PATH"].split(":"), login["PATH"].split(":")
        if missing := [entry for entry in theirs if entry not in ours]:
            # A profile means its additions to win over the system's folders, not over the user's.
            first = next((at for at, entry in enumerate(ours) if _is_system(entry)), len(ours))
            merged["PATH"] = ":".join(dict.fromkeys([*ours[:first], *missing, *ours[first:]]))
    return merged


def extended(env: Mapping[str, str], more: Mapping[str, str]) -> dict[str, str]:
    """A list of options, such as `MAVEN_OPTS`, is added to. Any other variable is replaced."""
    lists = {x: f"{env[x]} {more[x]}" for x in more if x.endswith("_OPTS") and x in env}
    return {**env, **more, **lists}


def filter_environment(
    variables: Mapping[str, str], policy: EnvironmentPolicy, keys: Collection[str | None] = ()
) -> dict[str, str]:
    """Apply `shell_environment_policy`. The variables named in `keys` are never inherited."""
    excluded = [*policy.exclude, *policy.filtering("exclude")]
    kept = {
        name: value
        for name, value in variables.items()
        if (policy.inherit == "all" or (policy.inherit == "core" and name in CORE))
        and name not in keys
        and name != "BASH_ENV"  # A start-up file, which `--norc` does not turn off.
        and (policy.ignore_default_excludes or not _looks_secret(name, value))
        and not _matches(name, excluded)
    } | policy.set
    for included in filter(None, (policy.include_only, policy.filtering("include"))):
        kept = {name: value for name, value in kept.items() if _matches(name, included)}
    return kept


@cache
def _looks_secret(name: str, value: str) -> bool:
    return bool(SECRET_NAME.search(name) or PASSWORD_IN_URL.search(value)) and not NEEDED.fullmatch(
        name
    )


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)


def _is_system(folder: str) -> bool:
    return folder.removeprefix("/usr").removeprefix("/local") in ("/bin", "/sbin")


def _login_shell() -> str:
    try:
        return os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    except KeyError:  # A container may run as a user who has no entry.
        return "/bin/sh"
