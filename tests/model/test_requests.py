"""The bodies that providers are sent: valid by the `openai` package's types, in every dialect."""

import base64
import json

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_compact_params import ResponseCompactParams
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from app_server.model.dialects import Dialect, dialect_for
from app_server.model.items import Call, CallOutput, Opaque, Reasoning, Text, message
from app_server.model.parsing import parse_item
from app_server.model.wires.base import Target
from app_server.model.wires.responses import ResponsesWire
from protocol.conformance.replies import call, compacted, patch, raw, run, say, search, think
from tests.model.sdk_types import fits
from tests.model.streams import PIXEL, chat_says, chunk, piece, sse

pytestmark = pytest.mark.shared_server

CHAT = "/chat/completions"
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}


def with_ids(body):
    """The types ask for two ids that the service does not, and that we leave out on purpose."""
    tied = ("reasoning", "web_search_call")
    return body | {"input": [it | {"id": ""} if it["type"] in tied else it for it in body["input"]]}


def test_the_type_check_can_fail():
    body = {"stream": True, "input": [{"role": "user", "content": "x"}]}
    assert fits(body, ResponseCreateParamsStreaming)
    assert not fits(body | {"colour": 1}, ResponseCreateParamsStreaming)
    assert not fits(body | {"input": [{"type": "reasoning"}]}, ResponseCreateParamsStreaming)


@pytest.mark.parametrize("name", ["gpt-5.5", "unheard-of"])
def test_responses_requests_fit_the_types(rig, model, name):
    rig.configure(model=name, model_verbosity="low")
    rig.configure(model_dialects={name: {"editing": "apply_patch"}})
    model.script(
        [think("Hm"), search("x"), say("So", phase="commentary"), run("true"), call("f", "{")],
        patch("*** Add File: a\n+a"),
    )
    model.always(compacted({"type": "compaction", "encrypted_content": "x"}), "/responses/compact")
    thread = rig.thread(sandbox="workspace-write")
    thread.run([{"type": "text", "text": "See?"}, PIXEL], effort="high", outputSchema=SCHEMA)
    thread.compact()
    thread.run()
    bodies = [with_ids(request.body) for request in model.requests]
    assert [fits(body, ResponseCreateParamsStreaming) for body in bodies] == [True] * 4
    (compaction,) = model.requests_to("/responses/compact")
    assert fits(with_ids(compaction.body), ResponseCompactParams)
    first = model.requests[0]
    assert (first.body["store"], first.body["reasoning"]["effort"]) == (False, "high")
    assert (first.body["text"]["verbosity"], first.body["text"]["format"]["schema"]) == (
        "low",
        SCHEMA,
    )
    assert first.tools["apply_patch"]["type"] == ("custom" if name == "gpt-5.5" else "function")
    assert first.headers["user-agent"].startswith("treadle/")


def test_no_id_ties_an_item_to_one_that_is_sent_without_its_own(rig, model):
    model.script([think("Hm"), search("x"), think("So"), say("Well"), call("f", "{}")])
    rig.thread(model="gpt-5.5").run()
    sent = model.last.input[-6:-1]
    kinds = "reasoning web_search_call reasoning message function_call"
    assert " ".join(item["type"] for item in sent) == kinds
    assert [item for item in sent if "id" in item] == []


def test_reasoning_in_plain_text_keeps_its_id():
    assert rendered(Reasoning(id="rs", content=["Hm"], provider="ours"))["id"] == "rs"


def test_a_chat_server_gets_a_whole_tool_using_turn(rig, model):
    rig.configure_provider(wire_api="chat")
    rig.write("pixel.png", base64.b64decode(PIXEL["url"].partition(",")[2]))
    calls = [
        piece(0, "a", name="view_image", arguments='{"path": "pixel.png"}'),
        piece(1, "b", name="exec_command", arguments='{"cmd": "echo hello"}'),
    ]
    model.script(
        raw(sse(chunk(content="Looking"), chunk("tool_calls", tool_calls=calls))), path=CHAT
    )
    model.always(chat_says("Seen"), CHAT)
    thread = rig.thread()
    assert thread.run("Look.", effort="low", outputSchema=SCHEMA).text == "Seen"
    thread.run(sandboxPolicy={"type": "dangerFullAccess"})
    first, second, third = (request.body for request in model.requests_to(CHAT))
    assert all(fits(body, CompletionCreateParamsStreaming) for body in (first, second, third))
    assert first["response_format"]["json_schema"]["schema"] == SCHEMA
    assert {tool["type"] for tool in first["tools"]} == {"function"}
    messages = third["messages"]
    roles = "system user assistant tool tool user assistant user"
    assert " ".join(each["role"] for each in messages) == roles
    assert [each["id"] for each in messages[2]["tool_calls"]] == ["a", "b"]
    assert "hello" in messages[4]["content"]
    assert messages[5]["content"][0]["image_url"]["url"].startswith("data:image/png")
    assert all("<permissions instructions>" in messages[n]["content"] for n in (0, -1))
    assert messages[:6] == second["messages"]
    assert messages[:2] == first["messages"]


def test_a_chat_server_gets_its_own_reasoning_back(rig, model):
    rig.configure_provider(wire_api="chat")
    model.script(raw(sse(chunk(reasoning_content="Hm"), chunk("stop", content="Hi"))), path=CHAT)
    model.always(chat_says("Again"), CHAT)
    thread = rig.thread()
    assert thread.run().item("reasoning")["content"] == ["Hm"]
    thread.run()
    said = model.requests_to(CHAT)[-1].body["messages"][2]
    assert said == {"role": "assistant", "content": "Hi", "reasoning_content": "Hm"}


def test_the_starter_model_is_offered_only_required_arguments(rig, model):
    rig.thread(model="granite-4.0-350m").run()
    assert list(model.last.tools["shell"]["parameters"]["properties"]) == ["command"]


def rendered(item, **dialect):
    return json.loads(
        ResponsesWire().render(item, Target("ours", "m", Dialect(**dialect))) or "null"
    )


@pytest.mark.parametrize(
    "item",
    [
        Reasoning(id="rs", encrypted="x", content=["x"], provider="theirs"),
        Reasoning(id="rs", summary=["Only a summary"], content=[""], provider="ours"),
        Opaque(provider="theirs", raw={"type": "compaction"}),
        Opaque(provider="ours", raw={"type": "web_search_call"}),
        message("assistant", " \n"),
        message("user", ""),
    ],
)
def test_what_a_provider_would_refuse_is_left_out(item):
    assert rendered(item) is None


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ('{"a":  1}', '{"a":  1}'),
        (" ", "{}"),
        ('{"a', '{"invalid_arguments":"{\\"a"}'),
        ("[1]", '{"invalid_arguments":"[1]"}'),
        ('{"a":NaN}', '{"invalid_arguments":"{\\"a\\":NaN}"}'),
        ('{"a":"\\ud800"}', '{"invalid_arguments":"{\\"a\\":\\"\\\\ud800\\"}"}'),
    ],
)
def test_arguments_are_always_an_object(written, sent):
    assert rendered(Call(call_id="c", name="f", arguments=written))["arguments"] == sent


def test_a_custom_call_becomes_a_function_call_where_it_must():
    made = Call(call_id="c" * 99, name="apply_patch", arguments="text", custom=True)
    answer = CallOutput(call_id="c" * 99, content=[Text(text="ok")], custom=True)
    assert rendered(made, custom_tools=True)["input"] == "text"
    assert rendered(answer, custom_tools=True)["type"] == "custom_tool_call_output"
    assert rendered(made)["arguments"] == '{"input":"text"}'
    assert rendered(answer)["type"] == "function_call_output"
    assert rendered(answer)["call_id"] == rendered(made)["call_id"]


@pytest.mark.parametrize(
    "item", [{}, [], {"role": "king", "content": ""}, {"role": "user"}, {"type": "function_call"}]
)
def test_a_malformed_item_is_refused(item):
    with pytest.raises(ValueError, match=r"must be|needs a"):
        parse_item(item, "ours")


@pytest.mark.parametrize(
    ("name", "shell", "custom_tools", "developer_role"),
    [
        ("gpt-5.5", "exec_command", True, True),
        ("openai/GPT-6.2-sol", "exec_command", True, True),
        ("gpt-5.2-chat-latest", "shell", False, True),
        ("gpt-oss:20b", "shell", False, True),
        ("unsloth/Qwen3-Coder-30B", "shell", False, False),
    ],
)
def test_the_name_picks_the_dialect(name, shell, custom_tools, developer_role):
    found = dialect_for(name)
    assert (found.shell, found.custom_tools) == (shell, custom_tools)
    assert found.developer_role == developer_role
