"""What a run is asked to do: its arguments, stdin and the files that they name, all checked."""

import json
import os
import select
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app_server.cli.exec.options import Options, UsageError
from app_server.cli.exec.terminal import Terminal
from app_server.text import decode
from app_server.workspace.images import read_image
from protocol import turns
from protocol.errors import RpcError
from protocol.inputs import LocalImageInput, TextInput, UserInput

MAX_BYTES = 1 << 20
STDIN_SECONDS = 3


class AnswerFile:
    """Where `--output-last-message` writes."""

    def __init__(self, path: Path) -> None:
        self._path, self._real = path, os.path.realpath(path)
        place = path if path.exists() else Path(self._real).parent
        if path.is_dir() or not (path.exists() or place.is_dir()) or not os.access(place, os.W_OK):
            raise UsageError(f"--output-last-message: cannot write {path}")

    def write(self, answer: str) -> None:
        # We have no sandbox, so a link that a command has planted could lead anywhere.
        if os.path.realpath(self._path) != self._real:
            raise RpcError(f"{self._path} now leads elsewhere, so the answer is not written there")
        try:
            self._path.write_bytes(answer.encode(errors="replace"))
        except OSError as error:
            raise RpcError(f"cannot write {self._path}: {error.strerror}") from None


@dataclass(frozen=True)
class Task:
    options: Options
    cwd: Path
    input: list[UserInput]  # Empty for a review, and for a fork that is only to be made.
    review: turns.ReviewTarget | None
    schema: dict[str, Any] | None
    answer_file: AnswerFile | None
    warnings: list[str]


def read_task(options: Options, terminal: Terminal) -> Task:
    schema = _schema(options.output_schema) if options.output_schema else None
    answer_file = AnswerFile(path) if (path := options.output_last_message) else None
    attached, warnings = _images(options)
    text = _text(options, terminal)
    review = _review(options, text) if options.form == "review" else None
    only_forks = options.form == "fork" and options.task is None
    if not (text or review or (only_forks and not (attached or schema or answer_file))):
        raise UsageError("give a task, as an argument or on stdin")
    given: list[UserInput] = [TextInput(text=text), *attached] if text and not review else []
    cwd = (options.cd or Path()).resolve()
    return Task(options, cwd, given, review, schema, answer_file, warnings)


def _text(options: Options, terminal: Terminal) -> str:
    argument = options.task
    is_piped = sys.stdin is not None and not sys.stdin.isatty()
    if argument == "-":
        return _read_stdin() if sys.stdin else ""
    # In these forms Codex leaves stdin alone, which a script's `while read` loop relies on.
    if not is_piped or options.form == "review" or (argument and options.form != "start"):
        return argument if argument and argument.strip() else ""
    if argument is None and options.form != "fork":
        return _read_stdin()
    # A script may hand down a pipe that nobody writes to or closes.
    piped = ""
    if select.select([sys.stdin], [], [], STDIN_SECONDS)[0]:
        piped = _read_stdin()
    elif options.output == "json" and options.form == "start":
        terminal.note("Waiting for stdin to end. If it has nothing for the task, add </dev/null.")
        piped = _read_stdin()
    else:
        terminal.note(f"Nothing came on stdin in {STDIN_SECONDS} seconds, so it is not read.")
    if not (argument and argument.strip()):
        return piped
    lines = piped.removesuffix("\n")
    return f"{argument}\n\n<stdin>\n{lines}\n</stdin>" if piped else argument


def _read_stdin() -> str:
    if len(data := sys.stdin.buffer.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise UsageError("stdin holds more than 1 MiB")
    text = decode(data)
    return text if text.strip() else ""


def _review(options: Options, text: str) -> turns.ReviewTarget | None:
    if options.uncommitted:
        return turns.UncommittedChangesTarget()
    if options.base is not None:
        return turns.BaseBranchTarget(branch=options.base)
    if options.commit is not None:
        return turns.CommitTarget(sha=options.commit, title=options.title)
    return turns.CustomTarget(instructions=text) if text else None


def _schema(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:  # It may be a pipe, as from `<(...)`.
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"--output-schema: {path} is larger than 1 MiB")
        schema = json.loads(decode(data))
    except OSError as error:
        raise UsageError(f"--output-schema: cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--output-schema: {path} is not JSON: {error}") from None
    if not isinstance(schema, dict):
        raise UsageError(f"--output-schema: {path} does not hold a JSON object")
    return schema


def _images(options: Options) -> tuple[list[UserInput], list[str]]:
    """The inputs, and warnings. Programs written for Codex expect to get past a damaged image."""
    attached: list[UserInput] = []
    warnings = []
    for given in options.image:
        for name in [given] if os.path.exists(given) else given.split(","):
            try:
                read_image(path := Path(name).absolute())
                attached.append(LocalImageInput(path=str(path)))
            except OSError as error:
                if options.output != "json" or not os.path.isfile(name):
                    raise UsageError(f"--image: cannot attach {name}: {error.strerror}") from None
                warnings.append(f"The image {name} is left out: {error.strerror}")
                attached.append(TextInput(text=f"[{warnings[-1]}]"))
    return attached, warnings
