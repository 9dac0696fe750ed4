"""`read`, `edit`, `write`, `grep` and `glob`, which models other than OpenAI's are offered."""

import os
import shutil

import pytest
from PIL import Image

from protocol.conformance.commands import PATIENT, type_in
from protocol.conformance.replies import call
from tests import programs

MODEL = "some-open-model"


def outputs(rig, *calls, **params):
    rig.model.script(*calls)
    rig.turn = rig.thread(**{"model": MODEL, "sandbox": "workspace-write"} | params).run()
    return rig.model.last.outputs


def edit(path, old, new, **more):
    return call("edit", {"path": path, "old_string": old, "new_string": new, **more})


def write(path, content):
    return call("write", {"path": path, "content": content})


def read(path, **more):
    return call("read", {"path": path, **more})


@pytest.mark.parametrize(
    ("model", "window", "expected"),
    [
        (MODEL, 128_000, "shell write_stdin read edit write grep glob"),
        (MODEL, 16_000, "shell read edit write"),
        ("gpt-5.5", 272_000, "exec_command write_stdin apply_patch view_image"),
    ],
)
def test_each_family_gets_its_tools_and_instructions(rig, model, window, expected):
    rig.configure(model_context_window=window)
    outputs(rig, model=model)
    others = ("update_plan", "request_user_input", "create_goal", "update_goal", "web_search")
    agents = [
        "spawn_agent",
        "send_input",
        "wait_agent",
        "merge_agent",
        "close_agent",
        "resume_agent",
    ]
    wanted = expected.split() + (agents if window > 32_768 else [])
    assert [name for name in rig.model.last.tools if name not in others] == wanted
    assert ("apply_patch" in str(rig.model.last.body)) == ("apply_patch" in expected)


def test_read_gives_pages_and_clients_see_a_read(rig):
    rig.write("a.txt", "\ufeffone\r\ntwo\r\nthree")
    rig.write("old.txt", "café au lait\n".encode("cp1252"))
    rig.write("empty", "")
    assert outputs(
        rig, read("a.txt"), read("a.txt", offset=2, limit=1), read("old.txt"), read("empty")
    ) == [
        "one\ntwo\nthree",
        "two\n\n[Lines 2-2 of 3. For more, use offset 3.]",
        "café au lait\n",
        "[The file is empty.]",
    ]
    [action] = rig.turn.items("commandExecution")[0]["commandActions"]
    assert (action["type"], action["path"]) == ("read", str(rig.workspace / "a.txt"))


def test_read_says_why_it_cannot(rig):
    rig.write("data/blob", b"\0\1")
    os.mkfifo(rig.workspace / "pipe")
    (rig.workspace / "key").symlink_to(rig.write(rig.user_home / ".ssh/id_rsa", "hush-hush"))
    names = ["absent", "data", "data/blob", "pipe", "key"]
    causes = ["does not exist", "is a folder", "not a text file", "regular file", "does not allow"]
    for said, cause in zip(outputs(rig, *map(read, names)), causes, strict=True):
        assert cause in said


def test_read_shows_an_image(rig):
    Image.new("RGB", (2, 2)).save(rig.workspace / "a.png")
    outputs(rig, read("a.png"))
    assert rig.turn.item("imageView")["path"] == str(rig.workspace / "a.png")
    assert "data:image/png" in str(rig.model.last.body)


def test_read_and_edit_work_on_an_unsaved_buffer(rig):
    path = str(rig.write("a", "saved\n"))
    server = rig.start(treadle={"buffers": True})
    server.answers["treadle/buffers/read"] = {"buffers": [{"path": path, "text": "typed\n"}]}
    server.answers["treadle/buffers/write"] = {"written": True}
    assert outputs(rig, read("a"), edit("a", "typed", "new"))[0].startswith("typed\n\n[This has")
    assert server.transcript.find("treadle/buffers/write")[0].params["after"] == "new\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_an_edit_keeps_encoding_and_line_ends(rig, encoding):
    path = rig.write("a", "café one\r\ntwo\r\nthree".encode(encoding))
    outputs(rig, edit("a", "é one\ntwo", "é\nà\nb"))
    assert path.read_bytes() == "café\r\nà\r\nb\r\nthree".encode(encoding)


def test_an_edit_needs_exactly_one_match(rig):
    rig.write("a", "x = 1\ny = 2\nx = 1\n")
    twice, missed, done = outputs(
        rig, edit("a", "x = 1", "z"), edit("a", "y=2", "z"), edit("a", "x", "z", replace_all=True)
    )
    assert "lines 1, 3" in twice
    assert "y = 2" in missed
    assert done.startswith("Success")
    assert rig.read("a") == "z = 1\ny = 2\nz = 1\n"


def test_a_folders_name_is_not_written_as_a_file(rig):
    assert "names a folder" in outputs(rig, write("new/", "x"))[0]
    assert rig.read("new") is None


def test_they_pass_the_gate_and_can_be_undone(rig):
    rig.write("a", "old\n")
    rig.start(treadle={"undo": True}).decide("decline")
    outputs(rig, write(str(rig.outside / "b"), "x"), edit("a", "old", "new"), write("d/c", "x"))
    assert [x["status"] for x in rig.turn.items("fileChange")] == ["declined", *["completed"] * 2]
    [ended] = rig.turn.sent("turn/completed")
    rig.server.request("treadle/turn/undo", threadId=ended["threadId"], turnId=ended["turn"]["id"])
    assert (rig.read("a"), rig.read("d/c"), rig.read(rig.outside / "b")) == ("old\n", None, None)


def test_a_secret_is_masked_and_survives_both_kinds_of_change(rig):
    rig.write(".env", "API_KEY=zq8Lm3Xv9Tb2Kc7Nw4Rd\nA=1\n")
    line = "API_KEY=[secret:API_KEY]\n"
    said = outputs(
        rig,
        edit(".env", f"{line}A=1", f"{line}A=2"),
        read(".env"),
        write(".env", f"B=3\n{line}"),
        write("copy", line),
    )
    assert said[1].startswith(f"{line}A=2\n")
    assert (rig.read(".env"), rig.read("copy")) == ("B=3\nAPI_KEY=zq8Lm3Xv9Tb2Kc7Nw4Rd\n", None)


@pytest.mark.parametrize(
    ("before", "replaces"),
    [
        ([], False),
        ([read("a")], True),
        ([read("a", limit=1)], False),
        ([read("a", limit=1), read("a", offset=2)], True),
        ([call("shell", {"command": "cat a"})], True),
        ([read("a"), call("shell", {"command": "sed -i 2d a"})], False),
        ([write("a", "refused, and shown\n")], True),
        ([read("a"), write("a", "its own\n")], True),
    ],
)
def test_write_replaces_only_what_the_model_has_seen_as_it_is(rig, before, replaces):
    rig.write("a", "one\r\ntwo\r\n")
    said = outputs(rig, *before, write("a", "new\n"))[-1]
    assert (rig.read("a") == "new\r\n") == replaces
    assert ("It holds:\none\n" in said) != replaces


@pytest.mark.parametrize("ripgrep", [True, False])
def test_search_by_content_and_by_name(rig, ripgrep):
    folder = rig.root / "bin"
    folder.mkdir()
    for program in ("grep", "find", "bwrap", "git", *["rg"] * ripgrep):
        real = programs.apt("rg", "ripgrep") if program == "rg" else shutil.which(program)
        (folder / program).symlink_to(real)
    rig.configure(shell_environment_policy={"set": {"PATH": str(folder)}})
    for name in ("src/a.py", "src/deep/b.py", "c.txt", ".git/d.py"):
        rig.write(name, "first\n-Needle $(x)\n")
    lines, names, nothing = outputs(
        rig,
        call("grep", {"pattern": r"-needle \$\(", "glob": "*.py", "ignore_case": True}),
        call("glob", {"pattern": "src/**/*.py"}),
        call("grep", {"pattern": "absent"}),
    )

    def found(output):
        return sorted(x.removeprefix("./") for x in output.partition("Output:\n")[2].splitlines())

    assert found(lines) == ["src/a.py:2:-Needle $(x)", "src/deep/b.py:2:-Needle $(x)"]
    assert (found(names), nothing) == (["src/a.py", "src/deep/b.py"], "No matches.")
    kinds = [x["commandActions"][0]["type"] for x in rig.turn.items("commandExecution")]
    assert kinds == ["search", "listFiles", "search"]


def test_other_harnesses_spellings_run_and_an_unknown_argument_is_named(rig):
    rig.write("a", "old\n")
    said = outputs(
        rig,
        call("Edit", {"file_path": "a", "old_str": "old", "new_str": "new"}),
        call("Read", {"file_path": "a", "pages": "1"}),
        call("bash", {"command": "sleep 300", "timeout": 0.2, "description": "Wait."}),
    )
    assert said[1] == "new\n\n[These arguments are unknown, and had no effect: pages]"
    assert "timed out" in said[2]
    assert "unknown" not in said[0] + said[2]


def test_a_clients_tool_keeps_its_name(rig):
    rig.server.answers["item/tool/call"] = {
        "success": True,
        "contentItems": [{"type": "inputText", "text": "theirs"}],
    }
    tools = [
        {"name": name, "description": "Theirs.", "inputSchema": {"type": "object"}}
        for name in ("read", "bash")
    ]
    assert outputs(rig, read("a"), call("bash", {}), dynamicTools=tools) == ["theirs"] * 2


def test_the_shell_can_leave_a_job_running_and_type_into_it(rig):
    start = call("shell", {"command": "read x; echo got $x", "background": True, "tty": True})
    started, typed = outputs(rig, start, type_in("this\n", **PATIENT))
    assert "session ID" in started
    assert "got this" in typed


def test_a_failing_call_that_is_repeated_is_named_and_then_stops_the_turn(rig):
    rig.write("a", "text\n")
    rig.model.script(*[edit("a", "absent", "x"), read("a")] * 7, edit("a", "absent", "x"))
    turn = rig.thread(model=MODEL, sandbox="workspace-write").run(status="failed")
    assert "same failing call to edit 8 times" in turn.error["message"]
    assert ["has now failed" in x for x in rig.model.last.outputs[::2]] == [False] * 2 + [True] * 5


def test_a_test_that_fails_between_changes_is_no_repeat(rig):
    steps = [[call("shell", {"command": "false"}), write(f"f{n}", "x")] for n in range(9)]
    said = outputs(rig, *(step for pair in steps for step in pair))
    assert (len(said), any("has now failed" in x for x in said)) == (18, False)


def test_write_follows_a_dangling_link_as_far_as_the_sandbox_allows(rig):
    (rig.workspace / "link").symlink_to("real/new.txt")
    (rig.workspace / "out").symlink_to(rig.outside / "new.txt")
    calls = read("link"), edit("link", "a", "b"), write("link", "text"), write("out", "text")
    said = outputs(rig, *calls, approvalPolicy="never")
    dangling = f"link is a link to {rig.workspace}/real/new.txt, which does not exist."
    assert [text.splitlines()[0] for text in said[:2]] == [dangling] * 2
    assert "A real/new.txt" in said[2]
    assert ((rig.workspace / "link").is_symlink(), rig.read("link")) == (True, "text")
    assert "Success" not in said[3]
    assert list(rig.outside.iterdir()) == []
