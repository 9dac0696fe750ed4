"""Work that needs a process inside the sandbox's user namespace, where it may mount and unshare.

A job gives a value and some descriptors, which go to the server over the socket on its stdin.
"""

import fcntl
import marshal
import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from app_server.processes.keeper.libc import call, libc

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
MS_NOSUID, MS_NODEV, MS_REMOUNT = 2, 4, 32
SIOCSIFFLAGS, IFF_UP = 0x8914, 1

Outcome = tuple[Any, list[int]]


def run(name: str, *arguments: Any) -> None:
    value, fds = JOBS[name](*arguments)
    socket.send_fds(socket.socket(fileno=0), [marshal.dumps(value)], fds)


def _new_network() -> Outcome:
    """A network namespace with only loopback, then its tables of TCP sockets."""
    call(libc.unshare, CLONE_NEWNET)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    fds = [os.open("/proc/self/ns/net", os.O_RDONLY)]
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError):
            fds.append(os.open(f"/proc/self/net/{table}", os.O_RDONLY))
    return None, fds


def _new_sockets(family: int, count: int) -> Outcome:
    """A socket stays in the network namespace where it was made, whoever then holds it."""
    return None, [socket.socket(family).detach() for _ in range(count)]


def _mount_overlays(overlays: list[tuple[str, str]]) -> Outcome:
    """A mount namespace. For each real folder and store, `STORE/merged` shows the two as one.

    The value lists the stores for which that worked.
    """
    call(libc.unshare, CLONE_NEWNS)
    mounted = []
    for real, store in overlays:
        with suppress(OSError):
            # Named by descriptor, since a comma or a colon in a path would be taken for syntax.
            lower = f"/proc/self/fd/{os.open(real, os.O_PATH | os.O_DIRECTORY)}"
            os.chdir(store)
            options = f"lowerdir={lower},upperdir=upper,workdir=work,userxattr".encode()
            call(libc.mount, b"overlay", b"merged", b"overlay", MS_NOSUID | MS_NODEV, options)
            mounted.append(store)
    return mounted, [os.open("/proc/self/ns/mnt", os.O_RDONLY)]


def _refresh_overlays(stores: list[str]) -> Outcome:
    """An overlay remembers what its real folder held. Remounting makes it look again."""
    for store in stores:
        merged = os.fsencode(f"{store}/merged")
        call(libc.mount, None, merged, None, MS_REMOUNT | MS_NOSUID | MS_NODEV, None)
    return None, []


JOBS: dict[str, Callable[..., Outcome]] = {
    "new network": _new_network,
    "new sockets": _new_sockets,
    "mount overlays": _mount_overlays,
    "refresh overlays": _refresh_overlays,
}
