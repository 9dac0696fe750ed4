"""The pure part of patching: from a patch's text and a file's bytes to the file's new bytes."""

import random

import pytest

from app_server.workspace.patch.hunks import apply_hunks
from app_server.workspace.patch.syntax import Add, Delete, PatchError, Update, parse_patch


def patched(data, hunks):
    (update,) = parse_patch(f"*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch")
    return apply_hunks(data, update.hunks, "f")


CLASSES = b"class A:\n  def f():\n    x\nclass B:\n  def f():\n    x\n"
CASES = {
    "mixed line ends": (b"a\nb\r\nc\nd\r\n", "-b\n-c\n+B\n+C", b"a\nB\r\nC\nd\r\n"),
    "CR alone": (b"a\rb\r", "-b\n+B\n+C", b"a\rB\rC\r"),
    "a CR inside a line": (b"a\rb\nc\n", "-c\n+C", b"a\rb\nC\n"),
    "a CR copied into the patch": (b"a\r\nb\r\n", " a\r\n-b\r\n+B\r", b"a\r\nB\r\n"),
    "other line separators": ("a\fb\u2028c\nd\n".encode(), "-a\fb\u2028c\n+x", b"x\nd\n"),
    "before a BOM's line": (b"\xef\xbb\xbfb\n", "+a\n b", b"\xef\xbb\xbfa\nb\n"),
    "a BOM copied into the patch": (b"\xef\xbb\xbfa\n", "-\ufeffa\n+\ufeffb", b"\xef\xbb\xbfb\n"),
    "after a last line with no end": (b"a\r\nb", " b\n+c", b"a\r\nb\r\nc"),
    "a last line with no end": (b"a\nb", "-b\n+B", b"a\nB"),
    "a blank line before a removed last line": (b"a\n\nb", "-b", b"a\n\n"),
    "an empty file": (b"", "+a", b"a\n"),
    "every line": (b"a\n", "-a", b""),
    "context that is not UTF-8": (b"caf\xe9\nx\n", " caf\ufffd\n-x\n+y", b"caf\xe9\ny\n"),
    "a line that is not UTF-8": (b"caf\xe9=1\n", "-café=1\n+café=2", b"caf\xe9=2\n"),
    "new lines in Windows-1252": (b"caf\xe9\n", " café\n+“€ü”", b"caf\xe9\n\x93\x80\xfc\x94\n"),
    "trailing space": (b"a  \nb\n", " a\n-b\n+c", b"a  \nc\n"),
    "indentation": (b"\ta\n\tb\n", "     a\n-    b\n+\tc", b"\ta\n\tc\n"),
    "typography": ("“a”\u00a0— b\nc\n".encode(), ' "a" - b\n-c', "“a”\u00a0— b\n".encode()),
    "exact before loose": (b" a\na\n", "-a\n+b", b" a\nb\n"),
    "the first of equals": (b"a\na\n", "-a\n+b", b"b\na\n"),
    "hunks in turn": (b"a\na\n", "@@\n-a\n+b\n@@\n-a\n+c", b"b\nc\n"),
    "hunks out of order": (b"a\nb\n", "@@\n-b\n+B\n@@\n-a\n+A", b"A\nB\n"),
    "hunks that share context": (b"a\nb\nc\n", "-a\n+A\n b\n@@\n b\n-c\n+C", b"A\nb\nC\n"),
    "anchors": (CLASSES, "@@ class B:\n@@ def f():\n-    x\n+    y", CLASSES[:-2] + b"y\n"),
    "part of a line as anchor": (CLASSES, "@@ class B\n-    x\n+    y", CLASSES[:-2] + b"y\n"),
    "an anchor repeated as context": (b"a\nb\n", "@@ a\n a\n-b", b"a\n"),
    "one anchor twice": (b"x\nf\nx\nx\n", "@@ f\n-x\n+1\n@@ f\n-x\n+2", b"x\nf\n1\n2\n"),
    "an insertion at an anchor": (b"a\nb\n", "@@ a\n+x", b"a\nx\nb\n"),
    "an insertion with no place": (b"a\nb\n", "@@\n+x", b"a\nb\nx\n"),
    "line numbers": (b"a\nb\n", "@@ -7,1 +7,1 @@\n-b\n+c", b"a\nc\n"),
    "end of file": (b"a\nb\na\n", "-a\n+z\n*** End of File", b"a\nb\nz\n"),
    "end of file before blank lines": (b"a\na\n\n", "-a\n+z\n*** End of File", b"a\nz\n\n"),
    "empty context": (b"a\nb\na\n\nb\n", " a\n\n-b\n", b"a\nb\na\n\n"),
    "lines like headers": (b"*** End Patch\n", " *** End Patch\n+@@", b"*** End Patch\n@@\n"),
}


@pytest.mark.parametrize(("data", "hunks", "expected"), CASES.values(), ids=CASES)
def test_hunks_change_only_what_they_name(data, hunks, expected):
    assert patched(data, hunks) == expected


@pytest.mark.parametrize(
    ("data", "hunks", "message"),
    [
        ("a\n".encode("utf-16"), "-a", "f is UTF-16 text"),
        ("a\n".encode("utf-32"), "-a", "f is UTF-32 text"),
        (b"a\n\0", "-a", "f is a binary file"),
        (b"caf\xe9\n", "+th\ufffd", "f is not UTF-8"),
        (b"caf\xe9\n", "+甲", "taken to be windows-1252, has no '甲'"),
        ("#甲\n#乙\n".encode("gbk"), "-#乙", "in more than one place"),
        ("#甲\n".encode() + b"\xff\n", "-#乙", "does not have these lines"),
        (CLASSES, "@@ def f():\n   def f():\n-    x", "in more than one place"),
        (b"a\n", "@@ nowhere\n-a", "no line like the anchor '@@ nowhere'"),
        (b"a\nb\n", "@@ b\n-a", "does not have these lines after '@@ b'"),
        (b"a\nb\n", "-a\n*** End of File", "does not have these lines at its end"),
        (b"a\n", "-a\n@@\n-a", "after the previous hunk"),
        (b"a\na\nb\n", "-b\n@@\n-a", "after the previous hunk"),
        (b"", "-a", "The file is empty"),
        (b"a\n", " a", "changes nothing"),
        (b"a\n", "-a\nb", "Line 4 of the patch is 'b'"),
    ],
)
def test_a_refusal_names_its_cause(data, hunks, message):
    with pytest.raises(PatchError, match=message):
        patched(data, hunks)


@pytest.mark.parametrize("hunks", [" line 39\n-total = price * 3", "-total = price * 3"])
def test_a_mismatch_shows_the_nearest_lines(hunks):
    lines = [f"line {number}\n" for number in range(1, 100)]
    lines[39] = "total = price * 2\n"
    with pytest.raises(PatchError) as refusal:
        patched("".join(lines).encode(), hunks)
    nearest = str(refusal.value).partition("The nearest lines")[2]
    assert "line 38\nline 39\ntotal = price * 2\nline 41\n" in nearest
    assert "line 50" not in nearest


PATCH = """\
*** Begin Patch
*** Add File: a b.txt
+one

+*** two
*** Delete File: old
*** Update File: here
*** Move to: there
*** End Patch"""


@pytest.mark.parametrize(
    "text",
    [PATCH, f"\n {PATCH}\n\n", PATCH.replace("\n", "\r\n"), f"<<'EOF'\n{PATCH}\nEOF\n"],
)
def test_every_operation_is_parsed_however_the_patch_is_wrapped(text):
    expected = [Add("a b.txt", "one\n\n*** two\n"), Delete("old"), Update("here", [], "there")]
    assert parse_patch(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "first line"),
        (PATCH.removesuffix("*** End Patch"), "last line"),
        ("*** Begin Patch\n*** End Patch", "empty"),
        ("*** Begin Patch\n--- a/f\n*** End Patch", "Line 2 .* expected '\\*\\*\\* Add File"),
        ("*** Begin Patch\n*** Add File: \n*** End Patch", "must name a file"),
        ("*** Begin Patch\n*** Add File: f\ntext\n*** End Patch", "'\\+' before each line"),
        ("*** Begin Patch\n*** Delete File: f\n-a\n*** End Patch", "no lines after"),
    ],
)
def test_a_malformed_patch_is_explained(text, message):
    with pytest.raises(PatchError, match=message):
        parse_patch(text)


def random_edit(rng):
    """A file, a patch to it, and the bytes that the patch is meant to give."""
    ends = rng.choice([[b"\n"], [b"\r\n"], [b"\n", b"\r\n"]])
    junk = [b"", b" ", b"\t", b"\xe9", b"\xff\xfe", "é€😀".encode(), b"\f", "\u2028".encode()]
    lines = [
        (b"%sline %d%s" % (rng.choice(junk[:4]), number, rng.choice(junk)), rng.choice(ends))
        for number in range(rng.randint(2, 30))
    ]
    hunks, result = [], []
    for number, (text, end) in enumerate(lines):
        seen = text.decode(errors="replace")
        seen = rng.choice([seen, seen.rstrip()])
        action = rng.choice("kkkcrdi") if number else "r"
        new = [f"new {number}.{count} ü" for count in range(rng.randint(1, 3))]
        hunks += {
            "k": ["@@"],
            "c": [f" {seen}"],
            "r": ["@@", f"-{seen}", *(f"+{line}" for line in new)],
            "d": ["@@", f"-{seen}"],
            "i": [f" {seen}", *(f"+{line}" for line in new)],
        }[action]
        result += [(text, end)] * (action in "kci")
        result += [(line, end) for line in new] * (action in "ri")
    bom = rng.choice([b"", b"\xef\xbb\xbf"])
    whole = bom + b"\n".join(text for text, _ in lines)
    is_latin = not whole.isascii() and whole.decode(errors="ignore").isascii()
    encoding = "latin-1" if is_latin else "utf-8"
    result = [(x if isinstance(x, bytes) else x.encode(encoding), end) for x, end in result]
    before, after = (bom + b"".join(a + b for a, b in side) for side in (lines, result))
    if len(ends) == 1 and rng.random() < 0.4:
        before, after = before.removesuffix(ends[0]), after.removesuffix(ends[0])
    return before, "\n".join(hunks), after


def test_random_edits_give_exactly_the_intended_bytes():
    for seed in range(1000):
        before, hunks, after = random_edit(random.Random(seed))
        assert patched(before, hunks) == after, f"seed {seed}"
