"""Requests about one resource take turns, in the order they came. Others run meanwhile."""

from weakref import WeakValueDictionary

import anyio


class Queues:
    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()

    def of(self, resource: str) -> anyio.Lock:
        return self._locks.setdefault(resource, anyio.Lock(fast_acquire=True))
