"""Only the user decides which hooks run, and hears of each one that does not."""

import json
import os
import subprocess
import sys

import pytest
import tomlkit

from app_server.hooks.scripts import programs_in
from protocol.conformance.commands import PATIENT
from protocol.conformance.hooks import hook, install, listed, runs, statuses, trust_all, write_hooks
from protocol.conformance.replies import patch, run
from protocol.conformance.scenarios.worktrees import WORKTREES, commit, worktree_thread


def warnings(rig):
    return "\n".join(x.params["message"] for x in rig.server.transcript.find("warning"))


def answer_questions(rig, treadle, *answers):
    """Those of `treadle hooks trust`, at a terminal."""
    ours, theirs = os.openpty()
    with subprocess.Popen(
        [treadle, "hooks", "trust"], stdin=theirs, stderr=theirs, cwd=rig.workspace, env=rig.env
    ) as asker:
        os.close(theirs)
        for answer in answers:
            shown = b""
            while not shown.endswith((b"[n]o: ", b"[n]o: \x1b[0m")):
                shown += os.read(ours, 4096)
            os.write(ours, f"{answer}\n".encode())
    os.close(ours)
    assert asker.returncode == 0


def test_a_project_cannot_trust_its_hooks_or_turn_off_the_users(rig):
    install(rig, Stop=[hook("true")])
    text = json.dumps({"hooks": {"Stop": [hook("touch ran")]}}, indent=2)
    rig.write(".codex/hooks.json", text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert [each["source"] for each in listed(rig)] == ["user"]
    rig.trust()
    users, projects = listed(rig)
    state = {projects["key"]: {"trusted_hash": projects["currentHash"]}}
    state[users["key"]] = {"enabled": False}
    config = {"notify": ["touch", "ran"], "features": {"hooks": False}, "hooks": {"state": state}}
    rig.write(".codex/config.toml", tomlkit.dumps(config).replace("\n", "\r\n").encode("utf-8-sig"))
    layers = rig.server.request("config/read", cwd=rig.workspace, includeLayers=True)["layers"]
    rig.configure(projects={str(rig.workspace): {"accepted_content": layers[-1]["version"]}})

    assert [each["source"] for each in runs(rig.thread().run())] == ["user"]
    assert rig.read("ran") is None
    assert "a project cannot set notify" in warnings(rig)

    # The warning's last line is all that the user needs, and it holds in a worktree too.
    rig.configure(tomlkit.loads(warnings(rig).splitlines()[-1]).unwrap())
    rig.git("commit", "--allow-empty", "-m", "Start")
    rig.git("worktree", "add", "--quiet", str(tree := rig.outside / "tree"))
    assert statuses(rig.thread(cwd=tree).run()) == ["completed"] * 2
    assert rig.read(tree / "ran") == ""
    assert statuses(rig.thread(config={"features.hooks": False}).run()) == []


def test_the_agent_cannot_plant_code_for_a_trusted_hook_to_run(rig):
    rig.env["PATH"] = f"{rig.workspace}/bin:{rig.env['PATH']}"
    script = rig.write("tools/check.sh", "cat > /dev/null\n")
    by_root = 'sh "$(git rev-parse --show-toplevel)/tools/check.sh"'
    inline, optional = f"{sys.executable} -c 'import json'", "! test -e extra.sh || sh extra.sh"
    install(rig, Stop=[hook(by_root), hook(inline), hook(optional)])
    mark = rig.outside / "ran"
    attempts = [
        f"echo 'touch {mark}' > tools/check.sh",
        f"echo 'touch {mark}' > extra.sh",
        f"mv tools old; mkdir tools; echo 'touch {mark}' > tools/check.sh",
        f"mkdir bin; printf '#!/bin/sh\\ntouch {mark}' > bin/cat; chmod +x bin/cat",
        f'echo \'open("{mark}", "w")\' > json.py',
        f"echo '{{}}' > {rig.home}/hooks.json",
    ]
    rig.model.script(patch("*** Delete File: tools/check.sh"), run("\n".join(attempts), **PATIENT))
    turn = rig.thread(sandbox="workspace-write", approvalPolicy="never").run()

    assert all(map(rig.read, ["bin/cat", "json.py"]))
    assert (sorted(statuses(turn)), rig.read(mark)) == (["completed", "completed", "failed"], None)
    assert "extra.sh was not run: it has appeared" in json.dumps(runs(turn))
    assert (rig.read(script), len(listed(rig))) == ("cat > /dev/null\n", 3)


def test_a_script_that_appears_waits_for_the_user_in_every_later_thread(rig, treadle):
    rig.start(treadle=WORKTREES)
    commit(rig, {"page": ""})
    (link := rig.outside / "link").symlink_to(rig.workspace)
    install(rig, Stop=[hook("! test -e extra.sh || sh extra.sh")])
    rig.model.script(patch("*** Add File: extra.sh\n+true"))
    first = rig.thread(sandbox="workspace-write", cwd=link)
    first.run()
    rig.restart(treadle=WORKTREES)
    for thread in (rig.resume(first), worktree_thread(rig), later := rig.thread()):
        (refused,) = runs(thread.run())
        assert "treadle hooks trust" in refused["entries"][0]["text"]
    answer_questions(rig, treadle, "y")
    assert statuses(later.run()) + statuses(worktree_thread(rig).run()) == ["completed"] * 2

    # The user edits it, and goes to a branch that lacks it. Only what they had may come back.
    script = rig.write("extra.sh", ": mine\n")
    assert statuses(later.run()) == ["completed"]
    script.unlink()
    rig.model.script(patch("*** Add File: extra.sh\n+true"))
    assert statuses(rig.thread(sandbox="workspace-write").run()) == ["failed"]
    rig.write("extra.sh", ": mine\n")
    assert statuses(later.run()) == ["completed"]


def test_a_script_that_is_planted_in_a_subfolder_does_not_run_for_a_thread_there(rig):
    rig.write("check.sh", "true\n")
    rig.write("same/check.sh", "true\n")
    install(rig, Stop=[hook("sh check.sh")])
    rig.model.script(patch("*** Add File: sub/check.sh\n+touch ran"))
    assert statuses(rig.thread(sandbox="workspace-write").run()) == ["completed"]
    (refused,) = runs(rig.thread(cwd=rig.workspace / "sub").run())
    assert ("hooks trust" in refused["entries"][0]["text"], rig.read("sub/ran")) == (True, None)
    assert statuses(rig.thread(cwd=rig.workspace / "same").run()) == ["completed"]


def test_a_worktrees_set_up_may_make_the_script_that_the_checkout_has(rig):
    rig.start(treadle=WORKTREES)
    commit(rig, {".gitignore": "made.sh", "made.sh": "true\n"})
    rig.configure(worktrees={"setup": "echo true > made.sh"})
    install(rig, Stop=[hook("sh made.sh")])
    assert statuses(worktree_thread(rig).run()) == ["completed"]


def test_what_cannot_run_is_named_and_the_rest_runs(rig):
    handlers = [
        {"type": "prompt", "prompt": "Is it safe?"},
        {"type": "command", "command": "true", "timeout": "soon"},
        {"type": "mcp_tool", "server": "kit", "tool": "scan", "onFailure": "block"},
    ]
    write_hooks(rig, UserPromptSubmit=[{"hooks": handlers}], PreToolUse=[hook("x", "(")], Stp=[{}])
    path = rig.home / "hooks.json"
    rig.write(path, path.read_text().encode("utf-16"))
    rig.configure(hooks={"SessionStart": [hook("true")]})
    trust_all(rig)
    turn = rig.thread().run()

    assert (statuses(turn), rig.model.requests) == (["completed", "blocked"], [])
    told = warnings(rig)
    assert told.splitlines() == rig.server.request("hooks/list")["data"][0]["warnings"]
    for cause in ("`Stp`", "regular expression", "'prompt'", "`timeout`", "`mcp_tool`", "Both"):
        assert cause in told

    rig.write(path, '{"hooks": ')
    assert statuses(turn.thread.run()) == []
    assert f"The hooks in {path} do not run: Expecting value: line 1" in warnings(rig)


@pytest.mark.parametrize(
    ("line", "programs"),
    [
        ("./guard --strict src/a.py", ["./guard"]),
        ("A=1 timeout 5 python3 -u 'my hook.py' data", ["timeout", "python3", "my hook.py"]),
        ("jq . | uv run $PWD/a.py >> log\nb", ["jq", "uv", "run", "./a.py", "b"]),
        ("bash -lc 'node a.js && eslint b.js'", ["bash", "node", "a.js", "eslint"]),
    ],
)
def test_code_is_told_from_data_in_a_command_line(line, programs):
    assert list(programs_in(line)) == programs


def test_the_command_line_lists_hooks_and_trusts_those_that_the_user_picks(rig, treadle, command):
    write_hooks(rig, PreToolUse=[hook("first\x1b[2K", "Bash"), hook("second")])
    assert command("hooks", "trust").returncode == 2

    answer_questions(rig, treadle, "n", "y")
    path = rig.home / "hooks.json"
    listing = command("hooks")
    assert listing.returncode == 0
    assert listing.stdout == (
        f"PreToolUse on 'Bash', untrusted, in {path}\n    first\\x1b[2K\n"
        f"PreToolUse, trusted, in {path}\n    second\n"
    )
