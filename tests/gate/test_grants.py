"""Folders that the model asks for, answers that last, and what the model is told of them."""

import pytest

from protocol.conformance.commands import APPROVAL, PATIENT, execute, writable
from protocol.conformance.replies import patch, run, say
from tests.network.sites import questions

pytestmark = pytest.mark.shared_server


@pytest.mark.parametrize("sandbox", ["workspace-write", "read-only"])
@pytest.mark.parametrize("decision", ["accept", "acceptForSession"])
def test_a_folder_is_granted_and_nothing_beside_it(rig, sandbox, decision):
    rig.server.decide(decision)
    thread, folder = rig.thread(sandbox=sandbox), rig.outside / "new/data"
    execute(rig, thread, f"touch {folder}/one {rig.outside}/one", writable=[str(folder)])
    execute(rig, thread, f"touch {folder}/two")
    [asked] = questions(rig)
    assert asked["additionalPermissions"]["fileSystem"]["write"] == [str(folder)]
    made = sorted(path.name for path in rig.outside.rglob("*") if path.is_file())
    assert made == ["one", "two"][: 1 + (decision == "acceptForSession")]


@pytest.mark.own_server
def test_a_threads_folder_serves_patches_until_it_is_removed(rig):
    rig.start(treadle={"grants": True}).decide("acceptForSession")
    thread = writable(rig)
    execute(rig, thread, "true", writable=[str(rig.outside)])
    assert questions(rig)[0]["treadle"] == {"folders": [str(rig.outside)]}
    rig.server.decide("decline")
    rig.model.script(patch(f"*** Add File: {rig.outside}/a\n+text"))
    assert thread.run().item("fileChange")["status"] == "completed"
    assert f"- {rig.outside}" in rig.model.last.messages("developer")[-1]
    [grant] = thread.request("treadle/grants/list")["data"]
    assert (grant["kind"], grant["subject"], grant["scope"]) == (
        "folder",
        str(rig.outside),
        "thread",
    )
    for removed in (True, False):
        assert thread.request("treadle/grants/remove", id=grant["id"]) == {"removed": removed}
    assert execute(rig, thread, f"touch {rig.outside}/b")["exitCode"] == 1


def test_the_question_names_where_a_link_leads_and_keys_are_never_granted(rig):
    rig.write(rig.user_home / ".ssh/id_rsa", "hush-hush")
    (rig.workspace / "link").symlink_to(rig.user_home)
    rig.server.decide("accept")
    reading = "cat ~/.ssh/id_rsa"
    rig.model.script(run(reading, writable=["link"], **PATIENT), run(reading, writable=["~/.ssh"]))
    writable(rig).run()
    assert [f"write {rig.user_home}." in each["reason"] for each in questions(rig)] == [True]
    assert "private to the user" in rig.model.last.outputs[1]
    assert "hush-hush" not in rig.model.last.text


def test_what_is_writable_already_is_not_asked_for(rig):
    assert execute(rig, writable(rig), "true", writable=["build", "/tmp/new-name"])["exitCode"] == 0


@pytest.mark.own_server
def test_always_allowing_an_escalation_spares_the_plain_command_its_failure(rig):
    rig.server.answers[APPROVAL] = lambda asked: {"decision": asked["availableDecisions"][2]}
    execute(
        rig,
        writable(rig),
        f"touch {rig.outside}/a | tail -5",
        escalate="Why.",
        prefix_rule=["touch"],
    )
    execute(rig, writable(rig), f"touch {rig.outside}/b 2>&1 | tail -5")
    assert "run outside the sandbox, unasked: `touch`" in rig.model.last.text
    execute(rig, rig.thread(sandbox="read-only"), f"touch {rig.outside}/c")
    assert [rig.read(rig.outside / name) for name in "abc"] == ["", "", None]
    assert len(questions(rig)) == 1


@pytest.mark.own_server
def test_under_never_an_allow_rule_holds_but_not_in_a_review(rig):
    rig.write(rig.home / "rules/mine.rules", 'prefix_rule(pattern=["touch"])\n')
    thread = rig.thread(sandbox="workspace-write", approvalPolicy="never")
    execute(rig, thread, f"touch {rig.outside}/a", escalate="Why.")
    rig.model.script(run(f"touch {rig.outside}/b", escalate="Why."), say("Fine."))
    thread.open_turn("review/start", target={"type": "uncommittedChanges"}).finish()
    assert [rig.read(rig.outside / name) for name in "ab"] == ["", None]


def test_a_review_cannot_end_the_users_jobs(rig):
    thread = writable(rig)
    job = execute(rig, thread, "sleep 300 &")["processId"]
    rig.model.script(run(f"kill %{job}"), say("Fine."))
    thread.open_turn("review/start", target={"type": "uncommittedChanges"}).finish()
    assert len(thread.request("thread/backgroundTerminals/list")["data"]) == 1


def test_a_tool_that_is_turned_off_during_its_approval_does_not_run(rig):
    rig.model.script(run("touch made", escalate="Why."))
    thread = writable(rig)
    turn = thread.begin()
    asked = turn.wait(APPROVAL)
    thread.request("turn/start", input=[{"type": "text", "text": "Stop."}], environments=[])
    rig.server.answer(asked, {"decision": "accept"})
    turn.finish()
    assert rig.read("made") is None


@pytest.mark.parametrize(
    ("remark", "told", "untold"),
    [
        ({"reason": "Use pnpm."}, "rejected by user. The user said: Use pnpm.", "nobody"),
        ({"unasked": True}, "nobody could be asked", "rejected by user"),
    ],
)
def test_a_decline_says_why(rig, remark, told, untold):
    for kind in ("commandExecution", "fileChange"):
        answer = {"decision": "decline", "treadle": remark}
        rig.server.answers[f"item/{kind}/requestApproval"] = answer
    rig.model.script(run("true", escalate="Why."), patch(f"*** Add File: {rig.outside}/a\n+a"))
    writable(rig).run()
    assert [(told in x, untold in x) for x in rig.model.last.outputs] == [(True, False)] * 2


@pytest.mark.own_server
def test_rules_are_listed_and_only_ours_are_removed(rig):
    theirs = rig.write(
        rig.home / "rules/a.rules", 'prefix_rule(["git", ["push", "gc"]], "forbidden")'
    )
    kept = f'# Mine\nprefix_rule(["make"], project="{rig.outside}")\n'
    twice = 'prefix_rule(\n    ["npm", "test"],\n)\n' * 2
    ours = rig.write(rig.home / "treadle/rules/default.rules", kept + twice)
    server, cwd = rig.start(treadle={"grants": True}), str(rig.workspace)
    push, test = server.request("treadle/grants/list", cwd=cwd)["data"]
    assert (push["subject"], push["decision"], push["removable"]) == (
        "git (push|gc)",
        "forbidden",
        False,
    )
    assert str(theirs) in server.refusal("treadle/grants/remove", cwd=cwd, id=push["id"])["message"]
    server.request("treadle/grants/remove", cwd=cwd, id=test["id"])
    assert ours.read_text() == kept
    assert "cwd" in server.refusal("treadle/grants/list")["message"]


def test_a_denial_points_to_the_narrow_grant_first(rig):
    execute(rig, writable(rig), f"touch {rig.outside}/a")
    advice = rig.model.last.outputs[-1]
    assert advice.index("`writable`") < advice.index("require_escalated")


def test_a_folder_is_not_made_where_a_new_file_is_meant(rig):
    rig.server.decide("accept")
    file, folder = rig.outside / "report.txt", rig.outside / "conf.d"
    rig.model.script(
        run(f"echo a >{file}", writable=[str(file)], **PATIENT),
        run("true", writable=[f"{folder}/"], **PATIENT),
    )
    writable(rig).run()
    assert list(rig.outside.iterdir()) == [folder]
    assert "Name the folder" in rig.model.last.outputs[0]
    assert [f"the new folder {folder}." in each["reason"] for each in questions(rig)] == [True]
