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
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
# The parser finds a break between words in these, and the shell does not.
MISREAD = re.compile(r"[^\S \t\n]|[\0-\x08\x0e-\x1f]|\S\\\n|\n\\")
BLANK = re.compile(rb"(?:[ \t\n]|\\\n)*")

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
    source = text.encode(errors="replace")
    root = _parser().parse(source).root_node
    misread = root.has_error or bool(MISREAD.search(text))
    understood, commands, tokens, pending = True, [], [], [root]
    while pending:
        node = pending.pop()
        if node.type == "command":
            command, plain = _read_command(node)
            commands.append(command)
            tokens += node.children
        elif node.type == "file_redirect":
            plain = bool(HARMLESS_REDIRECT.fullmatch(_text(node)))
            # Arguments may follow a redirection, where the parser takes them for its targets.
            misread |= len(node.children_by_field_name("destination")) > 1
            tokens.append(node)
        elif (plain := node.type in PLAIN_NODES) and not node.children:
            tokens.append(node)
        understood &= plain
        if not plain or node.type in PLAIN_NODES:
            pending += reversed(node.children)
    misread |= understood and not _accounts_for(source, tokens)
    understood &= bool(commands) and not misread
    return Script((*commands, *[unreadable] * misread), understood)


def literal(text: str) -> Word:
    """The value of one shell word, if nothing in it expands."""
    return "".join(shlex.split(text)) if LITERAL.fullmatch(text) else None


def _read_command(node: "Node") -> tuple[Command, bool]:
    assignments, words, plain, end = [], [], True, -1
    for child in node.children:
        text = _text(child)
        if child.type == "variable_assignment":
            assignments.append(literal(text) if ASSIGNMENT.match(text) else None)
        elif not child.type.endswith("_redirect"):
            words.append(literal(text))
        # Two nodes with no space between them are one word to the shell.
        plain &= bool(PATTERN.fullmatch(text)) and child.start_byte > end
        end = child.end_byte
    plain &= bool(words) and words[0] is not None and None not in assignments
    return Command(_text(node), tuple(assignments), tuple(words)), plain


def _accounts_for(source: bytes, tokens: list["Node"]) -> bool:
    """The parser passes over some text without a word, such as a lone `-` or an escaped space."""
    edges = [0, *(edge for token in tokens for edge in token.byte_range), len(source)]
    return all(BLANK.fullmatch(source[edges[at] : edges[at + 1]]) for at in range(0, len(edges), 2))


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))
