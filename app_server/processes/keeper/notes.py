"""The system calls that change files, and the notes that a keeper takes of them."""

import os
import struct

# The file starts with the keeper's process id. Then each note has a kind, a time, the file's inode
# (0 if it is absent), mode, links, size and time of change before the call, and the path's length.
HEADER, NOTE = struct.Struct("q"), struct.Struct("cqQIQqqI")
WRITE, CHMOD, CREATE, REMOVE, MOVE_FROM, MOVE_TO = b"w", b"m", b"c", b"r", b"f", b"t"
# The kinds whose end inotify reports. CHMOD stands for any change in place that closes no writer.
REPORTED = (WRITE, REMOVE, MOVE_FROM, MOVE_TO)
CONTESTED = b"x"  # Not a call: someone else has written the path too.
INCOMPLETE = 0o400  # The file's mode once a note is missing. Setting it needs no disk space.

# For each call: its kind, and which arguments are the folder, the path and the flags of an open.
CALLS: dict[str, tuple[bytes, int | None, int | None, int | None]] = {
    "open": (WRITE, None, 0, 1),
    "openat": (WRITE, 0, 1, 2),
    "openat2": (WRITE, 0, 1, None),
    "creat": (WRITE, None, 0, None),
    "truncate": (CHMOD, None, 0, None),
    "chmod": (CHMOD, None, 0, None),
    "fchmod": (CHMOD, 0, None, None),
    "fchmodat": (CHMOD, 0, 1, None),
    "fchmodat2": (CHMOD, 0, 1, None),
    "mkdir": (CREATE, None, 0, None),
    "mkdirat": (CREATE, 0, 1, None),
    "mknod": (CREATE, None, 0, None),
    "mknodat": (CREATE, 0, 1, None),
    "link": (CREATE, None, 1, None),
    "linkat": (CREATE, 2, 3, None),
    "symlink": (CREATE, None, 1, None),
    "symlinkat": (CREATE, 1, 2, None),
    "rmdir": (REMOVE, None, 0, None),
    "unlink": (REMOVE, None, 0, None),
    "unlinkat": (REMOVE, 0, 1, None),
    "rename": (MOVE_FROM, None, 0, None),
    "renameat": (MOVE_FROM, 0, 1, None),
    "renameat2": (MOVE_FROM, 0, 1, None),
}
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
