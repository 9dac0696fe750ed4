"""Compaction"""

from ..checks import dialogue, expect_prefixes
from ..exchange import ModelRequest
from ..expect import expect, expect_equal, expect_in, expect_like, expect_not_in, expect_order, only
from ..replies import Hold, Reply, call, compacted, http_error, run, say, usage
from ..rig import Rig
from ..rules import scenario
from ..threads import user_input

LIMIT = {"model_auto_compact_token_limit": 50_000}
OVERFLOW = http_error(400, "Your input exceeds the context window.", "context_length_exceeded")
SUMMARY = say("Summary of the work")


@scenario("COMPACT-1", "core")
def compaction_on_request(rig: Rig) -> None:
    """`thread/compact/start` runs a turn that holds one `contextCompaction` item. Afterwards the
    model sees a summary in place of the old answers, and the client still sees everything."""
    rig.model.script(say("A long old answer"), SUMMARY)
    thread = rig.thread().run("Hello").thread
    expect_equal([item["type"] for item in thread.compact().items()], ["contextCompaction"])
    expect_in("A long old answer", rig.model.last.text)
    thread.run("Next")
    expect_order(rig.model.last.text, "Summary of the work", "Next")
    expect_not_in("A long old answer", rig.model.last.text)
    whole = [["Hello", "A long old answer"], ["contextCompaction"], ["Next", "Done."]]
    expect_equal(dialogue(thread.turns()), whole)


@scenario("COMPACT-2", "core")
def compaction_between_turns(rig: Rig) -> None:
    """A turn that starts past `model_auto_compact_token_limit` compacts first. Below the limit
    nothing is compacted."""
    rig.model.script([say("Small"), usage(40_000)], [say("Old answer"), usage(60_000)], SUMMARY)
    thread = rig.thread(config=LIMIT).run().thread
    expect_equal(thread.run().items("contextCompaction"), [])
    turn = thread.run("Next")
    expect_order(turn.outline, "+contextCompaction", "-contextCompaction", "+agentMessage")
    expect_equal(turn.text, "Done.")
    expect_in("Next", rig.model.last.messages("user"))
    expect_in("Summary of the work", rig.model.last.text)
    expect_not_in("Old answer", rig.model.last.text)


@scenario("COMPACT-3", "core")
def compaction_within_a_turn(rig: Rig) -> None:
    """A turn that passes the limit compacts between two requests and goes on. The user's request,
    the instructions, the permissions and the environment survive."""
    rig.write("AGENTS.md", "Project rules")
    rig.model.script([run("echo bulky-$((6*7))"), usage(60_000)], SUMMARY, say("Finished"))
    turn = rig.thread(config=LIMIT, developerInstructions="Developer rules").run("The task")
    expect_order(turn.outline, "-commandExecution", "-contextCompaction", "+agentMessage")
    expect_equal(turn.text, "Finished")
    text = rig.model.last.text
    for kept in ("The task", "Summary of the work", "Project rules", "Developer rules"):
        expect_in(kept, text)
    expect_order(text, "<permissions instructions>", "<environment_context>")
    expect_not_in("bulky-42", text)


@scenario("COMPACT-4", "core")
def compaction_survives_a_restart(rig: Rig) -> None:
    """The compacted history is the new prefix, in a new process too."""
    rig.model.script(say("A long old answer"), SUMMARY)
    thread = rig.thread().run().thread
    thread.compact()
    thread.run()
    rig.restart()
    rig.resume(thread).run()
    expect_prefixes(rig.model.requests[2:])
    expect_not_in("A long old answer", rig.model.last.text)


@scenario("COMPACT-5", "robust")
def the_summary_request_uses_the_cache(rig: Rig) -> None:
    """The request for a summary extends the one before it, tools included."""
    rig.model.script(run("true"), say("Answer"), SUMMARY)
    rig.thread().run().thread.compact()
    expect_equal(len(rig.model.requests), 3)
    expect_prefixes(rig.model.requests)


@scenario("COMPACT-6", "robust")
def the_plan_survives(rig: Rig) -> None:
    """The plan, with the state of each step, survives a compaction."""
    rig.configure(tools={"update_plan": {"enabled": True}})
    plan = [{"step": "Dig", "status": "completed"}, {"step": "Pour", "status": "in_progress"}]
    rig.model.script([call("update_plan", {"plan": plan}), usage(60_000)], SUMMARY)
    rig.thread(config=LIMIT).run().item("contextCompaction")
    plan_text = "\n".join(line for line in rig.model.last.text.splitlines() if "Dig" in line)
    expect_in("completed", plan_text)
    expect_order(rig.model.last.text, "Dig", "Pour")


@scenario("COMPACT-7", "treadle")
def the_providers_compaction_is_used_whole(rig: Rig) -> None:
    """Where the provider has `/responses/compact`, the list that it returns is used whole, and
    no summary is asked for."""
    rig.configure_provider(name="OpenAI")
    kept = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Kept"}]}
    opaque = {"type": "compaction", "id": "cmp_1", "encrypted_content": "sealed"}
    rig.model.always(compacted(kept, opaque), path="/responses/compact")
    rig.model.script(say("A long old answer"))
    thread = rig.thread().run().thread
    thread.compact()
    expect_in("A long old answer", only(rig.model.requests_to("/responses/compact")).text)
    thread.run("Next")
    _, after = rig.model.requests
    expect_order(after.raw.decode(), "Kept", '"sealed"', "Next")
    expect_not_in("A long old answer", after.text)


@scenario("COMPACT-8", "robust")
def an_overflow_is_compacted_away(rig: Rig) -> None:
    """When the provider refuses a request as too long, the server compacts and the same turn
    goes on."""
    rig.model.script(run("seq 2000"), OVERFLOW, SUMMARY, say("Finished"))
    turn = rig.thread().run("The task")
    expect_order(turn.outline, "-contextCompaction", "+agentMessage")
    expect_equal(turn.text, "Finished")
    expect_in("The task", rig.model.last.text)


@scenario("COMPACT-9", "robust")
def an_overflowing_compaction_sheds_calls(rig: Rig) -> None:
    """If the request for a summary is too long as well, the oldest calls are dropped with their
    outputs until it fits."""

    def fit(request: ModelRequest) -> Reply:
        return OVERFLOW if len(request.outputs) > 3 else SUMMARY

    rig.model.script(*(run(f"echo out-{n}; seq 500") for n in range(8)), say("Answer"))
    thread = rig.thread().run().thread
    rig.model.always(fit)
    thread.compact()
    expect_not_in("out-0\n", rig.model.last.text)
    expect_in("out-7\n", rig.model.last.text)


@scenario("COMPACT-10", "robust")
def a_hopeless_overflow_ends_in_an_error(rig: Rig) -> None:
    """If nothing fits, the turn fails with `contextWindowExceeded` after a bounded number of
    tries, and the history is kept."""
    rig.model.script(run("seq 500"), say("An old answer"))
    thread = rig.thread().run().thread
    rig.model.always(OVERFLOW)
    expect_equal(thread.run(status="failed").error["codexErrorInfo"], "contextWindowExceeded")
    expect(len(rig.model.requests) <= 20, "at most 20 requests", len(rig.model.requests))
    rig.model.always(say("Done."))
    tries = len(rig.model.requests)
    thread.run()
    expect_in("An old answer", rig.model.requests[tries].text)


@scenario("COMPACT-11", "core")
def a_compaction_that_ends_early_changes_nothing(rig: Rig) -> None:
    """A compaction that is interrupted or fails leaves the history as it was."""
    rig.model.script(say("An old answer"), hold := Hold(), http_error(400, "No summary today"))
    thread = rig.thread().run().thread
    turn = thread.open_turn("thread/compact/start")
    hold.wait_reached()
    turn.interrupt()
    thread.compact(status="failed")
    thread.run()
    expect_in("An old answer", rig.model.last.messages("assistant"))
    expect_prefixes([rig.model.requests[0], rig.model.last])


@scenario("COMPACT-12", "robust")
def tokens_are_estimated_without_usage(rig: Rig) -> None:
    """Where the provider reports no usage, the size of the history is estimated, and compaction
    still happens."""
    rig.model.script([say("many words " * 30_000), usage(None)], [SUMMARY, usage(None)])
    thread = rig.thread(config=LIMIT).run().thread
    thread.run().item("contextCompaction")
    expect_not_in("many words many", rig.model.last.text)


@scenario("COMPACT-13", "core")
def compaction_takes_the_place_of_a_turn(rig: Rig) -> None:
    """`thread/compact/start` interrupts a running turn. The compaction itself refuses steering
    with `activeTurnNotSteerable`, and `turn/start` too."""
    rig.model.script(say("Wait", Hold()), [hold := Hold(), SUMMARY])
    running = rig.thread().begin()
    running.wait("item/agentMessage/delta")
    thread = running.thread
    compaction = thread.open_turn("thread/compact/start")
    running.finish("interrupted")
    hold.wait_reached()
    error = thread.refusal("turn/steer", expectedTurnId=compaction.id, input=user_input("Also"))
    expect_like(
        error["data"]["codexErrorInfo"], {"activeTurnNotSteerable": {"turnKind": "compact"}}
    )
    thread.refusal("turn/start", input=user_input("Also"))
    hold.release()
    compaction.finish().item("contextCompaction")
