"""The help that a model with a small window gets."""

import json

import pytest

from app_server.agent.guidance import wording
from app_server.agent.guidance.rewriting import files_in
from protocol.conformance.replies import call, say
from tests.tools.test_files import MODEL, edit, write

pytestmark = pytest.mark.shared_server

CODE = "def one():\n    return 1\n"
MORE = f"{CODE}\n\ndef two():\n    return 2\n"


@pytest.fixture(autouse=True)
def small_window(request):
    if "rig" in request.fixturenames:
        rig = request.getfixturevalue("rig")
        rig.configure(model=MODEL, model_context_window=16_000, sandbox_mode="workspace-write")
        rig.write("src/a.py", CODE)


def ask(rig, request, *replies, **params):
    """The requests that the model got, in a new thread."""
    before = len(rig.model.requests)
    rig.model.script(*replies)
    rig.turn = rig.thread(**params).run(request)
    return rig.model.requests[before:]


def block(path, text):
    return say(f"{path}\n```python\n{text}```")


def test_it_starts_with_the_projects_names_and_the_files_that_the_user_means(rig):
    rig.write(".gitignore", "ignored.txt\n")
    for name in ("ignored.txt", "diary.txt", "b.py"):
        rig.write(name, f"{name} calls find_me\n")
    rig.write("long.txt", "x" * 5000)
    (rig.workspace / "link.txt").symlink_to(rig.write(rig.outside / "far", "far away"))
    [first] = ask(rig, "Explain a.py, ignored.txt, link.txt and long.txt. Never open diary.txt.")
    assert first.outputs == [CODE]
    assert rig.turn.item("commandExecution")["commandActions"][0]["type"] == "read"
    assert "<files>.gitignore, b.py, diary.txt, link.txt, long.txt, src/a.py</files>" in first.text
    assert "Go ahead without asking" in first.messages("developer")[0]
    assert "sandbox" not in ask(rig, "Hi.", approvalPolicy="never")[0].messages("developer")[0]
    assert list(first.tools) == ["shell", "read", "edit", "write"]
    assert list(first.tools["read"]["parameters"]["properties"]) == ["path", "offset"]

    assert ask(rig, "Run `wc b.py`.")[0].outputs == []
    [first] = ask(rig, "What calls find_me?")
    assert sorted(first.outputs) == ["b.py calls find_me\n", "diary.txt calls find_me\n"]
    for number in range(50):
        rig.write(f"many/{number}", "find_me")
    [first] = ask(rig, "What calls find_me?")
    assert (first.outputs, "long.txt, many/, src/</files>" in first.text) == ([], True)

    [first] = ask(rig, "Fix a.py.", config={"model_context_window": 128_000})
    assert (first.outputs, "<files>" in first.text) == ([], False)


def test_a_model_that_changes_nothing_is_asked_for_the_file_whole(rig):
    first, aside, last = ask(rig, "Add two() to a.py.", say("Added."), block("src/a.py", MORE))
    assert (aside.tools, CODE in aside.last_text) == ({}, True)
    assert last.input[: len(first.input)] == first.input
    assert (rig.read("src/a.py"), rig.turn.item("fileChange")["status"]) == (MORE, "completed")
    assert [item["text"] for item in rig.turn.items("agentMessage")] == ["Added.", "Done."]
    assert len(rig.turn.sent("thread/tokenUsage/updated")) == 3

    misses = [edit("src/a.py", "absent", "x"), edit("src/a.py", "one", "one")]
    ask(rig, "Remove two().", *misses, block("src/a.py", CODE))
    assert rig.read("src/a.py") == CODE

    only_printed = call("shell", {"command": "echo 1"})
    ask(rig, "Write 1 to new.txt.", only_printed, say("Written."), block("new.txt", "1\n"))
    assert rig.read("new.txt") == "1\n"


def test_a_call_written_as_text_is_made_unless_it_is_a_quotation(rig):
    text = json.dumps({"name": "shell", "arguments": {"command": "touch made"}})
    rig.write("notes.md", text)
    ask(rig, "Update notes.md, but not its end.", say(f"It says: {text}"))
    ask(rig, "How would you make a file?", say(text))
    assert rig.read("made") is None
    ask(rig, "Make a file.", say(f"Here is the call:\n{text}</tool_call>"))
    assert rig.read("made") == ""

    announcing = "I will run this command:\n\n```bash\n{}\n```".format
    first, *_ = ask(rig, "Delete notes.md.", say(announcing("rm notes.md")))
    assert (first.outputs, rig.read("notes.md")) == ([], None)
    ask(rig, "Is it there?", say(announcing("rm made")))
    assert ask(rig, "Is it there?", say(announcing("ls made")))[-1].last_text.endswith("\nmade\n")


def test_it_is_shown_how_to_ask_for_more_only_once_somebody_can_be_asked(rig):
    thread, shown = rig.thread(approvalPolicy="never"), []
    for policy in ("never", "on-request"):
        thread.run(approvalPolicy=policy)
        shown.append(list(rig.model.last.tools["shell"]["parameters"]["properties"]))
    assert shown[0] == ["command", "timeout_ms"]
    assert {"writable", "sandbox_permissions"} < set(shown[1])


def test_it_is_reminded_once_and_never_where_stopping_is_right(rig):
    *_, last = requests = ask(rig, "Fix a.py, not the test.", say("Fixed."), say("Fixed."))
    assert (len(requests), last.last_text[:23]) == (2, "No file has changed yet")
    *_, last = ask(rig, "Move it.", call("shell", {"command": "false"}), say("It failed."))
    assert last.last_text.startswith("A call failed")
    *_, last = ask(rig, "Which port is used?", say("I will search the project."))
    assert last.last_text.startswith("Do that step yourself")

    assert len(ask(rig, "Fix a.py.", say("Which function do you mean?"))) == 1
    assert len(ask(rig, "Fix a.py.", say("I cannot."), sandbox="read-only")) == 1
    rig.server.decide("decline")
    declined = edit("src/a.py", "1", "2"), say("I will edit it another way.")
    assert len(ask(rig, "Fix a.py.", *declined, approvalPolicy="untrusted")) == 2
    assert rig.read("src/a.py") == CODE


def test_a_doubtful_change_is_refused_until_the_model_insists(rig):
    rig.write("list.txt", "a\r\nb")
    broken = edit("src/a.py", "return 1", "return (1")
    calls = [write("/new.txt", "x"), write("src/a.py", "x = 2\n"), broken]
    *_, last = ask(rig, "See a.py.", *calls, edit("list.txt", "", "c"))
    _, invented, losing, unparsable, _ = last.outputs
    assert "Use a relative path, such as new.txt" in invented
    assert f"these lines would be lost:\n{CODE}" in losing
    assert "syntax error: '(' was never closed, in line 2" in unparsable
    assert (rig.read("src/a.py"), rig.read("list.txt")) == (CODE, "a\r\nb\r\nc\r\n")

    ask(rig, "See a.py.", write("src/a.py", "def once():\n    return 11\n"), broken, broken)
    assert rig.read("src/a.py") == "def once():\n    return (11\n"


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("Please rename it.", True),
        ("It is slow. Can you fix that?", True),
        ("In a.py, change the port.", True),
        ("f() should return 0 instead of None.", True),
        ("Find the function add.", False),
        ("What does this change do, and how would I fix it?", False),
        ("Give me a summary, and make sure that it is short.", False),
        ("Write a short summary of a.py.", False),
        ("I wonder how to add a route.", False),
        ("Write a plan. Don't change anything.", False),
        ("Look at a.py but do not add to it.", False),
    ],
)
def test_which_requests_ask_for_a_change(request_, expected):
    assert wording.asks_for_change(request_) == expected


def test_which_commands_only_print():
    printing = ["sed s/a/b/ f", "cat f | sort | uniq", "grep -r x ."]
    others = ["sed -i s/a/b/ f", "sed -i.bak 1d f", "echo x >f", "find . -delete", "ls && make"]
    assert list(filter(wording.only_prints, printing + others)) == printing


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (
            "**a.py**:\n\n```py\nx = 2\n```\n\nb.txt\n```\nhi\n```",
            {"a.py": "x = 2", "b.txt": "hi\n"},
        ),
        ("a.py\n```\nx = 2\n", {}),
        ("a.py\n```\nx = 1\n```", {}),
        ("a.py\n```\n```", {}),
        ("a.py\n```\ny = 2\n# The rest of the file.\n```", {}),
        ("a.py\n```\ny = 2\n...\n```", {}),
        ("other.py\n```\nx = 2\n```", {}),
        ("```\nx = 2\n```", {}),
    ],
)
def test_only_a_whole_block_with_a_clear_name_is_a_file(answer, expected):
    assert files_in(answer, {"a.py": "x = 1", "b.txt": ""}) == expected
