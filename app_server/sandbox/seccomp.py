"""The seccomp programs: the system calls that would reach past namespaces or Landlock."""

import errno
import platform
import socket
import struct
from collections.abc import Iterable
from functools import cache

from app_server.processes.keeper.notes import CALLS, WRITING

# The kernel's audit value for each machine, and its column in `NUMBERS`.
MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
    "creat": (85, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "lchown": (94, None),
    "link": (86, None),
    "linkat": (265, 37),
    "listen": (50, 201),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "request_key": (249, 218),
    "rmdir": (84, None),
    "seccomp": (317, 277),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "shmat": (30, 196),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}

KEYRING = ("add_key", "keyctl", "request_key")
SUPERVISED = ("connect", "listen")
# Landlock has no say over a file's owner or attributes, nor over System V IPC.
BEYOND_LANDLOCK = (
    *(name for name in NUMBERS if "chown" in name or "attr" in name),
    *("msgrcv", "msgsnd", "shmat"),
)
# Nor over its mode and times, which a command that writes cannot do without.
MODE_AND_TIMES = tuple(name for name in NUMBERS if "chmod" in name or "time" in name)
TERMINAL_INJECTION = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX
SET_FILE_FLAGS = (0x40086602, 0x401C5820)  # FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR
AF_NETLINK = 16
O_ACCMODE, O_TRUNC = 0o3, 0o1000
X32_CALLS = 0x40000000

LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, MACHINE, ARGUMENTS = 0, 4, 16  # Offsets in `struct seccomp_data`.
ALLOW, NOTIFY, KILL = 0x7FFF0000, 0x7FC00000, 0x80000000
DENY, ABSENT = 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS

# An operation, its operand, and how many instructions to skip if a test holds and if it does not.
Instruction = tuple[int, int, int, int]


def supported() -> bool:
    return platform.machine() in MACHINES


@cache
def program(
    *, internet: bool, unix: bool = False, landlock: bool = False, writes: bool = False
) -> bytes:
    """`internet` allows IP sockets, which a network namespace may still keep to loopback.

    `unix` allows Unix sockets, which is safe only together with `supervising_program`. `writes` is
    for a command under Landlock that has a folder to write in.
    """
    connected = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
    # A datagram can be sent to any address, with no call that the keeper sees.
    only_connected = _on_argument(1, connected, ALLOW, DENY, 0xF)
    families = (socket.AF_INET, socket.AF_INET6, AF_NETLINK) if internet else ()
    unix_stream = [
        (LOAD, ARGUMENTS, 0, 0),
        (IF_EQUAL, socket.AF_UNIX, 0, len(only_connected)),
        *only_connected,
    ]
    checks = {
        # A Unix socket reaches any daemon whose path is visible, on a read-only mount too.
        "socket": [*unix_stream * unix, *_on_argument(0, families, ALLOW, DENY)],
        "socketpair": only_connected,
        "ioctl": _on_argument(1, TERMINAL_INJECTION + SET_FILE_FLAGS * landlock, DENY, ALLOW),
        # It makes sockets unseen by seccomp. Programs do without it when it seems to be absent.
        "io_uring_setup": [_return(ABSENT)],
    } | {name: [_return(DENY)] for name in KEYRING + BEYOND_LANDLOCK * landlock}
    if landlock:
        checks |= {name: [_return(DENY)] for name in ("truncate", *MODE_AND_TIMES * (not writes))}
        # Before Linux 6.2, Landlock lets a file that is opened for reading be truncated.
        checks["open"] = _on_argument(1, (O_TRUNC, O_TRUNC | 3), DENY, ALLOW, O_ACCMODE | O_TRUNC)
        checks["openat"] = _on_argument(2, (O_TRUNC, O_TRUNC | 3), DENY, ALLOW, O_ACCMODE | O_TRUNC)
        checks["openat2"] = [_return(ABSENT)]
    return _assemble(checks)


@cache
def supervising_program(*, writes: bool = False) -> bytes:
    """Hands the keeper the calls in `SUPERVISED`, and with `writes` those that change a file."""
    checks = {name: [_return(NOTIFY)] for name in SUPERVISED}
    for name, (*_, flags) in CALLS.items() if writes else ():
        always = [_return(NOTIFY)]
        checks[name] = always if flags is None else _on_argument(flags, [0], ALLOW, NOTIFY, WRITING)
    return _assemble(checks)


@cache
def supervised_calls() -> dict[int, str]:
    numbers = {name: number_of(name) for name in (*SUPERVISED, *CALLS)}
    return {number: name for name, number in numbers.items() if number is not None}


def number_of(name: str) -> int | None:
    """None if this machine has no such call."""
    return NUMBERS[name][MACHINES[platform.machine()][1]]


def _assemble(checks: dict[str, list[Instruction]]) -> bytes:
    audit = MACHINES[platform.machine()][0]
    # Calls of another architecture have other numbers, and so would pass every check.
    code = [(LOAD, MACHINE, 0, 0), (IF_EQUAL, audit, 1, 0), _return(KILL)]
    code += [(LOAD, NUMBER, 0, 0), (IF_AT_LEAST, X32_CALLS, 0, 1), _return(ABSENT)]
    for name, check in checks.items():
        if (number := number_of(name)) is not None:
            code += [(IF_EQUAL, number, 0, len(check)), *check]
    code.append(_return(ALLOW))
    return b"".join(struct.pack("HBBI", op, yes, no, operand) for op, operand, yes, no in code)


def _on_argument(
    index: int, values: Iterable[int], among: int, otherwise: int, mask: int = 0xFFFFFFFF
) -> list[Instruction]:
    code = [(LOAD, ARGUMENTS + 8 * index, 0, 0), (AND, mask, 0, 0)]
    for value in values:
        code += [(IF_EQUAL, value, 0, 1), _return(among)]
    return [*code, _return(otherwise)]


def _return(action: int) -> Instruction:
    return (RETURN, action, 0, 0)
