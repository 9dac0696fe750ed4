"""Ids and times, as the wire has them."""

import os
import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_id() -> str:
    """A UUIDv7 whose order is that of its making, to a fraction of a millisecond."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    stamp = f"{milliseconds:012x}"
    tail = f"{int.from_bytes(os.urandom(8)) >> 2 | 1 << 63:016x}"
    return f"{stamp[:8]}-{stamp[8:]}-7{rest * 4096 // 1_000_000:03x}-{tail[:4]}-{tail[4:]}"
