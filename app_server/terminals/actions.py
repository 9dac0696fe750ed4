"""What a command line seems to do. It is for display and scheduling, and never grants anything."""

import os
import re
from pathlib import Path

from app_server.gate.script import Command, read_script
from protocol.items import CommandAction, ListFilesAction, ReadAction, SearchAction, UnknownAction

READERS = frozenset({"cat", "head", "nl", "sed", "tail"})
SEARCHERS = frozenset({"egrep", "fgrep", "grep", "rg"})
LISTERS = frozenset({"find", "ls"})
FILTERS = frozenset({"cut", "echo", "pwd", "tr", "true", "wc"})
GIT_QUERIES = frozenset({"blame", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"})

# Options whose value is the next word.
VALUED = {
    "head": {"-n", "-c"},
    "tail": {"-n", "-c"},
    "nl": {"-b", "-s", "-w", "-v"},
    "ls": {"-I", "-w"},
}
VALUED_IN_SEARCH = {"-A", "-B", "-C", "-g", "-m", "-t", "-T", "--glob", "--type", "--max-count"}
SIDE_EFFECT = re.compile(
    r"-(exec|execdir|ok|okdir|delete|fls|fprint.*|-pre.*|-output.*|-in-place.*)"
)
PRINT_LINES = re.compile(r"(\d+(,(\d+|\$))?p;?)+")


def only_reads(text: str) -> bool:
    script = read_script(text)
    return script.understood and all(map(_only_reads, script.commands))


def describe_actions(text: str, cwd: Path) -> list[CommandAction]:
    """One `unknown` action for the whole line, unless every part reads, lists or searches."""
    unknown: list[CommandAction] = [UnknownAction(command=text)]
    if not only_reads(text):
        return unknown
    actions: list[CommandAction] = []
    for command in read_script(text).commands:
        program, operands = command.words[0], _operands(command)
        if program == "git":
            return unknown
        if program == "cd":
            cwd /= operands[0] or "." if operands else "."
        elif program in READERS:
            for file in operands[1:] if program == "sed" else operands:
                if file is None:
                    return unknown
                path = os.path.normpath(cwd / file)
                actions.append(ReadAction(command=command.text, name=Path(path).name, path=path))
        elif program in LISTERS or (program == "rg" and "--files" in command.words):
            actions.append(ListFilesAction(command=command.text, path=next(iter(operands), None)))
        elif program in SEARCHERS:
            query, where, *_ = [*operands, None, None]
            actions.append(SearchAction(command=command.text, query=query, path=where))
    return actions or unknown


def _only_reads(command: Command) -> bool:
    program, *arguments = command.words
    if command.assignments or any(SIDE_EFFECT.fullmatch(word or "") for word in arguments):
        return False
    if program == "git":
        return bool(arguments) and arguments[0] in GIT_QUERIES
    if program == "sed":
        options = [word for word in arguments if word and word.startswith("-")]
        program_text = next(iter(_operands(command)), None) or ""
        return options == ["-n"] and bool(PRINT_LINES.fullmatch(program_text))
    return program == "cd" or program in READERS | SEARCHERS | LISTERS | FILTERS


def _operands(command: Command) -> list[str | None]:
    program, words, operands = command.words[0], iter(command.words[1:]), []
    for word in words:
        if word is None or not word.startswith("-"):
            operands.append(word)
        elif program == "find":
            break
        elif word == "--":
            operands += words
        elif word in (VALUED_IN_SEARCH if program in SEARCHERS else VALUED.get(program or "", ())):
            next(words, None)
    return operands
