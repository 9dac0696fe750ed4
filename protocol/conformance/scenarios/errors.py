"""Requests and their errors"""

from ..checks import UNKNOWN_ID, expect_refusal
from ..expect import Json, expect_equal, expect_in, expect_like
from ..rig import Rig
from ..rules import scenario
from ..threads import user_input


@scenario("ERR-1", "core")
def ids_come_back_unchanged(rig: Rig) -> None:
    """A request's id is a string or an integer, in any mix, and comes back as it was sent.
    `jsonrpc` may be present or absent."""
    for id in (0, "0", -7, 2**53 - 1, "", 'é "quoted"'):
        for marker in ({}, {"jsonrpc": "2.0"}):
            request = rig.server.send(marker | {"id": id, "method": "thread/list", "params": {}})
            expect_like(rig.server.reply_to(request).data, {"id": id, "result": {"data": []}})


@scenario("ERR-2", "core")
def unknown_fields_are_ignored(rig: Rig) -> None:
    """Unknown fields and config keys are ignored, and an explicit null is an absent field."""
    rig.configure(key_from_the_future=True)
    nulls: Json = dict.fromkeys(["model", "approvalPolicy", "cwd", "serviceTier", "personality"])
    thread = rig.thread(persistExtendedHistory=True, config={"unknown.key": 1}, sandbox=None)
    turn = thread.run([{"type": "text", "text": "Hi", "colour": "red"}], title="x", **nulls)
    expect_equal(turn.text, "Done.")


@scenario("ERR-3", "core")
def bad_requests_fail_by_name(rig: Rig) -> None:
    """An unknown method or a missing field is an error that names it, and the server goes on."""
    expect_in("no/such/method", rig.server.refusal("no/such/method")["message"])
    expect_in("missing field `threadId`", rig.server.refusal("turn/start", input=[])["message"])
    rig.server.refusal("thread/start", approvalPolicy="sometimes")
    expect_equal(rig.thread().run().text, "Done.")


@scenario("ERR-4", "robust")
def codes_are_those_of_json_rpc(rig: Rig) -> None:
    """An unknown method gets the code -32601, and params of the wrong shape get -32602."""
    server = rig.server
    expect_equal(server.refusal("no/such/method")["code"], -32601)
    bad_params: list[object] = [{}, {"threadId": 7}, {"threadId": None}, [UNKNOWN_ID], "x", 7]
    for params in bad_params:
        request = server.send({"id": "bad", "method": "thread/read", "params": params})
        expect_like(server.reply_to(request).data, {"error": {"code": -32602}})


@scenario("ERR-5", "core")
def unknown_threads_have_fixed_texts(rig: Rig) -> None:
    """For an unknown thread `turn/start` says `thread not found: ID`, reading says `thread not
    loaded: ID`, and resume, fork and archive say `no rollout found for thread id ID`."""
    for method, text in {
        "turn/start": "thread not found:",
        "thread/read": "thread not loaded:",
        "thread/turns/list": "thread not loaded:",
        "thread/resume": "no rollout found for thread id",
        "thread/fork": "no rollout found for thread id",
        "thread/archive": "no rollout found for thread id",
    }.items():
        error = rig.server.refusal(method, threadId=UNKNOWN_ID, input=[])
        expect_refusal(error, f"{text} {UNKNOWN_ID}")


@scenario("ERR-6", "core")
def malformed_thread_ids_are_refused(rig: Rig) -> None:
    """A thread id that is no UUID fails with `invalid thread id`, or on resume, fork and archive
    with `invalid session id`."""
    for method in ("turn/start", "thread/read"):
        expect_refusal(rig.server.refusal(method, threadId="../x", input=[]), "invalid thread id")
    for method in ("thread/resume", "thread/fork", "thread/archive"):
        expect_refusal(rig.server.refusal(method, threadId="../x"), "invalid session id")


@scenario("ERR-7", "core")
def oversized_input_is_refused(rig: Rig) -> None:
    """Input of more than 1,048,576 characters fails with -32602 and `input_too_large`, and
    leaves no trace in the thread."""
    thread = rig.thread()
    error = thread.refusal("turn/start", input=user_input("x" * (2**20 + 1)))
    expect_like(error, {"code": -32602, "data": {"input_error_code": "input_too_large"}})
    thread.run()
    expect_equal((len(thread.turns()), len(rig.model.requests)), (1, 1))


@scenario("ERR-8", "core")
def pipelined_requests_are_all_answered(rig: Rig) -> None:
    """Requests may be sent without waiting. Those about one thread take effect in order."""
    thread = rig.thread()
    thread.run()
    names = [f"name {number}" for number in range(20)]
    posted = [rig.server.post("thread/name/set", threadId=thread.id, name=n) for n in names]
    expect_equal(thread.request("thread/read")["thread"]["name"], names[-1])
    expect_equal([rig.server.reply_to(each).data.get("result") for each in posted], [{}] * 20)
