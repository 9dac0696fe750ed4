"""A hunk lands where it was meant, indented as the file is, or else it is refused."""

import random
import re
from collections import Counter

import pytest

from app_server.workspace.patch.hunks import apply_hunks
from app_server.workspace.patch.syntax import PatchError, parse_patch
from protocol.conformance.scenarios.patches import apply


def patched(text, hunks):
    """The new text, and what the model is told."""
    (update,) = parse_patch(f"*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch")
    notes = []
    return apply_hunks(text.encode(), update.hunks, "f", notes.append).decode(), notes


IF = "def f():\n    if x:\n        go(1)\n    end()\n"
TABS = IF.replace("    ", "\t")
RESPACED = {
    "too shallow": (IF, "-    go(1)\n+    go(2)", "        go(2)\n"),
    "too deep": (IF, "-            go(1)\n+            go(2)", "        go(2)\n"),
    "a new level": (IF, "-go(1)\n+if y:\n+    z\n+", "        if y:\n            z\n\n"),
    "half the width": (IF, "-    go(1)\n+    if y:\n+      z", "        if y:\n            z\n"),
    "spaces for tabs": (
        TABS,
        "-        go(1)\n+        if y:\n+            z",
        "\t\tif y:\n\t\t\tz\n",
    ),
    "tabs for spaces": (IF, "-\t\tgo(1)\n+\t\tif y:\n+\t\t\tz", "        if y:\n            z\n"),
    "an insertion": (IF, " if x:\n+    y\n     go(1)", "        y\n        go(1)\n"),
    "aligned text": (
        IF,
        " if x:\n-    go(1)\n+    go(1,\n+       2)",
        "        go(1,\n           2)\n",
    ),
    "no indentation": (IF, " if x:\n-go(1)\n+go(2)\n end()", "        go(2)\n"),
    "only the old line is wrong": (IF, "-    go(1)\n+        go(2)", "        go(2)\n"),
    "only the context is wrong": (IF, " if x:\n-        go(1)\n+        y", "        y\n"),
    "context without its mark": (
        IF,
        "        go(1)\n+        y\n    end()",
        "        go(1)\n        y\n",
    ),
    "padding": (IF, "-        go(1)  \n+        go(2)  ", "        go(2)\n"),
}


@pytest.mark.parametrize(("text", "hunks", "meant"), RESPACED.values(), ids=RESPACED)
def test_new_lines_take_the_files_indentation(text, hunks, meant):
    lines = text.splitlines(keepends=True)
    assert patched(text, hunks)[0] == "".join([*lines[:2], meant, lines[3]])


def test_a_rewritten_line_keeps_the_files_gaps():
    assert patched("a\t1\n", "-a 1\n+a 2")[0] == "a\t2\n"


TWINS = "def a():\n    return 1\n\ndef b():\n    return 1\n"
SPACED = TWINS.replace("1\n", "1 \n", 1)
OTHER = TWINS.replace("1", "0", 1)
BRACES = "int a(\n  int x\n)\n{\n  return 1; \n}\nint b()\n{\n  return 1;\n}\n"
METHODS = "class A:\n  def f():\n    x\nclass B:\n  def f():\n    y\n  def g():\n    z\n"
EDIT = "-    return 1\n+    NEW"
RUNS = "".join(f"class {x}:\n  def run():\n    end\n    {x}\n    end\n" for x in "AB")
AGAIN = "@@ def run():\n-    A\n+    a\n@@ def run():\n"
PLACED = {
    "an anchor repeated in its block": (RUNS, f"{AGAIN}-    end\n+    NEW", 5),
    "an anchor repeated for the next block": (RUNS, f"{AGAIN}-    B\n+    NEW", 9),
    "an anchor repeated for an insertion": (RUNS, f"{AGAIN}+    NEW", 8),
    "a lone anchor repeated": (
        RUNS,
        "@@ class B:\n-    B\n+    b\n@@ class B:\n-    end\n+NEW",
        10,
    ),
    **{
        f"{aside} inside a block": (f"f() {{\n  a\n{aside}\n  b\n}}\n", "@@ f() {\n-  b\n+NEW", 4)
        for aside in (
            "# if x {",
            "#print(x)",
            "#ifdef X",
            "#else",
            "#---",
            "// x {",
            "/* x */",
            "*/",
        )
    },
    "a trailing space under the anchor": (SPACED, f"@@ def a():\n{EDIT}", 2),
    "other indentation under the anchor": (
        TWINS.replace("    ", "\t", 1),
        f"@@ def a():\n{EDIT}",
        2,
    ),
    "a signature of several lines": (BRACES, "@@ int a(\n-  return 1;\n+  NEW", 5),
    "a heading": (TWINS, f"@@ -5,1 +5,1 @@ def b():\n{EDIT}", 5),
    "a heading with a wrong number": (TWINS, f"@@ -2,1 +2,1 @@ def b():\n{EDIT}", 5),
    "a heading that is prose": (OTHER, f"@@ -1 +1 @@ fix it\n{EDIT}", 5),
    "a number": (TWINS, f"@@ -5 +5 @@\n{EDIT}", 5),
    "a number that is a little off": (TWINS, f"@@ -6,1 +6,1 @@\n{EDIT}", 5),
    "a number at a trailing space": (SPACED, f"@@ -2,1 +2,1 @@\n{EDIT}", 2),
    "a numbered insertion": (TWINS, "@@ -2,0 +3,1 @@\n+    NEW", 3),
    "a numbered insertion at the top": (TWINS, "@@ -0,0 +1 @@\n+NEW", 1),
    "the second of two equal anchors": (METHODS, "@@ def f():\n-    y\n+    NEW", 6),
    "context past the anchor's block": (OTHER, f"@@ def a():\n def b():\n{EDIT}", 5),
    "an anchor that opens no block": ("import x\n" + OTHER, f"@@ import x\n{EDIT}", 6),
    "context above the anchor": (TWINS, f"@@ def b():\n \n def b():\n{EDIT}", 5),
}


@pytest.mark.parametrize(("text", "hunks", "line"), PLACED.values(), ids=PLACED)
def test_hints_of_place_are_followed(text, hunks, line):
    lines = patched(text, hunks)[0].splitlines()
    assert [number for number, each in enumerate(lines, 1) if "NEW" in each] == [line]


@pytest.mark.parametrize(
    ("text", "hunks", "message"),
    [
        (TWINS, "-return 1\n+return 2", "more than one place: lines 2, 5"),
        (TWINS, "@@ -4 +4 @@\n-return 1", "more than one place"),
        (TWINS, f"@@ -4 +4 @@ def c():\n{EDIT}", "more than one place"),
        (SPACED, f" def a():\n@@\n{EDIT}", "more than one place"),
        (SPACED.replace("b()", "a()"), f"@@ def a():\n{EDIT}", "more than one place"),
        ("[a]\nx=1 \n[b]\nx=1\n", "@@ [a]\n-x=1", "more than one place"),
        ("a\nb\na \n", "-b\n@@\n-a", "more than one place"),
        (OTHER, f"@@ def a():\n{EDIT}", "whose block ends at line 3"),
        *(
            (f"#a {{\n  x\n{sibling}\n  y\n", "@@ #a {\n-  y", "whose block ends at line 2")
            for sibling in ("#b {", "#b", "#b a\n{", "#b() { // c", "/b:", "/:", "* {", "* b")
        ),
        (RUNS + "def z():\n  z\n", "-  z\n@@ def run():\n-    end\n+    x", "lines 3, 5, 8, 10"),
        (METHODS, "@@ class A:\n@@ def g():\n-    z", "'@@ def g\\(\\):' under line 1"),
        (TWINS, " def a():\n@@\n+    x", "not clear where"),
        (TWINS, "@@ -2,1 +2,2 @@\n+    x", "not clear where"),
        (TWINS, "@@ -1,0 +2 @@ def b():\n+    x", "not clear where"),
        (METHODS, "@@ def g():\n+  x", "not clear where"),
        (IF, " if x:\n go(1)\n+y\n end()", "not clear how to indent"),
        (IF, "-go(1)\n+if y:\n+go(1)", "not clear how to indent"),
        (IF, "-end()\n+    end()", "not clear how to indent"),
        ("a\t1\n", "-a 1\n+a 1 2", "not clear how to indent or space"),
    ],
)
def test_a_doubt_is_a_refusal(text, hunks, message):
    with pytest.raises(PatchError, match=message):
        patched(text, hunks)


@pytest.mark.parametrize(
    ("hunks", "notes"),
    [
        (EDIT, ["f: hunk 1 went to line 2. It also fits at line 5, where nothing was changed."]),
        (f"{EDIT}\n@@\n{EDIT}", []),
        (f"@@ def a():\n{EDIT}", []),
    ],
)
def test_the_model_is_told_of_places_that_were_passed_over(hunks, notes):
    assert patched(TWINS, hunks)[1] == notes


def test_the_model_is_told_of_the_other_blocks_of_a_repeated_anchor():
    assert patched(RUNS, f"{AGAIN}-    end")[1] == [
        "f: hunk 2 went to line 5. It also fits at lines 3, 8, 10, where nothing was changed."
    ]


@pytest.mark.parametrize("hint", ["@@ def save(p):", "@@ -5 +5 @@ def save(p):"])
def test_the_nearest_lines_are_under_the_anchor(hint):
    text = "def load(p):\n    f = open(p)\n\ndef save(p):\n    f = open(p, 'w')\n\ndef z():\n  f\n"
    with pytest.raises(PatchError) as refusal:
        patched(text, f"{hint}\n-    f = open(p)")
    assert str(refusal.value).endswith("from line 4, are:\ndef save(p):\n    f = open(p, 'w')\n")


def test_notes_follow_the_summary(rig):
    rig.write("a", TWINS)
    rig.write("b", IF)
    apply(rig, f"*** Update File: a\n@@\n{EDIT}\n*** Update File: b\n@@\n-go(1)\n+go(2)")
    assert rig.model.last.output("p1").splitlines()[-2:] == [
        "a: hunk 1 went to line 2. It also fits at line 5, where nothing was changed.",
        "b: the patch misquoted the white space at line 3, so the new lines there were given the "
        "file's.",
    ]
    assert rig.read("b") == IF.replace("1", "2")


def random_statements(rng, level, words, count):
    """Lines of code, each as its level and its text."""
    lines = []
    for _ in range(count):
        if level < 4 and rng.random() < 0.3:
            lines.append((level, f"if {rng.choice(words)}:"))
            lines += random_statements(rng, level + 1, words, rng.randint(1, 2))
        else:
            lines.append((level, f"{rng.choice(words)}()"))
    return lines


def random_change(rng):
    """Functions that share many lines, and a change to one: its index, removed and new lines."""
    lines = []
    for number in range(rng.randint(1, 4)):
        lines += [(0, f"def f{number}():"), *random_statements(rng, 1, "abcde", rng.randint(1, 4))]
    index = rng.choice([at for at, (level, _) in enumerate(lines) if level])
    level, text = lines[index]
    if text.endswith(":"):
        return lines, index, 1, [(level, "if new:")]
    new = random_statements(rng, level, ["new"], rng.randint(0, 2))
    if not new or rng.random() < 0.5:
        return lines, index, 1, new
    outward = rng.randint(0, level - lines[index + 1][0]) if lines[index + 1 :] else 0
    return lines, index + 1, 0, [(max(at - outward, 0), text) for at, text in new]


def disturbances(rng, unit):
    """Ways for a model to get white space wrong, as functions of a line's mark, level and text."""
    other = rng.choice([each for each in ("  ", "    ", "\t") if each != unit])
    return {
        "none": lambda mark, level, text: unit * level + text,
        "deeper": lambda mark, level, text: unit * (level + 1) + text,
        "shallower": lambda mark, level, text: unit * (level - 1) + text,
        "another unit": lambda mark, level, text: other * level + text,
        "careless context": lambda mark, level, text: (
            unit * (rng.randint(0, 4) if mark == " " else level) + text
        ),
        "flattened": lambda mark, level, text: text,
        "padded": lambda mark, level, text: f"{unit * level}{text}  ",
        "lost mark": lambda mark, level, text: (unit * level + text).removeprefix(
            " " * (mark == " ")
        ),
    }


def test_disturbed_white_space_gives_the_intended_file_or_a_refusal():
    tried, applied = Counter(), Counter()
    for seed in range(4000):
        rng = random.Random(seed)
        lines, index, count, new = random_change(rng)
        unit, end = rng.choice(["  ", "    ", "\t"]), rng.choice(["\n", "\r\n"])
        kind, disturb = rng.choice(list(disturbances(rng, unit).items()))
        texts = [unit * level + text + " " * (rng.random() < 0.15) for level, text in lines]
        header = max(at for at in range(index) if not lines[at][0])
        first = max(index - rng.randint(1 - count, 3), header + 1)
        last = min(index + count + rng.randint(0, 3), len(lines))
        marked = [(" ", *line) for line in lines[first:index]]
        marked += [("-", *line) for line in lines[index : index + count]]
        marked += [("+", *line) for line in new] + [(" ", *x) for x in lines[index + count : last]]
        if kind == "shallower" and not all(level for _, level, _ in marked):
            continue
        # Without a removed line, these leave nothing to show the level that was meant.
        if kind in ("careless context", "flattened") and not count:
            continue
        body = [mark + disturb(mark, level, text) for mark, level, text in marked]
        hint = rng.choice(["@@", f"@@ {lines[header][1]}", f"@@ -{first + 1} +{first + 1} @@"])
        meant = [*texts[:index], *(unit * n + text for n, text in new), *texts[index + count :]]
        quoted = [line[1:] for line in body if line[0] != "+"]
        twins = [at for at in range(len(texts)) if texts[at : at + len(quoted)] == quoted]
        tried[kind] += 1
        try:
            result, notes = patched(end.join([*texts, ""]), "\n".join([hint, *body]))
        except PatchError:
            continue
        if result == end.join([*meant, ""]):
            applied[kind] += 1
            continue
        # The one exception is a patch that is also a faultless patch of another place. Nothing can
        # tell the two apart, so the model must hear of both.
        told = re.search(r"went to line (\d+)\. It also fits", "".join(notes))
        assert told, f"seed {seed}"
        assert int(told[1]) - 1 in set(twins) - {first}, f"seed {seed}"
    assert all(applied[kind] > 0.6 * tried[kind] for kind in tried), (applied, tried)
