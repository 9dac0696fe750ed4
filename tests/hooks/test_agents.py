"""Sub-agents are under their parent's hooks, and have two events of their own."""

from protocol.conformance.agents import children, parent, part, requests_for, spawn, wait
from protocol.conformance.hooks import hook, install, recorded, recording, refusing, runs, when
from protocol.conformance.replies import patch, run, say


def test_a_sub_agent_starts_is_guarded_and_is_sent_back(rig):
    record = hook(recording(rig), timeout=3)
    install(
        rig,
        SessionStart=[record],
        PreToolUse=[hook(recording(rig), "Agent|Bash"), hook(refusing("No commands."), "Bash")],
        SubagentStart=[record, hook("echo Cite lines.", "explorer")],
        SubagentStop=[record, hook(when('"stop_hook_active":false', refusing("Look again.")))],
        Stop=[record],
        SessionEnd=[record],
    )
    part(rig, "Look.", run("ls", "c1"), say("Nothing."), say("Found it."))
    rig.model.script(spawn("Look.", agent_type="explorer"), wait(0))
    turn = parent(rig).run()
    rig.server.close()

    (child,), inputs = children(turn), recorded(rig)
    assert [(x["hook_event_name"], x.get("tool_name"), x.get("agent_id")) for x in inputs] == [
        ("SessionStart", None, None),
        ("PreToolUse", "spawn_agent", None),
        ("SubagentStart", None, child),
        ("PreToolUse", "Bash", child),
        ("SubagentStop", None, child),
        ("SubagentStop", None, child),
        ("Stop", None, None),
        ("SessionEnd", None, None),
    ]
    assert {each["session_id"] for each in inputs} == {turn.thread.id}
    stop = {"agent_type": "explorer", "last_assistant_message": "Found it."}
    assert inputs[5].items() >= (stop | {"agent_transcript_path": None}).items()
    last = requests_for(rig, "Look.")[-1]
    assert "Cite lines." in last.messages("developer")
    assert ("No commands." in last.output("c1"), "Look again." in last.last_text) == (True, True)
    assert "Found it." in rig.model.last.outputs[-1]
    blocked = [x["eventName"] for x in runs(turn) if x["status"] == "blocked"]
    assert blocked == ["preToolUse", "subagentStop"]


def test_a_script_that_the_parent_has_planted_does_not_run_for_its_sub_agent(rig):
    install(rig, SubagentStart=[hook("sh extra.sh")])
    part(rig, "Look.")
    rig.model.script(patch("*** Add File: extra.sh\n+touch ran"), spawn("Look."), wait(0))
    (start,) = runs(parent(rig, sandbox="workspace-write").run())
    assert ("it has appeared" in start["entries"][0]["text"], rig.read("ran")) == (True, None)


def test_a_parent_learns_why_its_task_was_refused(rig):
    install(rig, UserPromptSubmit=[hook(when("Deploy", refusing("Not on Fridays.")))])
    rig.model.script(spawn("Deploy."), wait(0))
    parent(rig).run()
    assert requests_for(rig, "Deploy.") == []
    assert "Not on Fridays." in rig.model.last.text
