"""Diffs and merges, with git as the judge of what a diff means."""

import difflib
import random
import subprocess

import pytest

from app_server.workspace.diffs import changed_regions, merge_lines, unified_hunks
from app_server.workspace.files import Change, Content, read_content, write_changes
from app_server.workspace.presentation import git_diff


def edited(rng, lines, variety):
    lines = list(lines)
    for _ in range(rng.randint(1, 8)):
        place = rng.randint(0, len(lines))
        new = [b"%d\n" % rng.randrange(variety) for _ in range(rng.randint(0, 4))]
        lines[place : place + rng.randint(0, 4)] = new
    return lines


def test_git_applies_random_diffs_to_the_intended_bytes(tmp_path):
    rng = random.Random(1)
    changes = []
    for number in range(150):
        variety = rng.choice([3, 100, 10**6])
        old = [b"%d\n" % rng.randrange(variety) for _ in range(rng.choice([0, 1, 20, 600]))]
        before, after = (
            Content(b"".join(lines)[: rng.choice([None, -1])], rng.choice([0o100644, 0o100755]))
            for lines in (old, edited(rng, old, variety))
        )
        link = Content(b"elsewhere", 0o120000)
        sides = rng.choice([(before, after)] * 5 + [(None, after), (before, None), (link, after)])
        name = rng.choice(["f", "a b", 'q"\\', "é", "t\tab"]) + str(number)
        if sides[0] != sides[1]:
            changes.append(Change(tmp_path / name, *sides))
    write_changes([Change(change.path, None, change.before) for change in changes])
    diff = "".join(git_diff(change, tmp_path) for change in changes)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    subprocess.run(["git", "apply"], cwd=tmp_path, input=diff.encode(), check=True, umask=0o022)
    assert [read_content(change.path) for change in changes] == [c.after for c in changes]


def test_hunks_have_three_lines_of_context():
    old = b"".join(b"%d\n" % number for number in range(1, 21))
    new = old.replace(b"\n2\n", b"\ntwo\n").removesuffix(b"\n")
    assert unified_hunks(old, new) == (
        "@@ -1,5 +1,5 @@\n 1\n-2\n+two\n 3\n 4\n 5\n"
        "@@ -17,4 +17,4 @@\n 17\n 18\n 19\n-20\n+20\n\\ No newline at end of file\n"
    )


def test_many_changes_in_a_long_file_stay_apart():
    old = [b"%d\n" % number for number in range(40_000)]
    new = [b"x\n" if number % 2 else line for number, line in enumerate(old)]
    assert changed_regions(old, new) == [(n, n + 1, n, n + 1) for n in range(1, 40_000, 2)]


@pytest.mark.parametrize(
    ("ours", "theirs", "merged"),
    [
        ("Abcde", "abcdE", "AbcdE"),
        ("xabcde", "abde", "xabde"),
        ("aBcde", "aBcdef", "aBcdef"),
        ("aBcde", "aXcde", None),
        ("aBcde", "abCde", None),
        ("abcdex", "abcdey", None),
        ("ae", "abCde", None),
    ],
)
def test_a_merge_keeps_both_sides_or_nothing(ours, theirs, merged):
    def lines(letters):
        return letters and "".join(f"{letter}\n" for letter in letters).encode()

    assert merge_lines(lines("abcde"), lines(ours), lines(theirs)) == lines(merged)


def test_a_change_that_a_file_has_already_is_not_made_again_among_repeated_lines():
    outcomes = []
    for seed in range(3000):
        rng = random.Random(seed)
        wanted = [
            rng.choice([b"\n", b"}\n", b"line %d\n" % n, b"line %d\n" % n]) for n in range(20)
        ]
        base, at, size = list(wanted), rng.randrange(20), rng.randint(1, 4)
        base[at : at + size] = base[at : at + size] * rng.choice([0, 2])
        # The user's edit is beyond a line that cannot be mistaken.
        mine = b"".join([b"mine\n", b"=\n", *wanted, b"=\n", b"mine\n"])
        base, wanted = (b"".join([b"top\n", b"=\n", *x, b"=\n", b"end\n"]) for x in (base, wanted))
        outcomes.append(merge_lines(base, mine, wanted) == mine)
    assert outcomes == [True] * 3000


def test_a_diff_of_a_large_file_has_the_right_lines_and_numbers():
    for seed in range(60):
        rng = random.Random(seed)
        old = [f"line {number}{'x' * rng.randrange(60)}\n" for number in range(1500)]
        new = list(old)
        for _ in range(rng.randint(1, 2)):
            at = rng.choice([0, len(new) - 1, rng.randrange(len(new))])
            new[at : at + rng.randrange(3)] = [f"new {rng.random()}\n"] * rng.randrange(2)
        expected = "".join(list(difflib.unified_diff(old, new))[2:])
        assert unified_hunks("".join(old).encode(), "".join(new).encode()) == expected, seed
