"""What stays of a repository's config that a command has changed."""

import random
import subprocess

import pytest

from app_server.guard.git_config import defused

BEFORE = b'[core]\n\tbare = false\n[alias]\n\tmine = "!echo mine"\n'


@pytest.mark.parametrize(
    "added",
    [
        '[remote "origin"]\n\turl = https://a.test/x\n\tfetch = +refs/*:refs/*\n',
        '# why\n[branch "a/b"]\r\n\tremote = origin\r\n[user]\nname = \xe9\n',
        "[core]\nworktree = ../inside\nfilemode\n",
    ],
)
def test_harmless_additions_are_left_as_written(added):
    assert defused(BEFORE, now := BEFORE + added.encode("latin-1"), lambda x: "inside" in x) == now


@pytest.mark.parametrize(
    "added",
    [
        "[core]\nfsmonitor = x\n",
        "[Core]\nHooksPath=x\n",
        "[core] pager = x\n",
        "[include]\npath = x\n",
        '[filter "a"]\nclean = x\n',
        '[remote "a"]\nurl = ext::x\nuploadpack = x\n',
        "[core]\nworktree = /elsewhere\n",
        "[core]\nbare = a\\\n[user]\neditor = x\n",
    ],
)
def test_anything_else_is_taken_out(added):
    assert defused(BEFORE, BEFORE + added.encode(), lambda x: "inside" in x) == BEFORE


def test_git_finds_no_program_in_what_is_left():
    pieces = [
        "[core]",
        "[user]",
        '[core "a"]',
        "name = a",
        "pager = x",
        "bare",
        "\\",
        '"',
        "#",
        "\r",
    ]
    generator, dangerous = random.Random(5), 0

    def keys(config):
        command = ["git", "config", "--file", "-", "--list", "--name-only"]
        return subprocess.run(command, input=config, capture_output=True).stdout

    for _ in range(250):
        parts = generator.choices(pieces, [4, 2, 1, 2, 4, 1, 1, 1, 1, 1], k=6)
        now = "".join(x + generator.choice(["\n", "\n", "\n", " ", ""]) for x in parts).encode()
        dangerous += b"core.pager" in keys(now)
        assert b"pager" not in keys(defused(b"", now, lambda _: True)), now
    assert dangerous > 20
