"""Reading secrets from files, variables and config. All of a server's threads share the results.

This is asked around every call, so a file or folder is read again only when its stamp has changed.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

from app_server.config.schema import Config
from app_server.home import Home
from app_server.secrets import places
from app_server.secrets.formats import Format, assignments, json_tree
from app_server.secrets.recognition import Secret, secret_named, secrets_among, secrets_in_urls
from app_server.text import decode, read_bytes, read_text

# File times come from a coarse clock, so a second write this soon may leave the same stamp.
SETTLING_NS = 20_000_000
MOST_REMEMBERED = 4096

Files = Mapping[str, Format]
Result = TypeVar("Result")


class SecretSources:
    def __init__(self, home: Home) -> None:
        self._own_files = {
            f"{folder}/auth.json": json_tree for folder in (home.private, home.shared)
        }
        self._variables: Mapping[str, str] = {}
        self.use_variables(os.environ)

    def use_variables(self, variables: Mapping[str, str]) -> None:
        """Those of the login shell take the place of the server's own, once they are known."""
        if variables is not self._variables:
            self._variables = variables
            self._user_files = places.files_of_user(variables) | self._own_files
            self._in_variables = tuple(secrets_among(sorted(variables.items())))

    def of_user(self, config: Config) -> Iterator[Secret]:
        yield from self._in_variables
        yield from _in_config(config, self._variables)
        yield from in_files(files_in(os.path.expanduser("~")))
        yield from in_files(self._user_files)


def in_files(files: Files) -> Iterator[Secret]:
    for path, format in files.items():
        yield from _by_stamp(_read, path, format) or ()


def in_text(text: str, format: Format) -> list[Secret]:
    found: list[Secret] = []
    with suppress(ValueError, RecursionError):
        found += secrets_among(format(text))
    return [*found, *secrets_in_urls(text)]


def files_in(folder: str) -> Files:
    """The credential files that may be in this folder, going by its list of names."""
    return _by_stamp(_list, folder) or {}


def git_config(git: str) -> Files:
    """`git` is a repository's own folder, or the file that points to it."""
    return _by_stamp(_git_config, git) or {}


def _by_stamp(read: Callable[..., Result], path: str, *more: object) -> Result | None:
    """None if there is nothing to read at `path`."""
    if not os.access(path, os.R_OK):  # Most are absent, and an exception costs more than this.
        return None
    try:
        status = os.stat(path)
        if 0 <= time.time_ns() - status.st_ctime_ns < SETTLING_NS:
            return read(path, *more)
        stamp = status.st_ino, status.st_size, status.st_ctime_ns
        result: Result = _remembered(stamp, read, path, *more)
    except OSError:
        return None
    return result


@lru_cache(maxsize=MOST_REMEMBERED)
def _remembered(stamp: object, read: Callable[..., Result], *arguments: object) -> Result:
    return read(*arguments)


def _read(path: str, format: Format) -> tuple[Secret, ...]:
    data = read_bytes(path)
    found = in_text(decode(data), format) if data else []
    return tuple(secret._replace(file=path) for secret in found)


def _list(folder: str) -> Files:
    paths = (os.path.join(folder, name) for name in sorted(os.listdir(folder)))
    return {file: format for path in paths for file, format in places.files_at(path)}


def _git_config(git: str) -> Files:
    if os.path.isfile(git):
        git = os.path.join(os.path.dirname(git), read_text(git).removeprefix("gitdir:").strip())
        with suppress(OSError):  # A linked worktree shares the config of its main one.
            git = os.path.join(git, read_text(f"{git}/commondir").strip())
    return {f"{git}/config": assignments}


def _in_config(config: Config, variables: Mapping[str, str]) -> Iterator[Secret]:
    """What config says is a credential, whatever it is called, and what looks like one there."""
    names = config.key_variables()
    certain: list[tuple[str, str | None]] = []
    tables: list[Mapping[str, str]] = [config.shell_environment_policy.set]
    for name, provider in config.model_providers.items():
        certain.append((f"{name}.bearer_token", provider.experimental_bearer_token))
        tables += [provider.http_headers, provider.query_params]
        tables.append({f"{name}.url": provider.base_url or ""})
    for name, server in config.mcp_servers.items():
        names.update(filter(None, [server.bearer_token_env_var, *server.env_http_headers.values()]))
        certain.append((f"{name}.client_secret", server.oauth.client_secret))
        tables += [server.env, server.http_headers]
        tables.append({f"{name}.url": " ".join([server.url or "", *server.args])})
    for name, value in [*((name, variables.get(name)) for name in sorted(names)), *certain]:
        yield from secret_named(name, value) if value else ()
    for table in tables:
        yield from secrets_among(table.items())
