"""The files outside a git folder that its settings make git run or obey."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from app_server.processes.git import ask_git
from app_server.processes.keepers import Keepers
from app_server.sandbox.access import git_folders

_KEYS = r"^(core\.(hookspath|fsmonitor)|include.*\.path)$"
_MAY_SET_THEM = re.compile(rb"hookspath|fsmonitor|include", re.I)
_USER_CONFIGS = ("~/.gitconfig", "~/.config/git/config", "/etc/gitconfig")
_MOVED_CONFIGS = ("$XDG_CONFIG_HOME/git/config", "$GIT_CONFIG_GLOBAL")


class Named(NamedTuple):
    """Real paths, which need not exist."""

    hook_folders: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


class GitSettings:
    def __init__(self, keepers: Keepers) -> None:
        self._keepers = keepers
        self._known: dict[str, tuple[list[int], Named]] = {}

    async def named_by(self, entry: str) -> Named:
        """`entry` is a `.git`. Git is asked again only when a file that it read has changed."""
        if not (folders := git_folders(entry)):
            return Named()
        configs = [f"{folders[0]}/config", f"{folders[-1]}/config.worktree"]
        moved = [x for x in map(os.path.expandvars, _MOVED_CONFIGS) if os.path.isabs(x)]
        configs += [*map(os.path.expanduser, _USER_CONFIGS), *moved]
        hooks = f"{folders[0]}/hooks"
        stamps, named = self._known.get(entry, ([], Named()))
        if stamps != _stamps([hooks, *configs, *named.files]):
            # Taken first, so that a change while git runs is seen next time.
            stamps = _stamps([hooks, *configs, *named.files])
            asks = any(map(_may_set_them, configs))
            named = await self._ask(entry, moved) if asks else Named()
            linked = [os.path.realpath(hooks)] if os.path.islink(hooks) else []
            named = Named((*named.hook_folders, *linked), (*named.files, *_link_targets(hooks)))
            self._known[entry] = stamps, named
        return named

    async def _ask(self, entry: str, more_configs: list[str]) -> Named:
        question = [
            word for x in more_configs if os.path.isfile(x) for word in ("-c", f"include.path={x}")
        ]
        question += [f"--git-dir={entry}", "config", "-z", "--show-origin", "--get-regexp", _KEYS]
        try:
            fields = (await ask_git(self._keepers, "/", *question)).split("\0")
        except OSError as error:
            raise OSError(f"The hooks of {entry} cannot be found and guarded: {error}") from None
        top, hook_folders, files = os.path.dirname(entry), [], []
        for origin, setting in zip(fields[::2], fields[1::2], strict=False):
            key, _, value = setting.partition("\n")
            if key == "core.hookspath":
                folder = _resolve(top, value)
                # Husky's hooks only call the files of the same names in the folder above.
                hook_folders.append(folder.removesuffix("/_"))
                files += _link_targets(folder)
            elif key == "core.fsmonitor":
                files += [_resolve(top, word) for word in value.split() if "/" in word]
            else:
                files.append(_resolve(os.path.dirname(origin.removeprefix("file:")), value))
        return Named(tuple(hook_folders), tuple(files))


def _resolve(folder: str, value: str) -> str:
    return os.path.realpath(os.path.join(folder, os.path.expanduser(value)))


def _link_targets(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [os.path.realpath(entry) for entry in entries if entry.is_symlink()]
    return []


def _may_set_them(config: str) -> bool:
    if os.path.isfile(config):
        with suppress(OSError), open(config, "rb") as file:
            return bool(_MAY_SET_THEM.search(file.read(1 << 20)))
    return False


def _stamps(paths: list[str]) -> list[int]:
    return [os.stat(path).st_ctime_ns if os.access(path, os.F_OK) else 0 for path in paths]
