"""The bubblewrap back end: each rule of an `Access` becomes a mount."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import anyio

from app_server.processes.capture import read_all
from app_server.processes.child import Confinement, Launch, spawn
from app_server.processes.keepers import Keepers
from app_server.processes.programs import find_program
from app_server.sandbox import seccomp
from app_server.sandbox.access import Access, ancestors, is_within

SCRATCH = "/dev/shm"  # Part of the /dev that each command gets to itself.


async def open_network(keepers: Keepers, bwrap: str) -> tuple[int, int]:
    """Descriptors of a new network namespace with only loopback, and of the user namespace over it.

    They keep both alive once the process that made them has gone. Bubblewrap makes them because
    some distributions let no other program do so.
    """
    argv = [bwrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "--info-fd", "1"]
    # Bubblewrap closes the descriptor that it reports on, so the shell's news comes on stderr.
    launch = Launch([*argv, "/bin/sh", "-c", "echo >&2; read _"], Path("/"), {})
    async with spawn(keepers, launch) as child:
        try:
            news = await child.stderr.receive()
        except anyio.EndOfStream:
            news = b""
        if news != b"\n":
            said = (news + await read_all(child, child.stderr)).decode(errors="replace").strip()
            raise OSError(said or f"{bwrap} exited with code {child.returncode}")
        pid = json.loads(b"".join(child.stdout.pending()))["child-pid"]
        user, net = (os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net"))
        return user, net


def wrap(launch: Launch, access: Access, bwrap: str, network: Sequence[int], proc: bool) -> Launch:
    """`network` is from `open_network`, or empty for the host's.

    There is no `--die-with-parent`, which would end a server that the command leaves running. The
    keeper sees to the whole tree. Nor `--new-session`: the keeper has already made one.
    """
    argv = [bwrap, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
    # Bubblewrap starts outside the sandbox, where these could have it load a command's library.
    loader = {name: value for name, value in launch.env.items() if name.startswith("LD_")}
    argv += [word for variable in loader.items() for word in ("--setenv", *variable)]
    argv += ["--seccomp", "3", *_mounts(access, proc), "--chdir", str(launch.cwd), "--"]
    if launch.terminal:
        # If bubblewrap itself were on the terminal, Ctrl-C would end it instead of the command.
        argv += [find_program("setsid") or "setsid", "-c"]
    filters = seccomp.program(internet=True, landlock=False)
    return launch._replace(
        argv=[*argv, *launch.argv],
        env={name: value for name, value in launch.env.items() if name not in loader},
        confinement=Confinement(network, offered=filters, claims_terminal=True),
    )


def _mounts(access: Access, proc: bool) -> list[str]:
    rules = {path: mode for path, mode in access.rules.items() if os.path.exists(path)}
    # A mount point cannot be renamed, but a plain folder above it could be, which would carry a
    # guarded path out from under its rule before the next command.
    above = {folder for path in rules for folder in ancestors(path)}
    rules |= {folder: "write" for folder in above if access.mode(folder) == "write"}
    hidden = [path for path, mode in rules.items() if mode == "hidden"]
    mounts = ["--bind" if rules.pop("/") == "write" else "--ro-bind", "/", "/", "--dev", "/dev"]
    # A container may forbid a new /proc. The host's must not show through in its place.
    mounts += ["--proc" if proc else "--tmpfs", "/proc"]
    seals = []
    # Masks come last, so that a link swapped in by a running command cannot uncover one.
    for path in sorted(rules, key=lambda path: (any(is_within(path, h) for h in hidden), path)):
        if rules[path] != "hidden":
            mounts += ["--bind" if rules[path] == "write" else "--ro-bind", path, path]
        elif os.path.isdir(path):
            mounts += ["--tmpfs", path]
            seals += ["--remount-ro", path]
        else:
            mounts += ["--ro-bind", "/dev/null", path]
    return mounts + seals
