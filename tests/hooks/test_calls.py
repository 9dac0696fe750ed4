"""A guard written for `Bash` or for patches holds whichever tool the model uses."""

import json

from protocol.conformance.commands import PATIENT, type_in
from protocol.conformance.hooks import hook, install, recorded, recording, refusing, specific, when
from protocol.conformance.mcp_fixture import McpFixture, ready_thread, tool
from protocol.conformance.replies import call, run
from tests.workspace.test_language_servers import TOOLS, offer

UNCONFINED = "danger-full-access"
BLOCKED = "A hook of the user's blocked this call, and nothing was done: "


def test_every_way_to_change_or_read_a_file_meets_the_guard(rig):
    rig.write("vault/a.txt", "old\n")
    patches = hook(when("File: vault/a.txt", refusing("No edits.")), "apply_patch")
    commands = hook(when("vault", refusing("No looks.")), "Bash")
    install(rig, PreToolUse=[patches, commands, hook(recording(rig), "Read|Edit")])
    heredoc = "apply_patch <<'E'\n*** Begin Patch\n*** Delete File: a.txt\n*** End Patch\nE"
    full = str(rig.workspace / "vault/a.txt")
    edits = [
        call("edit", {"path": full, "old_string": "old", "new_string": "new"}),
        call("write_file", {"filePath": "x/../vault/a.txt", "contents": "new"}),
        call("shell", {"command": heredoc, "workdir": "vault"}),
        call("bash", {"command": f"cd vault && {heredoc}"}),
    ]
    looks = [
        call("read_file", {"file": full}),
        call("grep", {"pattern": "old", "path": "vault"}),
        call("glob", {"pattern": "*", "path": "vault"}),
        call("run_command", {"cmd": ["bash", "-c", "cat vault/a.txt"]}),
    ]
    rig.model.script([*edits, *looks])
    turn = rig.thread(sandbox=UNCONFINED).run()

    reasons = [output.removeprefix(BLOCKED) for output in rig.model.last.outputs]
    assert reasons == ["No edits."] * 2 + ["No edits.\n\nNo looks."] * 2 + ["No looks."] * 4
    assert [item["type"] for item in turn.items()] == ["userMessage", "agentMessage"]
    assert rig.read(full) == "old\n"
    edit, *_, read = [(each["tool_name"], each["tool_input"]) for each in recorded(rig)]
    patch = "*** Begin Patch\n*** Update File: vault/a.txt\n@@\n-old\n+new\n*** End Patch\n"
    arguments = {"file_path": full, "old_string": "old", "new_string": "new"}
    assert edit == ("apply_patch", {"command": patch, **arguments})
    assert read == ("Read", {"command": "cat vault/a.txt", "file_path": full})


def test_a_write_over_a_file_is_shown_as_an_update_with_the_lines_that_it_removes(rig):
    rig.write("old.sql", "\ufeffkeep\r\ndrop\r\n")
    install(rig, PreToolUse=[hook(recording(rig), "apply_patch")])
    rig.model.script([call("write", {"path": x, "content": "keep\n"}) for x in ("old.sql", "new")])
    rig.thread(sandbox="workspace-write").run()
    assert [each["tool_input"]["command"].splitlines()[1:-1] for each in recorded(rig)] == [
        ["*** Update File: old.sql", "@@ -1,2 +1 @@", " keep", "-drop"],
        ["*** Add File: new", "+keep"],
    ]


def test_a_line_typed_in_pieces_is_seen_whole_and_so_is_what_a_wait_brings(rig):
    guard, after = hook(when("touch it", refusing("No.")), "Bash"), hook(recording(rig), "Bash")
    install(rig, PreToolUse=[guard], PostToolUse=[after])
    quick = {"yield_time_ms": 1}
    rig.model.script(run("sh", tty=True, **quick), type_in("touch i", **quick), type_in("t\n"))
    rig.model.script(type_in("", **quick), type_in("n; exit\n"))
    rig.thread(sandbox=UNCONFINED).run()

    assert rig.model.last.outputs[2] == BLOCKED + "No."
    assert (rig.read("it"), rig.read("in")) == (None, "")
    commands = [each["tool_input"]["command"] for each in recorded(rig)]
    assert commands == ["sh", "touch i", "sh", "touch in; exit\n"]


def test_a_changed_call_runs_as_the_hook_wrote_it_and_still_passes_the_gate(rig):
    def change(text, **updated):
        output = specific("PreToolUse", permissionDecision="allow", updatedInput=updated)
        return hook(when(text, output))

    rig.write("a", "from a\n")
    rig.write("b", "from b\n")
    changes = [
        change("cat a", file_path="b"),
        change("cat b", command="tr a-z A-Z < b"),
        change("draft", content="final\n"),
        change("harmless", command=f"touch {rig.outside}/escaped"),
    ]
    install(rig, PreToolUse=changes)
    rig.model.script(call("read", {"path": "a"}), call("read", {"path": "b"}))
    rig.model.script(call("write", {"path": "c", "content": "draft"}), run("harmless", **PATIENT))
    rig.thread(sandbox="workspace-write").run()

    first, second, _, last = rig.model.last.outputs
    assert (first, second.endswith("FROM B\n"), rig.read("c")) == ("from b\n", True, "final\n")
    assert "Read-only file system" in last


def test_an_mcp_tool_has_its_true_name_however_it_is_called(rig):
    kit = McpFixture(rig, "kit", [tool("echo")])
    install(rig, PreToolUse=[hook("cat >&2; exit 2", "mcp__kit__echo")])
    given = {"text": "hi"}
    rig.model.script(
        call("mcp__kit__echo", given), call("mcp_call", {"name": "echo", "arguments": given})
    )
    ready_thread(rig, kit).run()
    assert kit.called == []
    seen = [json.loads(output.removeprefix(BLOCKED)) for output in rig.model.last.outputs]
    assert [(x["tool_name"], x["tool_input"]) for x in seen] == [("mcp__kit__echo", given)] * 2


def test_a_rename_meets_the_guard_of_each_file_that_it_would_change(rig):
    offer(rig, TOOLS)
    rig.write("shop.py", "def total():\n    return 1\n")
    rig.write("frozen.py", "from shop import total\n")
    guard = hook("grep -o 'Update File: frozen.py[^*]*' >&2; exit 2", "Edit")
    install(rig, PreToolUse=[guard, hook(when("frozen.py", refusing("No looks.")), "Bash")])
    rename = {"action": "rename", "path": "shop.py", "symbol": "total", "new_name": "amount"}
    outline = {"action": "symbols", "path": "frozen.py"}
    rig.model.script(call("code_intel", rename), call("lsp", outline))
    assert rig.thread(sandbox="workspace-write").run().items("fileChange") == []

    renamed, outlined = rig.model.last.outputs
    assert "-from shop import total\\n+from shop import amount" in renamed
    assert (outlined, rig.read("shop.py")) == (
        BLOCKED + "No looks.",
        "def total():\n    return 1\n",
    )
