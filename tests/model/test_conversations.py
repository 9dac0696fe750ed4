"""One conversation, with all that can happen in one, on a strict stand-in for each provider."""

import base64
import re

import pytest

from protocol.conformance.replies import Hold
from tests.model.stand_ins import HOSTED, LOCAL
from tests.model.stand_ins.anthropic import Anthropic, blocks_of, head_of
from tests.model.stand_ins.base import Answer
from tests.model.stand_ins.chat import Mistral, Moonshot
from tests.model.stand_ins.responses import OpenAI
from tests.model.streams import PIXEL
from tests.repeats import first_or_all

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
IMAGE_DATA = PIXEL["url"].partition(",")[2]


def extends(request, earlier, wire):
    """On chat, what the user adds to a message that had no answer joins that message."""
    new, old = request.body, earlier.body
    if wire == "anthropic":
        known = blocks_of(old)
        return head_of(new) == head_of(old) and blocks_of(new)[: len(known)] == known
    member = "messages" if wire == "chat" else "input"
    return new["tools"] == old["tools"] and new[member][: len(old[member])] == old[member]


def use_tools(thread, provider):
    provider.answers += [
        Answer("Looking.", ["echo one", "false"], [("view_image", {"path": "pixel.png"})]),
        Answer("Seen."),
    ]
    turn = thread.run([{"type": "text", "text": "Look at this."}, PIXEL])
    assert [item["exitCode"] for item in turn.items("commandExecution")] in ([0, 1], [1, 0])
    assert turn.text == "Seen."
    sent = provider.requests[-1].raw.decode()
    assert (sent.count(IMAGE_DATA) >= 2) == provider.sees_images
    return turn


def steer(thread, provider):
    provider.answers += [Answer("So far", hold=Hold()), Answer("Steered.")]
    turn = thread.begin("Begin.")
    turn.wait("item/agentMessage/delta")
    turn.steer("Turn left.")
    assert turn.finish().text == "Steered."
    assert re.search(rb"So far.*Turn left", provider.requests[-1].raw)


def stop_a_command(thread, provider):
    provider.answers.append(Answer(commands=["sleep 600"]))
    turn = thread.begin("Wait.")
    turn.wait_item("commandExecution")
    turn.interrupt()
    assert thread.run("Never mind.").text == "Done."


# OpenAI, Anthropic and Gemini come first, and speak one wire each.
@pytest.mark.parametrize("kind", first_or_all(HOSTED + LOCAL, 3), ids=lambda kind: kind.id)
def test_the_whole_conversation(rig, stand_in, kind):
    provider = stand_in(kind)
    # Kimi's ids are ones that other wires refuse, and Mistral refuses the ids of all others.
    chat = Moonshot if kind.wire == "anthropic" else Mistral
    others = [stand_in(other) for other in (OpenAI, chat, Anthropic) if other.wire != kind.wire]
    rig.write("pixel.png", base64.b64decode(IMAGE_DATA))
    rig.start(treadle={"providers": True})
    thread = rig.thread(modelProvider=kind.id)

    usage = use_tools(thread, provider).sent("thread/tokenUsage/updated")[0]["tokenUsage"]
    assert usage["modelContextWindow"] == kind.window
    steer(thread, provider)
    stop_a_command(thread, provider)
    rig.restart(treadle={"providers": True})
    thread = rig.resume(thread)
    thread.run("Think harder.", effort="high", outputSchema=SCHEMA if kind.wire != "chat" else None)
    requests = provider.requests
    assert all(map(extends, requests[1:], requests, [kind.wire] * len(requests)))
    assert provider.returned

    for other in others:
        moved = thread.request("treadle/thread/provider/set", modelProvider=other.id)
        assert moved == {"modelProvider": other.id, "model": other.model}
        use_tools(thread, other)
        assert b"Turn left." in other.requests[-1].raw
    thread.request("treadle/thread/provider/set", modelProvider=kind.id)
    thread.run("Back again.", outputSchema=SCHEMA)
    assert re.search(rb"json_schema|fits this schema", provider.requests[-1].raw)

    assert thread.compact().items("contextCompaction")
    use_tools(thread, provider)
    assert b"echo one" not in provider.requests[-2].raw
    assert [each.refusals for each in (provider, *others)] == [[], [], []]
    assert [
        x for server in rig.servers for x in server.transcript.messages if x.method == "warning"
    ] == []


@pytest.mark.parametrize("kind", first_or_all(HOSTED, 3), ids=lambda kind: kind.id)
def test_one_key_is_enough_for_exec(stand_in, command, kind):
    provider = stand_in(kind)
    provider.answers += [Answer(commands=["echo hello"]), Answer("It said hello.")]
    done = command("exec", "Say hello.")

    assert (done.returncode, done.stdout, provider.refusals) == (0, "It said hello.\n", [])
    assert f"{kind.model} on {kind.id}" in done.stderr
    assert re.search(r"\d out\. \$0\.\d*[1-9]\d*\. Thread", done.stderr.splitlines()[-1])
