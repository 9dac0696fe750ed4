"""Reads a command line with a real Bash parser.

A script is *understood* only if it is plain commands with literal words, joined by `&&`, `||`, `;`
and `|`. Only then may a rule allow it. Anything else could run or write more than it shows.
"""

import re
import shlex
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

LONGEST_PARSED = 32_768

PLAIN_NODES = frozenset(
    {"program", "list", "pipeline", "redirected_statement", "comment", "&&", "||", ";", "|"}
)
QUOTED = r"""\\[^\n]|'[^']*'|"(?:[^"$`\\]|\\[^$`\n])*\""""
LITERAL = re.compile(rf"(?![=~#^])(?:[\w@%+,./#^-]|[=:](?!~)|~|{QUOTED})+")
PATTERN = re.compile(rf"(?:[\w@%+=:,./#^~*?\[\]-]|{QUOTED})+")  # It expands to file names only.
HARMLESS_REDIRECT = re.compile(r"\d?>&[12]|(\d?>>?|&>|<)\s*/dev/null")
# The parser takes these for breaks between words, and the shell does not.
MISREAD = re.compile(r"[^\S \t\n]|[\0-\x08\x0e-\x1f\ufeff]|\S\\\n|(?<!\S)\\[ \t]|\n\\")

Word = str | None  # None is a word that is known only when the command runs.


@dataclass(frozen=True, slots=True)
class Command:
    text: str
    assignments: tuple[Word, ...]
    words: tuple[Word, ...]


@dataclass(frozen=True, slots=True)
class Script:
    commands: tuple[Command, ...]  # All that were found, however deeply nested.
    understood: bool


@lru_cache(maxsize=32)
def read_script(text: str) -> Script:
    unreadable = Command(text, (), (None,))
    if len(text) > LONGEST_PARSED:
        return Script((unreadable,), understood=False)
    root = _parser().parse(text.encode(errors="replace")).root_node
    misread = root.has_error or bool(MISREAD.search(text))
    understood, commands, pending = not misread, [], [root]
    while pending:
        node = pending.pop()
        if node.type == "command":
            command, plain = _read_command(node)
            commands.append(command)
        elif node.type == "file_redirect":
            plain = bool(HARMLESS_REDIRECT.fullmatch(_text(node)))
            # Arguments may follow a redirection, where the parser takes them for its targets.
            misread |= len(node.children_by_field_name("destination")) > 1
        else:
            plain = node.type in PLAIN_NODES
        understood &= plain
        if not plain or node.type in PLAIN_NODES:
            pending += reversed(node.children)
    return Script((*commands, *[unreadable] * misread), understood and bool(commands))


def literal(text: str) -> Word:
    """The value of one shell word, if nothing in it expands."""
    return "".join(shlex.split(text)) if LITERAL.fullmatch(text) else None


def _read_command(node: "Node") -> tuple[Command, bool]:
    assignments, words, plain, end = [], [], True, -1
    for child in node.children:
        text = _text(child)
        if child.type == "variable_assignment":
            assignments.append(literal(text))
        elif not child.type.endswith("_redirect"):
            words.append(literal(text))
        # Two nodes with no space between them are one word to the shell.
        plain &= bool(PATTERN.fullmatch(text)) and child.start_byte > end
        end = child.end_byte
    plain &= bool(words) and words[0] is not None and None not in assignments
    return Command(_text(node), tuple(assignments), tuple(words)), plain


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))
