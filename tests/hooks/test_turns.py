"""Hooks in the life of a turn: their processes, their bounds, and messages that they hold up."""

import json
import signal

import pytest

from protocol.conformance.commands import Lifeline, until_exists
from protocol.conformance.expect import eventually
from protocol.conformance.hooks import (
    hook,
    install,
    printing,
    recorded,
    recording,
    refusing,
    runs,
    statuses,
    when,
)
from protocol.conformance.replies import Hold, call, say, usage
from protocol.conformance.scenarios.goals import goal_of, pursue

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def test_an_interrupt_ends_hooks_and_an_unchecked_message_is_shown_but_never_sent(rig):
    waited, background = Lifeline(rig), Lifeline(rig, "other")
    slow = [when("Slow", f"{x.hold}; trap '' TERM; sleep 300 | cat") for x in (waited, background)]
    install(rig, UserPromptSubmit=[hook(slow[0]), hook(slow[1], **{"async": True})])
    thread = rig.thread()
    turn = thread.begin("Slow.")
    waited.wait_held()
    background.wait_held()
    turn.interrupt()
    waited.wait_released()
    background.wait_released()

    assert runs(turn)[0]["entries"] == [{"kind": "error", "text": "The hook was interrupted."}]
    assert turn.item("userMessage")["content"][0]["text"] == "Slow."
    assert "has not been sent your message" in turn.sent("warning")[0]["message"]
    thread.run()
    assert "Slow." not in rig.model.last.text


def test_a_refused_message_is_not_stored_and_a_steer_is_checked_too(rig):
    install(rig, UserPromptSubmit=[hook(when("swordfish", refusing("No.")))])
    thread = rig.thread()
    thread.run("First swordfish.")
    rig.model.script(say("a", first := Hold()), say("b", second := Hold()))
    turn = thread.begin("Hello.")
    first.wait_reached()
    turn.steer("Second swordfish.")
    second.wait_reached()
    turn.steer("Be brief.")

    assert statuses(turn.finish()) == ["completed", "blocked", "completed"]
    assert rig.model.last.last_text == "Be brief."
    stored = thread.request("thread/read", includeTurns=True)["thread"]
    assert stored["preview"] == "Hello."
    assert "swordfish" not in json.dumps(stored) + rig.model.last.text


def test_a_stop_hook_that_always_blocks_is_given_up_on(rig):
    install(rig, Stop=[hook(refusing("More."))])
    thread = rig.thread()
    turn = thread.run()
    assert (len(turn.items("hookPrompt")), len(rig.model.requests)) == (8, 9)
    assert "sent the model back 8 times" in turn.sent("warning")[-1]["message"]

    rig.model.script(*[call("update_plan", {"plan": []}), say("Done.")] * 40)
    assert len(thread.run().items("hookPrompt")) == 32


def test_output_is_bounded_and_masked_and_a_job_lives_until_the_thread_closes(rig):
    rig.write(".env", f"API_TOKEN={TOKEN}\n")
    job = Lifeline(rig)
    start = [
        hook("yes | head -c 30000000"),
        hook("cat .env; seq 9999", additionalContextLimit=50),
        hook(f"{job.hold}; sleep 300 &"),
        hook(f"{until_exists('go')}; exit 3", **{"async": True}),
    ]
    install(rig, SessionStart=start)
    thread = rig.thread()
    flood, long, _ = sorted(runs(thread.run()), key=lambda run: run["displayOrder"])

    assert flood["entries"] == [{"kind": "error", "text": "The hook printed more than 1 MiB."}]
    context = long["entries"][0]["text"]
    assert context in rig.model.last.messages("developer")
    assert (context.splitlines()[0], len(context) < 400) == ("API_TOKEN=[secret:API_TOKEN]", True)
    rig.write("go", "")
    rig.server.wait_until(lambda m: "exited with status 3" in m.params.get("message", ""), "it")
    assert job.held
    thread.request("thread/archive")
    job.wait_released()


def test_a_session_starts_again_after_a_compaction_and_a_resume(rig):
    rig.configure(model_auto_compact_token_limit=20_000)
    record = hook(recording(rig), timeout=3)
    start = [record, hook("echo Remember the rules.", "compact")]
    stop = hook(printing(**{"continue": False}), "manual")
    install(rig, SessionStart=start, PreCompact=[record, stop], SessionEnd=[record])
    rig.model.script([call("update_plan", {"plan": []}), usage(30_000)])
    thread = rig.thread()
    assert thread.run().items("contextCompaction")
    assert rig.model.last.messages("developer")[-1] == "Remember the rules."
    assert thread.compact("interrupted").items() == []
    rig.restart()
    rig.resume(thread).run()

    told = [x.get("source") or x.get("trigger") or x["reason"] for x in recorded(rig)]
    assert told == ["startup", "auto", "compact", "manual", "other", "resume"]


@pytest.mark.parametrize(("event", "requests"), [("SessionStart", 0), ("Stop", 1)])
def test_a_hook_that_says_to_stop_stops_a_goal(rig, event, requests):
    install(rig, **{event: [hook(printing(**{"continue": False, "stopReason": "Not on main."}))]})
    thread = rig.thread()
    turn = pursue(thread).finish()
    assert "a hook said to stop. Not on main." in turn.sent("warning")[-1]["message"]
    assert (goal_of(thread)["status"], len(rig.model.requests)) == ("blocked", requests)


@pytest.mark.parametrize(
    ("event", "options", "status"),
    [
        ("UserPromptSubmit", [], 1),
        ("UserPromptSubmit", ["--json"], 0),
        ("PreCompact", [], 1),
        ("PreCompact", ["--json"], 1),
        ("Stop", [], 0),
    ],
)
def test_exec_fails_if_a_hook_keeps_it_from_its_task(rig, command, event, options, status):
    rig.configure(model_auto_compact_token_limit=20_000)
    install(rig, **{event: [hook(printing(**{"continue": False}))]})
    rig.model.script([call("update_plan", {"plan": []}), usage(30_000)])
    assert command("exec", *options, "Go.").returncode == status


def test_notify_outlasts_a_client_that_leaves_at_once_and_no_hooks_load_nothing(rig):
    rig.env["PYTHONPROFILEIMPORTTIME"] = "1"
    rig.model.script(call("read", {"path": "none"}))
    rig.thread(sandbox="workspace-write").run()
    assert "app_server.hooks" not in rig.server.stderr

    rig.configure(notify=["sh", "-c", 'sleep 0.3; printf %s "$0" > news'])
    rig.thread().run("\x01" * 200_000)
    rig.server.close()
    assert json.loads(rig.read("news"))["last-assistant-message"] == "Done."


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_that_follows_the_end_of_input_lets_the_server_finish_closing(rig, number):
    """Neovim ends its jobs in this way."""
    script = f"touch begun; {until_exists('go')}; touch ended"
    install(rig, SessionEnd=[hook(script, timeout=3)])
    rig.thread().run()
    rig.server.process.stdin.close()
    eventually((rig.workspace / "begun").exists, "the server to begin closing")
    rig.server.process.send_signal(number)
    rig.write("go", "")
    assert (rig.server.close(), rig.read("ended")) == (0, "")


def test_exec_says_why_nothing_happened(rig, command):
    install(rig, UserPromptSubmit=[hook(refusing("Not today."))])
    text, events = command("exec", "Go."), command("exec", "--json", "Go.")
    assert "hook userPromptSubmit blocked: Not today.\n" in text.stderr
    item = json.loads(events.stdout.splitlines()[-2])["item"]
    assert (item["type"], item["message"]) == ("error", "Hook (userPromptSubmit): Not today.")


def test_an_editor_is_told_which_of_its_messages_are_held_and_refused(rig):
    rig.start(treadle={"hooks": True})
    install(rig, UserPromptSubmit=[hook(when("secret", refusing("No.")))])
    thread = rig.thread()
    thread.run("A secret.", clientUserMessageId="a")
    thread.run("Hello.", clientUserMessageId="b")
    told = [x.params for x in rig.server.transcript.find("treadle/hooks/message")]
    states = [f"{each['clientId']} {each['state']}" for each in told]
    assert states == ["a held", "a refused", "b held", "b admitted"]
