"""Exact replacement gives the intended text or a refusal."""

import random

import pytest

from app_server.workspace.patch.replacing import append_text, replace_text, with_line_ends_of
from app_server.workspace.patch.syntax import PatchError

CODE = "def f(a):\n    if a:\n        go(a)\n    return a\n"


def replaced(text, old, new):
    try:
        return replace_text(text, old, new, "f", everywhere=False)
    except PatchError:
        return None


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("aaa", "aa", "b", None),
        ("a\r\nb\nc\n", "b\n", "x\ny\n", "a\r\nx\ny\nc\n"),
        ("a\r\nb", "\nb", "\nc\nd", "a\r\nc\r\nd"),
        ("a.c abc", "a.c", r"\1\n", r"\1\n abc"),
        (CODE, "go(a)", "stop(a)", CODE.replace("go", "stop")),
        (CODE, "go(a)", "go(a)\n        log()", CODE.replace("o(a)", "o(a)\n        log()")),
        (CODE, "go(a)", "go(a)\nlog()", None),
        (CODE, "    go(a)", "    go(a)\n    log()", None),
        (CODE, "if a:", "if a:\n    log()", None),
        (CODE, "    go(a)\n", "", None),
        (CODE, "go(a)\n", "", None),
        (CODE, "if a:\n", "", None),
        (CODE, "    go(a)\n    return a", "    return a", None),
        (CODE, "go(a)\n    return a", "return b", None),
        (CODE, "go(a)\n    return a", "return a\n    # Done.", None),
        (CODE, "    go(a)", "\n    go(a)", None),
        (CODE, "go(a)", "        go(b)", None),
        (CODE, "        go(a)\n", "", CODE.replace("        go(a)\n", "")),
        (CODE, "    go(a)\n", "    go(b)\n", CODE.replace("go(a)", "go(b)")),
        (CODE, "go(a)\n    return a", "go(a)", CODE.replace("\n    return a", "")),
        (CODE, "if a:\n        go(a)", "go(a)", CODE.replace("if a:\n        ", "")),
        ("  a\n  b\n", "a\n  ", "", "  b\n"),
        ("a\n  \nb\n", "\nb", "\nc\nd", "a\n  \nc\nd\n"),
        ("a\r\nb\nc\nd\r\n", "a\nb\nc\nd", "a\nb\nc\nD", "a\r\nb\nc\nD\r\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc", "new\na\nb\nc\nd", "new\r\na\r\nb\nc\r\nd\r\n"),
        ("a\rb\r", "a", "a\nz", "a\rz\rb\r"),
        ("a\rb\r", "a\nb", "c\rd", "c\rd\r"),
        ("a\r  b\r", "b", "b\nc", None),
    ],
)
def test_replacements(text, old, new, expected):
    assert replaced(text, old, new) == expected


def test_indentation_itself_can_be_replaced_everywhere():
    assert replace_text(CODE, "    ", "\t", "f", everywhere=True) == CODE.replace("    ", "\t")


@pytest.mark.parametrize(
    ("text", "new", "expected"),
    [
        ("a\nb\r\nc\r\nd\r\n", "a\nb\nc\nD\n", "a\nb\r\nc\r\nD\r\n"),
        ("a\r\nb\nc\r\n", "b\nnew\nc", "b\nnew\nc"),
        ("a\r\nb\nc\n", "a\nnew\nb\nc\n", "a\r\nnew\r\nb\nc\n"),
        ("a\rb\r", "a\nc\n", "a\rc\r"),
        ("a\n", "a\r\n", "a\r\n"),
    ],
)
def test_a_file_that_is_written_whole_keeps_each_lines_end(text, new, expected):
    assert with_line_ends_of(text, new) == expected


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_appended_lines_end_like_the_last(end):
    assert append_text(f"a{end}", "b\nc") == f"a{end}b{end}c{end}"


def test_disturbed_white_space_gives_the_intended_text_or_a_refusal():
    outcomes = set()
    for seed in range(3000):
        generator, lines, depth = random.Random(seed), [], 0
        for number in range(10):
            opens = generator.random() < 0.4
            lines.append("    " * depth + (f"if v{number}:" if opens else f"do{number}()"))
            depth = depth + 1 if opens else generator.randint(0, depth)
        at, count = generator.randrange(8), generator.randint(1, 3)
        old = lines[at : at + count]
        inner = len(old[-1]) - len(old[-1].lstrip()) + 4 * old[-1].endswith(":")
        new = [*old, " " * inner + "added()"]
        margin = min(len(line) - len(line.lstrip()) for line in old)
        cut = generator.randint(0, margin)
        disturb = generator.choice(
            [
                lambda line, cut=cut: line[cut:],
                lambda line: line.lstrip(),
                lambda line: "  " + line,
                lambda line: line.replace("    ", "\t"),
                lambda line: line.replace("    ", "  "),
            ]
        )
        if disturb(old[0]) == old[0] and list(map(disturb, old)) == old:
            disturb = str  # With its quotation exact, an edit means its new lines as they are.
        result = replaced("\n".join(lines), *("\n".join(map(disturb, x)) for x in (old, new)))
        assert result in (None, "\n".join([*lines[:at], *new, *lines[at + count :]])), seed
        outcomes.add(result is None)
    assert outcomes == {True, False}
