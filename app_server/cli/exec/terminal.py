"""All that `treadle exec` prints or reads passes through here.

Text from a model, a command or a file is shown and never obeyed: no control character in it reaches
the terminal, so it cannot move the cursor, set the clipboard or disguise a command.
"""

import json
import os
import re
import sys
import termios
from collections.abc import Sequence
from typing import Literal, NamedTuple, TextIO

import anyio

from app_server.cli import discard_output

Style = Literal["plain", "bold", "dim", "red", "green", "yellow", "cyan"]
Colour = Literal["auto", "always", "never"]

_CODES: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
# Controls but for tab and newline; marks that reorder text; and what UTF-8 cannot encode.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With each control character spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


class Chosen(NamedTuple):
    choice: str | None  # None if the user's input has ended.
    reason: str = ""


class Terminal:
    def __init__(self, colour: Colour = "auto", *, may_ask: bool = True) -> None:
        on_screen = os.isatty(2)
        self.interactive = may_ask and on_screen and os.isatty(0)
        fit = on_screen and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._coloured = colour == "always" or (colour == "auto" and fit)
        self._open_line: TextIO | None = None  # The stream whose last line has no end yet.

    def answer(self, text: str) -> None:
        self._write(sys.stdout, printable(text))

    def record(self, value: object) -> None:
        """One line of JSON. It is in ASCII, which keeps control characters escaped here too."""
        self._write(sys.stdout, json.dumps(value, separators=(",", ":")) + "\n")

    def aside(self, text: str, style: Style = "plain") -> None:
        """A piece of streamed text that is not the answer."""
        self._write(sys.stderr, printable(text), style)

    def line(self, text: str, style: Style = "plain", prefix: str = "") -> None:
        """Further lines of `text` are indented, so that none can pass for a line of ours."""
        self.end_line()
        indent = prefix if not prefix.strip("│ ") else " " * len(prefix)
        self._write(sys.stderr, prefix + printable(text).replace("\n", "\n" + indent), style)
        self.end_line()

    def note(self, text: str) -> None:
        self.line(text, "dim")

    def error(self, text: str) -> None:
        self.line(text, "red", "error: ")

    def end_line(self) -> None:
        if self._open_line:
            self._write(self._open_line, "\n")

    async def choose(self, question: str, choices: Sequence[str], explained: str = "") -> Chosen:
        """Ask until the user types a choice, or its first word or letter.

        A reason may follow the choice that is `explained`.
        """
        menu = " / ".join(f"[{x[0]}]{x[1:]}{', and why' * (x == explained)}" for x in choices)
        while True:
            self.end_line()
            termios.tcflush(0, termios.TCIFLUSH)  # What was typed ahead answers nothing.
            self.aside(f"{question} {menu}: ", "yellow")
            await anyio.wait_readable(0)
            typed = os.read(0, 4096).decode(errors="replace")
            if not typed:
                return Chosen(None)
            self._open_line = None
            first, reason, *_ = *re.split(r"[\s,:.]+", typed.strip(), maxsplit=1), ""
            for choice in choices:
                begins = first.lower() in (choice[0], choice.split()[0])
                if begins and choice == explained:
                    return Chosen(choice, reason)
                if (begins and not reason) or typed.strip().lower() == choice:
                    return Chosen(choice)

    def _write(self, stream: TextIO | None, text: str, style: Style = "plain") -> None:
        if not text or stream is None:
            return
        if self._open_line not in (None, stream):
            self.end_line()
        self._open_line = None if text.endswith("\n") else stream
        if self._coloured and style != "plain":
            text = f"\x1b[{_CODES[style]}m{text}\x1b[0m"
        try:
            stream.buffer.write(text.encode(stream.encoding, "replace"))
            stream.buffer.flush()
        except OSError as error:
            discard_output(stream.fileno())
            if stream is not sys.stdout:
                return  # The work can go on with nobody watching it.
            if isinstance(error, BrokenPipeError):
                raise
            raise OSError(f"cannot write to stdout: {error.strerror}") from None
