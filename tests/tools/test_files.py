"""`read`, `edit`, `write`, `grep` and `glob`, which models other than OpenAI's are offered."""

import os
import shutil

import pytest
from PIL import Image

from protocol.conformance.commands import PATIENT, type_in
from protocol.conformance.replies import call
from tests import programs

pytestmark = pytest.mark.shared_server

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


DAMAGED = "año\n".encode() + b"# caf\xe9\n# caf\xe8\nx = 1\n"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (edit("a", "1", "ñ"), DAMAGED.replace(b"1", "ñ".encode())),
        (write("a", "# caf\ufffd\n# caf\ufffd\nñ"), b"# caf\xe9\n# caf\xe8\n\xc3\xb1"),
        (edit("a", "# caf\ufffd\n# caf\ufffd", "# café"), "año\n# café\nx = 1\n".encode()),
        (edit("a", "\ufffd\nx", "\ufffd!\nx"), DAMAGED),
        (edit("a", "# caf\ufffd\nx", "x"), DAMAGED),
    ],
)
def test_utf8_with_stray_bytes_stays_utf8_and_keeps_them(rig, change, expected):
    path = rig.write("a", DAMAGED)
    shown, said = outputs(rig, read("a"), change)
    assert (shown, path.read_bytes()) == ("año\n# caf\ufffd\n# caf\ufffd\nx = 1\n", expected)
    assert ("not UTF-8" in said) == (expected == DAMAGED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_file_that_is_deleted_and_added_keeps_encoding_and_line_ends(rig, encoding):
    path = rig.write("a", "é\r\nb\r\n".encode(encoding))
    patch = "*** Begin Patch\n*** Delete File: a\n*** Add File: a\n+é\n+c\n*** End Patch"
    outputs(rig, call("apply_patch", {"patch": patch}))
    assert path.read_bytes() == "é\r\nc\r\n".encode(encoding)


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


@pytest.mark.parametrize(
    ("text", "first", "expected"),
    [
        ("theirs\n", read("a"), "theirs\n"),
        ("theirs\n", write("a", "blind\n"), "theirs\n"),
        (None, write("a", "its own\n"), "new\n"),
        (None, edit("a", "", "its own\n"), "new\n"),
    ],
)
def test_an_output_of_the_same_response_has_not_been_seen(rig, text, first, expected):
    if text:
        rig.write("a", text)
    outputs(rig, [first, write("a", "new\n")])
    assert rig.read("a") == expected


@pytest.mark.parametrize(
    ("tool", "more", "runs"),
    [
        ("write_file", {"append": True}, False),
        ("write", {"overwrite": False}, False),
        ("write", {"file_path": "b"}, False),
        ("edit", {"dry_run": True}, False),
        ("apply_patch", {"workdir": "sub"}, False),
        ("write", {"append": False, "description": "Why.", "file_path": "a"}, True),
        ("edit", {"explanation": "Why.", "expected_replacements": 1}, True),
    ],
)
def test_an_unknown_argument_that_may_matter_stops_a_change(rig, tool, more, runs):
    rig.write("a", "old\n")
    arguments = {
        "edit": {"path": "a", "old_string": "old", "new_string": "new"},
        "apply_patch": {"patch": "*** Begin Patch\n*** Delete File: a\n*** End Patch"},
    }.get(tool, {"path": "a", "content": "new\n"})
    said = outputs(rig, read("a"), call(tool, arguments | more))[1]
    assert rig.read("a") == ("new\n" if runs else "old\n")
    assert next(iter(more)) in said


def install_searchers(rig, ripgrep):
    folder = rig.root / "bin"
    folder.mkdir()
    for program in ("grep", "find", "bwrap", "git", *["rg"] * ripgrep):
        real = programs.apt("rg", "ripgrep") if program == "rg" else shutil.which(program)
        (folder / program).symlink_to(real)
    rig.configure(shell_environment_policy={"set": {"PATH": str(folder)}})


@pytest.mark.parametrize("ripgrep", [True, False])
def test_search_by_content_and_by_name(rig, ripgrep):
    install_searchers(rig, ripgrep)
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


@pytest.mark.parametrize("ripgrep", [True, False])
def test_a_search_finds_the_file_or_says_that_its_form_is_not_supported(rig, ripgrep):
    install_searchers(rig, ripgrep)
    rig.write("src/ui/a.ts", "port = 8080\n")
    rig.write("src/ui/b.js", "sport\n")
    root, outside = rig.workspace, rig.outside
    cases = [
        ("glob", {"pattern": "**/*.{ts,tsx}"}, True),
        ("glob", {"pattern": "./src/**/*.ts"}, True),
        ("glob", {"pattern": "**/ui/**/*.ts"}, True),
        ("glob", {"pattern": f"{root}/src/**/*.ts"}, True),
        ("glob", {"pattern": f"{root}/src/ui/*.ts", "path": "src"}, True),
        ("glob", {"pattern": "!*.js"}, ripgrep),
        ("glob", {"pattern": f"{outside}/*.ts"}, False),
        ("glob", {"pattern": "../*.ts"}, False),
        ("grep", {"pattern": r"port = \d+"}, True),
        ("grep", {"pattern": r"= [\w]+"}, True),
        ("grep", {"pattern": "(?i)^PORT"}, True),
        ("grep", {"pattern": "port", "glob": "*.{ts,tsx}"}, True),
        ("grep", {"pattern": "port", "glob": "./src/**/*.ts"}, ripgrep),
        ("grep", {"pattern": "port", "glob": "ui/*.ts", "path": "src"}, ripgrep),
        ("grep", {"pattern": "port", "glob": "src/ui/*.ts", "path": "src"}, ripgrep),
        ("grep", {"pattern": "port", "glob": "src/**/*.ts", "path": str(root)}, ripgrep),
    ]
    said = outputs(rig, [call(tool, arguments) for tool, arguments, _ in cases])
    for (_, arguments, finds), text in zip(cases, said, strict=True):
        assert ("ui/a.ts" if finds else "not supported") in text, arguments
        assert "b.js" not in text, arguments


def test_the_shell_honours_or_names_each_argument(rig):
    yielded, unknown, twice = outputs(
        rig,
        call("shell", {"command": "sleep 5", "yield_time_ms": 1}),
        call("shell", {"command": "true", "sandbox_permissions": "with_escalated_permissions"}),
        call("shell", {"command": "true", "timeout": 5, "timeout_ms": 30_000}),
    )
    assert "session ID" in yielded
    assert "had no effect: sandbox_permissions" in unknown
    assert "had no effect: timeout" in twice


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


def shell(command):
    return call("shell", {"command": command})


@pytest.mark.parametrize(
    ("steps", "is_loop"),
    [
        (lambda n: [shell(f"echo {n} > n; false"), shell("grep 9 n")], False),
        (lambda n: [edit("a", " " * n + "absent", "x")], False),
        (lambda n: [shell("touch x; false"), shell("touch y; false")], True),
        (lambda n: [edit("a", "absent", "x"), edit("a", f"absent {n}", "x")], True),
        (lambda n: [edit("a", "absent", "x"), shell(f"cat absent{n}")], True),
        (lambda n: [edit("a", "absent", "x"), call("update_plan", {"plan": []})], True),
        (lambda n: [edit("a", "absent", "x"), edit("a", "text", "text")], True),
    ],
)
def test_only_what_may_have_changed_something_breaks_a_run_of_failures(rig, steps, is_loop):
    rig.write("a", "text\n")
    said = outputs(rig, *(step for n in range(4) for step in steps(n)))
    assert any("has now failed" in x for x in said) == is_loop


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
