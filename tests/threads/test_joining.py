"""A `turn/start` that joins a running turn brings its own options with it."""

from protocol.conformance.commands import until_exists
from protocol.conformance.replies import Hold, say
from protocol.conformance.threads import user_input

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
OPTIONS = {"outputSchema": SCHEMA, "serviceTierForTurn": "flex"}


def options_of(request):
    schema = request.body.get("text", {}).get("format", {}).get("schema")
    return schema, request.body.get("service_tier")


def test_it_joins_the_users_command(rig):
    thread = rig.thread()
    turn = thread.open_turn("thread/shellCommand", command=until_exists("go"))
    thread.request("turn/start", input=user_input("And then?"), **OPTIONS)
    rig.write("go", "")
    turn.finish()
    thread.run()

    assert list(map(options_of, rig.model.requests)) == [(SCHEMA, "flex"), (None, None)]


def test_it_joins_a_response_and_later_changes_keep_its_options(rig):
    holds = Hold(), Hold()
    rig.model.script(*(say("Half", hold) for hold in holds))
    turn = rig.thread().begin()
    for hold, params in zip(holds, (OPTIONS, {"effort": "high"}), strict=True):
        hold.wait_reached()
        turn.thread.request("turn/start", input=user_input("Also."), **params)
    turn.finish()

    expected = [(None, None), (SCHEMA, "flex"), (SCHEMA, "flex")]
    assert list(map(options_of, rig.model.requests)) == expected
