"""What the server asks of a keeper. It travels as `marshal` data."""

from typing import Any, NamedTuple

RECEIPT = b"received\n"  # The first report: the descriptors of the request have arrived.


class Supervision(NamedTuple):
    """Has the keeper answer some of the command's system calls. See `broker.py`."""

    program: bytes  # The seccomp program that sends those calls to the keeper.
    calls: dict[int, str]  # Their names, by number.
    seccomp_call: int  # The number of `seccomp` itself.
    own_network: bool
    sockets: str  # The folder in which a thread's keepers list its listening Unix sockets.
    private: dict[str, str]  # The folders that only this thread writes: inside, and on the host.
    # For `writes.py`: the file for its notes, and the folders in which writes are noted.
    writes: tuple[str, list[str]] | None = None


class Order(NamedTuple):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    terminal: bool = False  # Whether stdin becomes the controlling terminal.
    namespaces: int = 0  # How many there are to join.
    seccomp: bytes = b""  # A program to apply together with the Landlock rule set.
    offered: bytes = b""  # Readable on descriptor 3.
    supervision: tuple[Any, ...] = ()
    job: tuple[Any, ...] = ()  # A name in `jobs.py` and its arguments, to run instead of `argv`.
