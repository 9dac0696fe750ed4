"""Provider faults"""

import json

from ..expect import Json, expect, expect_equal, expect_in, expect_like, expect_not_in, only
from ..replies import (
    Reply,
    call,
    cut,
    fail,
    http,
    http_error,
    incomplete,
    raw,
    run,
    say,
    think,
)
from ..rig import Rig
from ..rules import scenario
from ..threads import Turn


def _retries(turn: Turn) -> list[Json]:
    return [params for params in turn.sent("error") if params["willRetry"]]


def _stream(*events: Json | str) -> Reply:
    lines = (each if isinstance(each, str) else json.dumps(each) for each in events)
    return raw("".join(f"data: {line}\n\n" for line in lines).encode())


def _completed(*output: Json) -> Json:
    return {"type": "response.completed", "response": {"id": "resp_1", "output": output}}


def _message(text: str) -> Json:
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content}


def _command(call_id: str, command: str) -> Json:
    arguments = json.dumps({"cmd": command})
    call = {"type": "function_call", "call_id": call_id, "name": "exec_command"}
    return call | {"arguments": arguments}


@scenario("FAULT-1", "core")
def a_cut_stream_is_retried(rig: Rig) -> None:
    """A stream that ends before `response.completed` is asked for again, and the client is told
    by an `error` with `willRetry`."""
    rig.model.script(raw(), say("Whole"))
    turn = rig.thread().run()
    expect_equal(turn.text, "Whole")
    expect_in("responseStreamDisconnected", only(_retries(turn))["error"]["codexErrorInfo"])
    first, second = rig.model.requests
    expect_equal(second.input, first.input)


@scenario("FAULT-2", "robust")
def transient_failures_are_retried(rig: Rig) -> None:
    """A dropped connection and the statuses 408, 429 and 5xx are each retried, and announced."""
    thread = rig.thread()
    at_once = {"Retry-After": "0"}
    for failure in [cut(), *(http_error(n, "Not now", None, at_once) for n in (408, 429, 500))]:
        rig.model.script(failure, say("Whole"))
        turn = thread.run()
        expect_equal((turn.text, len(_retries(turn))), ("Whole", 1))


@scenario("FAULT-3", "robust")
def retries_are_bounded(rig: Rig) -> None:
    """`request_max_retries` bounds the retries of a refused request, and `stream_max_retries`
    those of a broken stream. Then the turn fails with the last cause, and the thread goes on."""
    rig.configure_provider(request_max_retries=1, stream_max_retries=2)
    thread = rig.thread()
    rig.model.script(*[http_error(500, "On fire")] * 2)
    error = thread.run(status="failed").error
    expect_in("On fire", error["message"])
    expect_equal((error["codexErrorInfo"], len(rig.model.requests)), ("internalServerError", 2))
    rig.model.script(*[say("Hal", cut())] * 3)
    expect_equal(len(_retries(thread.run(status="failed"))), 2)
    expect_equal(thread.run().text, "Done.")


@scenario("FAULT-4", "core")
def a_wait_can_be_interrupted(rig: Rig) -> None:
    """`turn/interrupt` ends a turn that is waiting to retry."""
    rig.model.script(fail("rate_limit_exceeded", "Please try again in 100s."))
    turn = rig.thread().begin()
    turn.wait("error", willRetry=True)
    turn.interrupt()
    expect_equal(len(rig.model.requests), 1)


@scenario("FAULT-5", "core")
def lasting_failures_end_the_turn(rig: Rig) -> None:
    """A bad request or a spent quota fails the turn after one request, with an `error` that
    will not be retried. The thread stays usable."""
    thread = rig.thread()
    rig.model.script(http_error(400, "No such setting"), fail("insufficient_quota", "Spent"))
    turn = thread.run(status="failed")
    expect_in("No such setting", turn.error["message"])
    expect_like(turn.sent("error"), [{"willRetry": False, "error": turn.error}])
    expect_equal(thread.run(status="failed").error["codexErrorInfo"], "usageLimitExceeded")
    expect_equal((thread.run().text, len(rig.model.requests)), ("Done.", 3))


@scenario("FAULT-6", "robust")
def a_failure_says_what_kind_it_is(rig: Rig) -> None:
    """A lasting failure is not retried, whatever its status, and carries the provider's own words
    and the `codexErrorInfo` of its kind. So does one that asks for a wait of hours."""
    thread = rig.thread()
    for refusal, info in [
        (http_error(401, "Because"), "unauthorized"),
        (http_error(404, "Because", "model_not_found"), "modelNotFound"),
        (http_error(429, "Because", "insufficient_quota"), "usageLimitExceeded"),
        (http_error(429, "Because", headers={"Retry-After": "7200"}), "rateLimitExceeded"),
        (http(422, {"detail": "Because"}), "badRequest"),
        (_stream({"type": "error", "code": "invalid_prompt", "message": "Because"}), "badRequest"),
        (_stream({"error": {"code": 402, "message": "Because"}}), "usageLimitExceeded"),
    ]:
        rig.model.script(refusal)
        turn = thread.run(status="failed")
        expect_in("Because", turn.error["message"])
        expect_equal((turn.error["codexErrorInfo"], _retries(turn)), (info, []))


@scenario("FAULT-7", "robust")
def a_retry_runs_nothing_twice(rig: Rig) -> None:
    """The calls of a broken stream are not run, and its reasoning is not sent back."""
    count = run("echo ran >> count")
    rig.model.script([think("Hm", encrypted_content="lost_thought"), count, cut()], count)
    rig.thread(sandbox="danger-full-access", approvalPolicy="never").run()
    expect_equal(rig.read("count"), "ran\n")
    expect_not_in(b"lost_thought", rig.model.last.raw)


@scenario("FAULT-8", "robust")
def an_unfinished_response_keeps_its_words(rig: Rig) -> None:
    """`response.incomplete` fails the turn with its reason. The text stays, and no call runs."""
    rig.model.script([say("So far"), run("touch ran"), incomplete("max_output_tokens")])
    thread = rig.thread(sandbox="danger-full-access", approvalPolicy="never")
    turn = thread.run(status="failed")
    expect_in("max_output_tokens", turn.error["message"])
    thread.run()
    expect_equal((rig.model.last.messages("assistant"), rig.read("ran")), (["So far"], None))


@scenario("FAULT-9", "robust")
def item_events_are_optional(rig: Rig) -> None:
    """With no `output_item` events, the items come from the deltas and `response.completed`."""
    delta = {"type": "response.output_text.delta", "delta": "hi"}
    ending = _completed(_message("hi"), _command("c1", "echo ran >> count"))
    rig.model.script(_stream(delta, ending, "[DONE]"))
    turn = rig.thread(sandbox="danger-full-access", approvalPolicy="never").run()
    expect_equal([item["text"] for item in turn.items("agentMessage")], ["hi", "Done."])
    expect_equal(rig.read("count"), "ran\n")


@scenario("FAULT-10", "robust")
def a_malformed_call_does_not_poison_the_thread(rig: Rig) -> None:
    """A call is sent back with a legal name, an id of at most 64 characters and a JSON object for
    arguments, whatever the model wrote."""
    rig.model.script(call("no such.tool" * 9, '{"cmd": "l', call_id="c" * 99), call("f", "[1]"))
    rig.thread().run()
    sent = [item for item in rig.model.last.input if item.get("type") == "function_call"]
    expect_equal(len(sent), 2)
    for item in sent:
        legal = item["name"].isidentifier() and max(len(item["name"]), len(item["call_id"])) <= 64
        expect(legal and isinstance(json.loads(item["arguments"]), dict), "a legal call", item)
        rig.model.last.output(item["call_id"])


@scenario("FAULT-11", "robust")
def a_refused_history_is_repaired(rig: Rig) -> None:
    """When the provider refuses reasoning that it once gave, the turn goes on without it."""
    thread = rig.thread()
    rig.model.script([think("Hm", encrypted_content="stale"), say("First")])
    thread.run()
    refusal = http_error(400, "Could not be verified.", "invalid_encrypted_content")
    rig.model.when(lambda request: b"stale" in request.raw, refusal)
    expect_equal(thread.run().text, "Done.")
    expect_equal(rig.model.last.messages("assistant"), ["First"])


@scenario("FAULT-12", "robust")
def a_key_stays_out_of_errors(rig: Rig) -> None:
    """A key that the provider quotes in an error reaches neither the client nor any file."""
    key = "sk-conformance-0123456789"
    rig.env["SCRIPTED_KEY"] = key
    rig.configure_provider(env_key="SCRIPTED_KEY")
    rig.model.script(fail("server_error", f"Lost {key}"), http_error(401, f"Wrong key {key}."))
    expect_in("Wrong key", rig.thread().run(status="failed").error["message"])
    rig.server.close()
    expect_equal(rig.model.last.headers["authorization"], f"Bearer {key}")
    said = [json.dumps(message.data) for message in rig.server.transcript.messages]
    expect_not_in(key, "".join([*said, rig.server.stderr]))
    files = [path for path in rig.home.rglob("*") if path.is_file()]
    expect_equal([path.name for path in files if key.encode() in path.read_bytes()], [])
