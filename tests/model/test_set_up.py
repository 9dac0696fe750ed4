"""`treadle/provider/*`, and moving a live thread to another provider."""

import json
import socket
import tomllib

import pytest

from protocol.conformance.model import ScriptedModel
from protocol.conformance.replies import Hold, http, http_error, run, say
from tests.model.stand_ins.anthropic import Anthropic
from tests.model.stand_ins.chat import DeepSeek, Gemini, Mistral
from tests.model.stand_ins.responses import OpenAI, Xai

MOVE = "treadle/thread/provider/set"


@pytest.fixture
def editor(rig):
    """Makes a `treadle/provider/*` request. The server starts with the first."""

    def ask(verb, /, **params):
        server = rig.servers[-1] if rig.servers else rig.start(treadle={"providers": True})
        return server.request(f"treadle/provider/{verb}", **params)

    return ask


def own_config(rig):
    return tomllib.loads((rig.home / "treadle/config.toml").read_text())


def test_the_requests_are_for_clients_that_opt_in(rig):
    assert "treadle.providers" in rig.server.refusal("treadle/provider/list")["message"]


def test_the_list_has_each_providers_state_and_no_secret(rig, editor):
    rig.env["GROQ_API_KEY"] = "groq-secret"
    private = {"base_url": "http://me:url-secret@127.0.0.1:1/v1?key=query-secret"}
    rig.configure(model_providers={"half": {"env_key": "KEY"}, "private": private})
    listed = {each["id"]: each for each in editor("list")["data"]}

    states = [listed[name]["state"] for name in ("openai", "groq", "zai", "scripted", "half")]
    assert states == ["needsKey", "ready", "needsKey", "ready", "unusable"]
    assert [name for name, each in listed.items() if each["isDefault"]] == ["scripted"]
    assert (listed["groq"]["keySource"], listed["zai"]["keyVariable"]) == (
        "GROQ_API_KEY",
        "ZAI_API_KEY",
    )
    assert "base_url" in listed["half"]["problem"]
    assert "secret" not in json.dumps(listed)
    assert rig.model.traffic == []


@pytest.mark.parametrize("kind", [Anthropic, Mistral, Xai])
@pytest.mark.parametrize("ending", ["", "/v1/", "/v1/{route}"])
def test_a_check_finds_the_address_the_wire_and_the_models(stand_in, editor, kind, ending):
    provider = stand_in(kind, key=False)
    typed = provider.url.removesuffix("/v1") + ending.format(route=kind.route)
    found = editor("check", baseUrl=typed, apiKey=provider.key)

    assert (found["fault"], found["baseUrl"], found["wireApi"]) == (None, provider.url, kind.wire)
    assert kind.model in [each["id"] for each in found["models"]]
    assert [request.body for request in provider.requests] == [{}]


def test_a_check_names_the_fault(stand_in, editor, model):
    gemini, anthropic = stand_in(Gemini, key=False), stand_in(Anthropic, key=False)

    def fault(**params):
        found = editor("check", **params)
        assert (found["models"], "a-wrong-key" in json.dumps(found)) == ([], False)
        return found["fault"]["kind"]

    assert [fault(baseUrl=x.url, apiKey="a-wrong-key") for x in (gemini, anthropic)] == ["key"] * 2
    assert (fault(id="anthropic"), fault(id="gemini", apiKey="two words")) == ("key", "key")
    assert (fault(baseUrl="localhost:8080"), fault(id="nope")) == ("address", "other")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        assert fault(baseUrl=f"http://127.0.0.1:{reserved.getsockname()[1]}") == "unreachable"
    model.always(http(200, b"<p>Welcome</p>", {"content-type": "text/html"}))
    assert fault(baseUrl=model.url) == "noApi"
    model.always(http_error(402, "Spent a-wrong-key"))
    assert fault(baseUrl=model.url, apiKey="a-wrong-key") == "quota"


@pytest.mark.parametrize("slash", ["/", r"\/"])
def test_a_key_that_comes_back_escaped_is_masked(editor, model, slash):
    key = 'first/second"third'
    model.always(http_error(401, f"Refused: {json.dumps({'key': key}).replace('/', slash)}"))
    told = editor("check", baseUrl=model.url, apiKey=key)["fault"]["message"]
    assert '{"key": "[redacted]"}' in told


def test_a_known_key_is_tried_only_at_its_own_address(stand_in, editor, model):
    gemini = stand_in(Gemini)
    assert editor("check", id="gemini", baseUrl=gemini.url)["models"][0]["id"] == gemini.model
    editor("check", id="gemini", baseUrl=model.url)
    assert model.traffic
    assert gemini.key not in json.dumps([request.headers for request in model.traffic])


def test_a_saved_key_is_what_a_check_tries(stand_in, editor):
    deepseek = stand_in(DeepSeek, key=False)
    editor("save", id="deepseek", apiKey=deepseek.key)
    found = editor("check", id="deepseek")
    assert (found["fault"], found["baseUrl"]) == (None, deepseek.url)


def test_saving_keeps_the_tables_other_keys_and_puts_the_key_elsewhere(rig, editor, model):
    kept = '[model_providers.mine]\nbase_url = "http://127.0.0.1:1"  # Ours\n'
    kept += 'http_headers = { x-team = "blue" }\n'
    file = rig.write(rig.home / "treadle/config.toml", kept)
    saved = editor("save", id="mine", baseUrl=model.url, apiKey="a-secret", makeDefault=True)

    assert (saved["provider"]["state"], saved["provider"]["isDefault"]) == ("ready", True)
    assert ("# Ours" in file.read_text(), "a-secret" in file.read_text()) == (True, False)
    editor("save", id="mine", name="Renamed")
    assert rig.thread().run().thread.opened["modelProvider"] == "mine"
    assert (model.last.headers["authorization"], model.last.headers["x-team"]) == (
        "Bearer a-secret",
        "blue",
    )


def test_saving_a_built_in_provider_as_it_was_listed_leaves_it_built_in(rig, stand_in, editor):
    anthropic = stand_in(Anthropic, key=False)
    rig.configure(model="gpt-5.5", model_provider="scripted")
    fields = {"baseUrl": anthropic.url, "wireApi": "anthropic", "apiKey": anthropic.key}
    assert editor("save", id="anthropic", makeDefault=True, **fields)["provider"]["builtIn"]
    assert own_config(rig) == {"model_provider": "anthropic", "model": anthropic.model}
    assert rig.thread().run().text == "Done."


def test_a_save_that_is_refused_writes_nothing(rig, editor, model):
    editor("list")
    model.always(http_error(404, "No list"), "/v1/models")
    for params in [
        {"id": "new", "apiKey": "a-key"},
        {"id": "new", "baseUrl": "ftp://x", "apiKey": "a-key"},
        {"id": "new", "baseUrl": model.url, "apiKey": "two words"},
        {"id": "new", "baseUrl": model.url, "apiKey": "a-key", "makeDefault": True},
        {"id": "a.b", "baseUrl": model.url},
        {"id": "embedded", "apiKey": "a-key"},
    ]:
        rig.server.refusal("treadle/provider/save", **params)
    assert [x for x in ("config.toml", "auth.json") if (rig.home / "treadle" / x).exists()] == []


@pytest.mark.parametrize("name", ["openai", "mine"])
@pytest.mark.parametrize("fields", [{}, {"apiKey": "another-key"}])
def test_saving_never_takes_the_openai_account_to_a_new_address(rig, stand_in, model, name, fields):
    openai = stand_in(OpenAI, key=False)
    rig.configure(model_providers={"mine": {"requires_openai_auth": True}})
    server = rig.start(treadle={"providers": True})
    server.request("treadle/provider/save", id="openai", apiKey=openai.key)
    params = {"id": name, "baseUrl": model.url, "makeDefault": True, **fields}
    assert "another `id`" in server.refusal("treadle/provider/save", **params)["message"]
    assert (rig.thread(modelProvider=name).run().text, model.traffic) == ("Done.", [])


def test_a_key_from_config_does_not_follow_a_provider_to_a_new_address(rig, stand_in, model):
    gemini = stand_in(Gemini)
    own = {"base_url": gemini.url, "wire_api": "chat", "env_key": gemini.variable}
    rig.configure(model_providers={"mine": own})
    server = rig.start(treadle={"providers": True})
    params = {"id": "mine", "baseUrl": model.url, "makeDefault": True}
    for key in (None, "another-key"):
        assert (
            "another `id`"
            in server.refusal("treadle/provider/save", **params, apiKey=key)["message"]
        )
    server.request("treadle/provider/save", **params | {"id": "new"}, apiKey="another-key")
    assert {each.headers["authorization"] for each in model.traffic} == {"Bearer another-key"}


@pytest.mark.parametrize("member", ["env_http_headers", "http_headers", "query_params"])
def test_a_key_in_a_header_or_query_stays_on_its_host(rig, editor, model, member):
    own = {"base_url": "http://127.0.0.1:1/v1", member: {"api-key": "MINE"}}
    rig.configure(model_providers={"mine": own})
    editor("save", id="mine", baseUrl="http://127.0.0.1:1/v2")
    refusal = rig.server.refusal("treadle/provider/save", id="mine", baseUrl=model.url, apiKey="k")
    assert "another `id`" in refusal["message"]


def test_a_running_turn_moves_with_its_next_request(rig, model):
    model.script([say("One", hold := Hold()), run("echo hi")])
    with ScriptedModel() as other:
        other.always(http(200, {"data": [{"id": "small", "context_length": 50_000}]}), "/v1/models")
        rig.configure(model_providers={"other": {"base_url": other.url}})
        server = rig.start(treadle={"providers": True})
        turn = rig.thread().begin()
        hold.wait_reached()
        assert turn.thread.request(MOVE, modelProvider="other")["model"] == "small"
        hold.release()
        turn.finish()

    assert (
        server.wait("thread/settings/updated").params["threadSettings"]["modelProvider"] == "other"
    )
    assert (len(model.requests), other.last.body["model"]) == (1, "small")
    assert "hi" in other.last.outputs[0]
    rig.restart()
    assert rig.resume(turn.thread).opened["modelProvider"] == "other"


def test_a_thread_stays_where_it_is_if_the_other_provider_cannot_serve_it(rig, stand_in):
    stand_in(Anthropic, key=False)
    rig.start(treadle={"providers": True})
    thread = rig.thread(modelProvider="scripted")
    assert "needs a key" in thread.refusal(MOVE, modelProvider="anthropic")["message"]
    assert "not found" in thread.refusal(MOVE, modelProvider="nope")["message"]
    assert thread.run().text == "Done."
