"""`code_intel`, and errors in files that depend on a patch, with real language servers."""

import codecs

import pytest

from app_server.workspace.diagnostics.positions import apply_edits, occurrences
from protocol.conformance.replies import call, patch
from protocol.conformance.scenarios.buffers import Editor
from protocol.conformance.scenarios.patches import APPROVAL, apply
from tests.workspace.test_language_servers import OTHER_SERVERS, TOOLS, errors, offer, offer_other

TOKEN = "zq81-Vx7fKd02mLp9RtY4wEe6Hn3"
SHOP = '''def total(price: int) -> int:
    """The total."""
    return price


class Cart:
    def total(self) -> int:
        return total(1) + self.total()
'''


def intel(action, path=None, symbol=None, **more):
    return call("code_intel", {"action": action, "path": path, "symbol": symbol, **more})


def outputs(rig, *calls):
    rig.model.script(*calls)
    rig.turn = rig.thread(sandbox="workspace-write").run()
    return rig.model.last.outputs


def test_it_is_offered_only_where_a_server_applies_and_there_is_room(rig):
    def is_offered():
        rig.thread().run()
        return "code_intel" in rig.model.last.tools

    offer(rig, TOOLS)
    rig.write("node_modules/x/a.py", "")
    assert not is_offered()
    rig.write("src/deep/a.py", "")
    assert is_offered()
    rig.configure(model_context_window=16_000)
    assert not is_offered()
    rig.configure(model_context_window=None, projects=None)
    assert not is_offered()


def test_questions_are_answered_from_unsaved_buffers(rig):
    offer(rig, TOOLS)
    rig.write(".env", f"API_KEY={TOKEN}\n")
    rig.write("shop.py", SHOP)
    rig.write("other.py", "from typing import Any\ntotal: Any = 1")
    rig.write("notes.txt", "total")
    (rig.workspace / "key.py").symlink_to(rig.write(rig.user_home / ".ssh/key.py", "total = 1"))
    Editor(rig).open("main.py", "", f'from shop import total\n\nx = "😀😀😀😀{TOKEN}", total(2)\n')
    said = outputs(
        rig,
        intel("definition", "main.py", "total", line=9),
        intel("references", "shop.py", "total", line=1),
        intel("type", "main.py", "total()", line=3, occurrence=1),
        intel("symbols", "shop.py"),
        intel("symbols", symbol="cart"),
        intel("definition", "shop.py", "self.total", line=1),
        intel("definition", "shop.py", "total", line=8, occurrence=1),
        intel("definition", "shop.py", "total"),
        intel("definition", "shop.py", "total", line=8),
        intel("definition", "shop.py", "tot"),
        intel("definition", "notes.txt", "total"),
        intel("definition", "key.py", "total"),
        intel("rename", "other.py", "Any", new_name="All"),
    )
    function = "shop.py:1: def total(price: int) -> int:"
    assert said[0] == f"The definition of `total` at main.py:1:\n{function}"
    assert said[1].splitlines()[1:-1] == [
        "main.py:1: from shop import total",
        'main.py:3: x = "😀😀😀😀[secret:API_KEY]", total(2)',
        function,
        "shop.py:8: return total(1) + self.total()",
        "The name also occurs, perhaps as something else, in other.py.",
    ]
    assert "def total(price: int) -> int" in said[2]
    assert said[3:5] == [
        "1: function total\n6: class Cart\n7:   method total",
        "shop.py:6: class Cart",
    ]
    assert [text.splitlines()[1][:9] for text in said[5:7]] == ["shop.py:7", "shop.py:1"]
    refusals = ["on line 1, 2, 7, 8", "`occurrence`", "not occur", "No language server"]
    refusals += ["does not allow", "outside the project"]
    assert [text for words, text in zip(refusals, said[7:], strict=True) if words not in text] == []
    first = rig.turn.items("commandExecution")[0]
    assert (first["commandActions"][0]["type"], first["status"]) == ("search", "completed")


def test_a_server_cannot_tell_of_a_file_that_the_thread_is_denied(rig):
    def told(thread, name):
        adding = patch(f"*** Add File: app/{name}.py\n+from .pay import RATE\n+x: int = RATE")
        asking = (intel("type", "app/main.py", symbol, line=1) for symbol in ("RATE", "TAX"))
        rig.model.script(adding, *asking, intel("symbols", f"app/{name}.py"))
        thread.run()
        assert rig.model.last.outputs[-1] == "2: variable x"
        return rig.model.last.text

    offer(rig, TOOLS)
    denied = {":workspace_roots": {"app/pay.py": "deny", "*_secret.py": "deny"}}
    rig.configure(permissions={"p": {"extends": ":workspace", "filesystem": denied}})
    rig.write("app/main.py", "from .pay import RATE; from .tax_secret import TAX\n")
    pay = rig.write("app/pay.py", 'RATE = "hush-hush"\n')
    assert "hush-hush" in told(rig.thread(permissions=":workspace"), "free")
    thread = rig.thread(permissions="p")
    assert "hush-hush" not in told(thread, "first")
    rig.write("app/tax_secret.py", 'TAX = "hush-hush"\n')
    assert "hush-hush" not in told(thread, "second")
    rig.write("app/draft", 'RATE = "hush-hush!"\n').replace(pay)  # As many editors save.
    assert "hush-hush" not in told(thread, "third")


def test_a_rename_is_one_patch_that_is_approved_and_can_be_undone(rig):
    offer(rig, TOOLS)
    rig.write(".env", f"API_KEY={TOKEN}\n")
    use = "from shop import total\r\nx = '{}', total(2)"
    files = {
        "shop.py": SHOP.encode(),
        "wide.py": codecs.BOM_UTF8 + use.format(f"😀 {TOKEN}").encode(),
        "old.py": use.format("café").encode("cp1252"),
    }
    paths = [rig.write(name, data) for name, data in files.items()]
    Editor(rig, undo=True).open("typed.py", "", "import shop\namount = shop.total(3)\n")
    rig.model.script(intel("rename", "wide.py", "total", new_name="amount"))
    thread = rig.thread(sandbox="workspace-write", approvalPolicy="untrusted")
    turn = thread.begin()
    request = turn.wait(APPROVAL)
    assert [path.read_bytes() for path in paths] == list(files.values())
    rig.server.answer(request, {"decision": "accept"})
    assert len(turn.finish().item("fileChange")["changes"]) == 4
    assert rig.read("shop.py") == SHOP.replace("total(p", "amount(p").replace("total(1", "amount(1")
    for path in paths[1:]:
        assert path.read_bytes() == files[path.name].replace(b"total", b"amount")
    assert rig.read("typed.py") == "import shop\namount = shop.amount(3)\n"
    (told,) = rig.model.last.outputs
    assert 'should be:\nshop.py:2: """The total."""\nshop.py:7: ' in told
    assert "clash:\ntyped.py:2: " in told
    thread.request("treadle/turn/undo", turnId=turn.id)
    assert [path.read_bytes() for path in paths] == list(files.values())


def test_errors_that_a_patch_causes_in_other_files(rig):
    offer(rig, TOOLS)
    rig.write("pkg/shop.py", SHOP)
    rig.write("pkg/__init__.py", "from .shop import total as total\n")
    rig.write("main.py", "from pkg import total\n\ntotal(1)\nprint(missing)\n")
    rig.write("gone.py", "")
    rig.write("user.py", "import gone\n")
    apply(
        rig,
        "*** Update File: pkg/shop.py\n@@\n+# A comment.\n class Cart:",
        "*** Update File: pkg/shop.py\n@@\n-def total(price: int) -> int:\n"
        "+def total(price: int, tax: int) -> int:",
        "*** Delete File: gone.py",
    )
    places = [[line.split(":")[:2] for line in errors(rig, f"p{number}")] for number in (1, 2, 3)]
    assert places == [[], [["pkg/shop.py", "9"], ["main.py", "3"]], [["user.py", "1"]]]


# A library's name and text, then its user's. None has a project file that would lead to the user.
PROJECTS = {
    "typescript": (
        *("lib.ts", "export function total(n: number) { return n; }\n"),
        *("use.ts", "import { total } from './lib';\nexport const x = ['😀', total(1)];\n"),
    ),
    "pyright": (
        *("lib.py", "def total(n: int): return n\n"),
        *("use.py", "from lib import total\nx = ['😀', total(1)]\n"),
    ),
    "clangd": (
        *("lib.h", "int total(int n);\n"),
        *("use.c", '#include "lib.h"\nint f(void) { return sizeof "😀" + total(1); }\n'),
    ),
    "gopls": (
        *("lib.go", "package a\nfunc total(n int) int { return n }\n"),
        *("use.go", 'package a\nvar x = len("😀") + total(1)\n'),
    ),
}


@pytest.mark.big
@pytest.mark.parametrize("server", OTHER_SERVERS)
def test_other_well_known_servers(rig, server):
    offer_other(rig, server)
    library, library_text, user, user_text = PROJECTS[server]
    # Or clangd would read a header as C++, and only warn of a call to an unknown function.
    rig.write("compile_flags.txt", "-xc\n-Werror")
    rig.write(library, library_text)
    rig.write(user, user_text)
    line = library_text.splitlines()[-1].replace("total", "amount")
    said = outputs(
        rig,
        intel("references", library, "total"),
        intel("definition", user, "total"),
        intel("type", user, "total", line=2),
        intel("symbols", library),
        intel("symbols", symbol="total"),
        intel("rename", user, "total", new_name="amount"),
        patch(f"*** Update File: {library}\n@@\n-{line}\n+{line.replace('(', '2(', 1)}", "p"),
    )
    assert f"\n{user}:2: " in said[0]
    assert f"\n{library}:" in said[1]
    assert ("int" in said[2] or "number" in said[2], "knows no" in said[2]) == (True, False)
    assert said[3].endswith("function total")
    assert f"{library}:" in said[4]
    assert said[5] == f"Success. Updated the following files:\nM {library}\nM {user}\n"
    assert rig.read(user) == user_text.replace("total", "amount")
    assert f"\n{user}:" in said[6]


@pytest.mark.parametrize(
    ("text", "symbol", "expected"),
    [
        ("a ab ba a_ (a)", "a", [(0, 0), (0, 12)]),
        ("😀é a\r\nb\ra", "a", [(0, 4), (2, 0)]),
        ("x = y.x + yy.x", "y.x", [(0, 6)]),
        ("$el + el", "$el", [(0, 0)]),
    ],
)
def test_a_name_is_found_as_a_whole_word_at_its_utf16_column(text, symbol, expected):
    assert occurrences(text, symbol) == expected


def test_edits_that_do_not_fit_are_refused():
    def edit(line, start, end):
        span = {
            "start": {"line": line, "character": start},
            "end": {"line": line, "character": end},
        }
        return {"range": span, "newText": "X"}

    assert apply_edits("😀a\r\nb", [edit(1, 0, 1), edit(0, 2, 99), edit(1, 0, 1)]) == "😀X\r\nX"
    for edits in ([edit(0, 0, 3), edit(0, 2, 3)], [edit(0, 1, 2)], [edit(5, 0, 0)]):
        with pytest.raises(ValueError, match=r"overlap|utf-16|past the end"):
            apply_edits("😀a\r\nb", edits)
