"""Hooks"""

import hashlib
import json

from ..commands import APPROVAL, PATIENT
from ..expect import (
    eventually,
    expect_equal,
    expect_in,
    expect_like,
    expect_not_in,
    expect_order,
)
from ..hooks import (
    hook,
    install,
    listed,
    printing,
    recorded,
    recording,
    refusing,
    runs,
    specific,
    statuses,
    trust_all,
    when,
    write_hooks,
)
from ..replies import Hold, patch, run, say
from ..rig import Rig
from ..rules import scenario

UNCONFINED = "danger-full-access"


@scenario("HOOK-1", "core")
def only_trusted_hooks_run(rig: Rig) -> None:
    """`hooks/list` gives each hook a key and a hash. A hook runs only while `hooks.state` has that
    hash under that key, and has not turned it off."""
    write_hooks(rig, UserPromptSubmit=[hook("true")])
    path = rig.home / "hooks.json"
    key = f"{path}:user_prompt_submit:0:0"
    described = {"key": key, "eventName": "userPromptSubmit", "source": "user", "timeoutSec": 600}
    expect_like(listed(rig), [described | {"trustStatus": "untrusted", "sourcePath": str(path)}])
    expect_equal(statuses(rig.thread().run()), [])
    trust_all(rig)
    expect_equal(statuses(rig.thread().run()), ["completed"])

    write_hooks(rig, UserPromptSubmit=[hook("true; true")])
    expect_like(listed(rig), [{"trustStatus": "modified"}])
    expect_equal(statuses(rig.thread().run()), [])
    trust_all(rig)
    off = {key: {"enabled": False}}
    rig.server.request(
        "config/value/write", keyPath="hooks.state", value=off, mergeStrategy="upsert"
    )
    expect_like(listed(rig), [{"trustStatus": "trusted", "enabled": False}])
    expect_equal(statuses(rig.thread().run()), [])


@scenario("HOOK-2", "core")
def a_client_can_work_out_the_hash(rig: Rig) -> None:
    """The hash is the SHA-256 of the event, the matcher and the one handler with its defaults, as
    compact JSON with sorted keys. So a thread's config can hold both a hook and its trust."""
    keys = {"statusMessage": "Vérifier", "onFailure": "block"}
    group = hook(refusing("Not today."), "Bash", **keys)
    handler = group["hooks"][0] | {"timeout": 600, "async": False}
    identity = {"event_name": "pre_tool_use", "matcher": "Bash", "hooks": [handler]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    trust = {"trusted_hash": "sha256:" + hashlib.sha256(text.encode()).hexdigest()}
    state = {"/<session-flags>/config.toml:pre_tool_use:0:0": trust}
    thread = rig.thread(config={"hooks.PreToolUse": [group], "hooks.state": state})
    rig.model.script(run("true", "c1"))
    described = {
        "id": "pre-tool-use:0:/<session-flags>/config.toml:c1",
        "source": "sessionFlags",
        "status": "blocked",
        "statusMessage": "Vérifier",
    }
    expect_like(runs(thread.run()), [described])


@scenario("HOOK-3", "core")
def events_come_in_order(rig: Rig) -> None:
    """Each event's hook gets one JSON object on stdin, in the order of the work, from
    `SessionStart` in the first turn to `SessionEnd` on archiving."""
    in_turn = "SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse Stop"
    events = [*in_turn.split(), "PreCompact", "PostCompact", "SessionEnd"]
    install(rig, **{event: [hook(recording(rig), timeout=3)] for event in events})
    thread = rig.thread(sandbox=UNCONFINED, approvalPolicy="untrusted")
    rig.server.decide("accept")
    command = "touch made; echo 42"
    rig.model.script(run(command, "c1", **PATIENT), say("Made."))
    turn = thread.run("Make it.")
    expect_order(turn.outline, "turn/started", "hook/started", "hook/completed", "+userMessage")
    thread.compact()
    thread.request("thread/archive")
    eventually(lambda: len(recorded(rig)) == len(events), "an input for each event")

    call = {"tool_name": "Bash", "tool_input": {"command": command}, "turn_id": turn.id}
    members = [
        {"source": "startup", "permission_mode": "default"},
        {"prompt": "Make it.", "turn_id": turn.id, "model": thread.opened["model"]},
        call | {"tool_use_id": "c1"},
        call,
        call | {"tool_use_id": "c1", "tool_response": "42\n"},
        {"stop_hook_active": False, "last_assistant_message": "Made."},
        {"trigger": "manual"},
        {"trigger": "manual"},
        {"reason": "other"},
    ]
    common = {"session_id": thread.id, "cwd": str(rig.workspace)}
    named = zip(events, members, strict=True)
    expect_like(recorded(rig), [{"hook_event_name": x, **common, **more} for x, more in named])


@scenario("HOOK-4", "core")
def a_call_is_blocked_or_changed(rig: Rig) -> None:
    """A `PreToolUse` hook that matches blocks a call by exit status 2 or `deny`: there is no item,
    and the model gets the reason. With `allow` and `updatedInput`, the changed call runs."""
    deny = specific("PreToolUse", permissionDecision="deny", permissionDecisionReason="No edits.")
    change = specific("PreToolUse", permissionDecision="allow", updatedInput={"command": "touch z"})
    guards = [
        hook(when("touch x", refusing("Not x.")), "^Ba"),
        hook(when("touch y", change), "Bash"),
        hook(deny, "Edit|Write"),
        hook(refusing("A plain name must be equal."), "Bas"),
    ]
    install(rig, PreToolUse=guards)
    rig.model.script(run("touch x", "c1"), patch("*** Add File: p\n+p", "c2"))
    rig.model.script(run("touch y", **PATIENT))
    turn = rig.thread(sandbox=UNCONFINED).run()
    expect_in("Not x.", rig.model.last.output("c1"))
    expect_in("No edits.", rig.model.last.output("c2"))
    expect_equal([name for name in "xpyz" if rig.read(name) is not None], ["z"])
    expect_equal([x["type"] for x in turn.items()][1:], ["commandExecution", "agentMessage"])


@scenario("HOOK-5", "core")
def a_failure_blocks_only_if_told_to(rig: Rig) -> None:
    """A hook fails by another exit status, a timeout or broken JSON, and the work goes on, unless
    its `onFailure` is `block`."""
    failing = [hook("exit 1"), hook("exit 2"), hook("echo {"), hook("sleep 300", timeout=1)]
    install(rig, UserPromptSubmit=failing)
    turn = rig.thread().run()
    expect_like(runs(turn), [{"status": "failed", "entries": [{"kind": "error"}]}] * 4)
    expect_equal(len(rig.model.requests), 1)
    install(rig, UserPromptSubmit=[hook("exit 1", onFailure="block")])
    expect_equal(statuses(rig.thread().run()), ["blocked"])
    expect_equal(len(rig.model.requests), 1)


@scenario("HOOK-6", "core")
def prompts_are_refused_or_given_context(rig: Rig) -> None:
    """A message that a hook blocks has no item and never reaches the model. A hook's context is a
    developer message, and its `systemMessage` is for the user alone."""
    context = specific("UserPromptSubmit", additionalContext="On call: ops.")
    checks = [when("swordfish", refusing("No.")), when("Hello", context)]
    start = [hook("echo Branch: main."), hook(printing(systemMessage="Welcome."))]
    install(rig, SessionStart=start, UserPromptSubmit=list(map(hook, checks)))
    thread = rig.thread()
    first = thread.run("Hello.")
    expect_in([{"kind": "warning", "text": "Welcome."}], [x["entries"] for x in runs(first)])
    expect_order("\n".join(rig.model.last.messages("developer")), "Branch: main.", "On call: ops.")
    expect_equal(thread.run("It is swordfish.").items(), [])
    thread.run("Go on.")
    expect_equal(len(rig.model.requests), 2)
    for text in ("swordfish", "Welcome."):
        expect_not_in(text, rig.model.last.text)


@scenario("HOOK-7", "core")
def hooks_answer_approvals_and_replace_outputs(rig: Rig) -> None:
    """A `PermissionRequest` hook that allows or denies takes the client's place. The reason of a
    `PostToolUse` hook that blocks takes the place of the tool's output."""
    allow = specific("PermissionRequest", decision={"behavior": "allow"})
    deny = specific("PermissionRequest", decision={"behavior": "deny", "message": "Never."})
    answers = [hook(allow), hook(when("touch no", deny))]
    withhold = printing(decision="block", reason="Withheld.")
    install(rig, PermissionRequest=answers, PostToolUse=[hook(when("yes", withhold))])
    rig.model.script(run("touch yes; echo $((6 * 707))", "c1", **PATIENT), run("touch no", "c2"))
    turn = rig.thread(sandbox=UNCONFINED, approvalPolicy="untrusted").run()
    expect_equal((turn.sent(APPROVAL), rig.read("yes"), rig.read("no")), ([], "", None))
    expect_equal(rig.model.last.output("c1"), "Withheld.")
    expect_in("Never.", rig.model.last.output("c2"))


@scenario("HOOK-8", "core")
def a_stop_hook_sends_the_model_back(rig: Rig) -> None:
    """A `Stop` hook that blocks brings a `hookPrompt` item and a user message, and the same turn
    goes on. The hook is then told `stop_hook_active`."""
    install(rig, Stop=[hook(when('"stop_hook_active":false', refusing("Run the tests.")))])
    turn = rig.thread().run()
    expect_equal(statuses(turn), ["blocked", "completed"])
    fragment = {"text": "Run the tests.", "hookRunId": runs(turn)[0]["id"]}
    expect_equal(turn.item("hookPrompt")["fragments"], [fragment])
    expect_in("Run the tests.", rig.model.last.messages("user")[-1])


@scenario("HOOK-9", "core")
def requests_and_interrupts_are_watched(rig: Rig) -> None:
    """`PreModelRequest` and `PostModelRequest` hooks enclose a request, and cannot block it. An
    `Interrupt` hook runs before the interrupted turn completes."""
    watch = hook(f"{recording(rig)}; {refusing('No.')}")
    install(
        rig, PreModelRequest=[watch], PostModelRequest=[watch], Interrupt=[hook("true", timeout=3)]
    )
    thread = rig.thread()
    expect_equal(thread.run().text, "Done.")
    before, after = eventually(lambda: recorded(rig)[1:] and recorded(rig), "two inputs")
    request = {"kind": "sampling", "attempt_number": 1, "request_id": before["request_id"]}
    expect_like([before, after], [request, request | {"status": "completed"}])
    expect_in("total_tokens", after["token_usage"])

    rig.model.script(say("Wait", hold := Hold()))
    turn = thread.begin()
    hold.wait_reached()
    expect_in("interrupt", [each["eventName"] for each in runs(turn.interrupt())])


@scenario("HOOK-10", "core")
def notify_hears_of_a_finished_turn(rig: Rig) -> None:
    """The `notify` program is started after a turn, with JSON as its last argument."""
    file = rig.outside / "news"
    rig.configure(notify=["sh", "-c", 'printf %s "$1" > "$0.new"; mv "$0.new" "$0"', str(file)])
    turn = rig.thread().run("Hello.")
    news = json.loads(eventually(lambda: rig.read(file), "the program to run"))
    texts = {"input-messages": ["Hello."], "last-assistant-message": "Done."}
    ids = {"thread-id": turn.thread.id, "turn-id": turn.id}
    expect_like(news, {"type": "agent-turn-complete", **ids, **texts})
