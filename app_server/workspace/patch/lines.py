"""A file's lines as views of its bytes. A string for each would take several times its size."""

import codecs
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import overload


class View(Sequence[str]):
    """Strings that are made when they are asked for."""

    def __init__(self, length: int, make: Callable[[int], str]) -> None:
        self._indexes = range(length)
        self._make = make

    def __len__(self) -> int:
        return len(self._indexes)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        found = self._indexes[index]
        return self._make(found) if isinstance(found, int) else list(map(self._make, found))

    def __iter__(self) -> Iterator[str]:
        return map(self._make, self._indexes)

    def through(self, change: Callable[[str], str]) -> "View":
        make = self._make
        return View(len(self), lambda index: change(make(index)))

    def runs(self, wanted: list[str]) -> Iterator[int]:
        """The index of each place that has these strings, in a row."""
        first, index = hash(wanted[0]) & 0xFFFF, -1
        while True:
            try:
                index = self._hashes.index(first, index + 1)
            except ValueError:
                return
            if self[index] == wanted[0] and self[index : index + len(wanted)] == wanted:
                yield index

    @cached_property
    def _hashes(self) -> "array[int]":
        return array("H", (hash(text) & 0xFFFF for text in self))


class FileLines:
    """Lines end in LF or CRLF, or in CR if the file has no LF. A BOM belongs to no line."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        self._last_byte = b"\n" if b"\n" in data else b"\r"
        self._starts = array("I", [len(self.bom)])
        self._starts.extend(found.end() for found in re.finditer(self._last_byte, data))
        self.unterminated = self._starts[-1] < len(data)
        if self.unterminated:
            self._starts.append(len(data))
        self.count = len(self._starts) - 1

    def text(self, index: int) -> str:
        """Without its line end. Bytes that are not UTF-8 are escaped, and survive the way back."""
        line = self._data[self._starts[index] : self._starts[index + 1]]
        if line.endswith(self._last_byte):
            line = line[: -2 if line.endswith(b"\r\n") else -1]
        return line.decode(errors="surrogateescape")

    def end(self, index: int) -> str:
        """A last line that has none is given that of the line before."""
        if self.unterminated and index == self.count - 1:
            return self.end(index - 1) if index else "\n"
        is_crlf = self._data.endswith(b"\r\n", self._starts[index], self._starts[index + 1])
        return "\r\n" if is_crlf else self._last_byte.decode()

    def span(self, start: int, stop: int) -> memoryview:
        return memoryview(self._data)[self._starts[start] : self._starts[stop]]
