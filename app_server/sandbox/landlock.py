"""The fallback on Linux. Landlock can grant but not carve out, so it cannot protect a `.git`.

Commands therefore write only their temporary folder, unless the user chose the weaker sandbox.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from app_server.processes.child import Confinement, Launch
from app_server.processes.keeper.libc import call, libc
from app_server.sandbox import seccomp
from app_server.sandbox.access import Access, ancestors, is_within

SYS_CREATE_RULESET, SYS_ADD_RULE = 444, 445
ASK_VERSION = PATH_BENEATH = 1
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_DIR, REMOVE_FILE = (1 << bit for bit in range(6))
MAKE_DIR, MAKE_FILE, MAKE_LINK, TRUNCATE = 1 << 7, 1 << 8, 1 << 12, 1 << 14
MAKE_DEVICES = 1 << 6 | 1 << 11
EVERYTHING = (1 << 15) - 1 & ~MAKE_DEVICES
RIGHTS_BY_VERSION = {1: (1 << 13) - 1, 2: (1 << 14) - 1, 3: (1 << 15) - 1}
SCOPES, SCOPES_VERSION = 0b11, 6  # Abstract sockets and signals stay inside the sandbox.

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty")
SCRATCH = "/dev/shm"  # Semaphores are files there.
SCRATCH_RIGHTS = (
    READ_FILE | WRITE_FILE | TRUNCATE | MAKE_FILE | MAKE_DIR | MAKE_LINK | REMOVE_FILE | REMOVE_DIR
)


@contextmanager
def wrap(launch: Launch, access: Access, weaker: bool) -> Iterator[Launch]:
    """Raises `OSError` on a kernel without Landlock."""
    version = call(libc.syscall, SYS_CREATE_RULESET, 0, 0, ASK_VERSION)
    handled = RIGHTS_BY_VERSION[min(version, 3)]
    attributes = struct.pack("QQQ", handled, 0, SCOPES if version >= SCOPES_VERSION else 0)
    ruleset = call(libc.syscall, SYS_CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for path, rights in _grants(access, weaker):
            # A path that has gone, or is closed to us, is simply not granted.
            with suppress(OSError):
                _grant(ruleset, path, rights & handled)
        filters = seccomp.program(internet=access.network, landlock=True, writes=weaker)
        yield launch._replace(confinement=Confinement(landlock=(ruleset, filters)))
    finally:
        os.close(ruleset)


def _grants(access: Access, weaker: bool) -> Iterator[tuple[str, int]]:
    yield "/", READ_DIR
    yield from ((device, WRITE_FILE | TRUNCATE) for device in DEVICES)
    if not any(is_within(path, SCRATCH) for path in (*access.rules, str(access.cwd))):
        yield SCRATCH, SCRATCH_RIGHTS
    assert access.temp
    writable = [path for path, mode in access.rules.items() if mode == "write"]
    yield access.temp.tmpdir, EVERYTHING
    # To hide a path, grant all that lies beside it and beside each folder above it.
    hidden = [path for path, mode in access.rules.items() if mode == "hidden"]
    split = {folder for path in hidden for folder in ancestors(path)}
    readable = set(access.rules)
    for folder in split:
        with suppress(OSError):
            readable.update(os.path.join(folder, name) for name in os.listdir(folder))
    for path in readable - split:
        if access.mode(path) != "hidden":
            writes = weaker and any(is_within(path, root) for root in writable)
            whole = (
                EVERYTHING if os.path.isdir(path) else READ_FILE | EXECUTE | WRITE_FILE | TRUNCATE
            )
            yield path, whole if writes else READ_FILE | EXECUTE


def _grant(ruleset: int, path: str, rights: int) -> None:
    # Following a link could grant a hidden target. An open one is granted where it lies.
    fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        call(libc.syscall, SYS_ADD_RULE, ruleset, PATH_BENEATH, struct.pack("=Qi", rights, fd), 0)
    finally:
        os.close(fd)
