"""`model/list`, and what is learned from a server about its models."""

import pytest

from protocol.conformance.replies import http, http_error


def serve(model, path, body):
    model.always(http(200, body), path)


def window(turn):
    return turn.sent("thread/tokenUsage/updated")[-1]["tokenUsage"]["modelContextWindow"]


def names(rig, **params):
    return [entry["id"] for entry in rig.server.request("model/list", **params)["data"]]


def as_ollama(model, context_length):
    serve(model, "/v1/models", {"data": [{"id": "embedder:latest"}, {"id": "small:latest"}]})
    serve(model, "/api/version", {"version": "0.24.0"})
    serve(model, "/api/show", {"capabilities": ["completion", "tools"]})
    serve(model, "/api/generate", {"done_reason": "load"})
    loaded = {"name": "small:latest", "context_length": context_length}
    serve(model, "/api/ps", {"models": [{"name": "other", "context_length": 1}, loaded]})


def test_the_list_is_the_providers_with_the_configured_model_first(rig, model):
    text_only = {"id": "b", "name": "Bee", "architecture": {"input_modalities": ["text"]}}
    serve(model, "/v1/models", {"data": [{"id": "a"}, text_only, {"id": "text-embedding-3"}, 7]})
    first = rig.server.request("model/list", limit=2)
    assert [(it["id"], it["isDefault"]) for it in first["data"]] == [
        ("gpt-5.5", True),
        ("a", False),
    ]
    efforts = [it["reasoningEffort"] for it in first["data"][0]["supportedReasoningEfforts"]]
    assert efforts == ["low", "medium", "high", "xhigh"]
    rest = rig.server.request("model/list", cursor=first["nextCursor"])
    (bee,) = rest["data"]
    assert (bee["displayName"], bee["inputModalities"], rest["nextCursor"]) == (
        "Bee",
        ["text"],
        None,
    )
    assert names(rig, includeHidden=True)[-1] == "text-embedding-3"
    assert rig.server.refusal("model/list", cursor="-1")["message"] == "invalid cursor: -1"


def test_the_list_is_never_empty(rig, model):
    model.always(http_error(500, "Down"), "/v1/models")
    assert names(rig) == ["gpt-5.5"]
    assert names(rig, modelProvider="embedded") == ["granite-4.0-350m"]
    assert not (rig.home / "treadle" / "models").exists()


@pytest.mark.parametrize(
    "entry",
    [
        {"id": "/any/file.gguf", "owned_by": "llamacpp", "meta": {"n_ctx": 20_000}},
        {"id": "small", "owned_by": "vllm", "max_model_len": 20_000},
        {"id": "small", "context_length": 20_000},
    ],
)
def test_the_window_comes_from_the_list(rig, model, entry):
    serve(model, "/v1/models", {"data": [entry]})
    assert window(rig.thread(model="small").run()) == 20_000


def test_llama_cpp_is_sent_a_schema_where_it_looks_for_one(rig, model):
    serve(model, "/v1/models", {"data": [{"id": "small", "owned_by": "llamacpp"}]})
    rig.thread(model="small").run(outputSchema={"type": "object"})
    assert model.last.body["response_format"]["json_schema"]["schema"] == {"type": "object"}


def test_a_server_with_no_list_is_asked_once(rig, model):
    model.always(http_error(404, "Not found"), "/v1/models")
    rig.configure(model="small", model_context_window=50_000)
    thread = rig.thread()
    assert [window(thread.run()) for _ in range(2)] == [50_000] * 2
    assert len(model.requests_to("/v1/models")) == 1


@pytest.mark.parametrize("provider", ["ollama", "scripted"])
def test_ollama_is_known_by_any_name_and_its_window_is_followed(rig, model, provider):
    rig.env["CODEX_OSS_BASE_URL"] = model.url
    rig.configure(model=None, model_provider=provider, model_context_window=100_000)
    as_ollama(model, 8192)
    thread = rig.thread()
    turn = thread.run(effort="high")
    assert (model.last.body["model"], window(turn)) == ("small:latest", 8192)
    assert "OLLAMA_CONTEXT_LENGTH" in turn.sent("warning")[0]["message"]
    assert ("reasoning" in model.last.body, model.last.messages("developer")) == (False, [])
    as_ollama(model, 65_536)
    assert window(thread.run()) == 65_536


def test_another_providers_model_is_not_asked_of_ollama(rig, model):
    rig.env["CODEX_OSS_BASE_URL"] = model.url
    as_ollama(model, 8192)
    assert rig.thread(modelProvider="ollama").opened["model"] == "small:latest"
    rig.configure(model="embedder")
    assert rig.thread(modelProvider="ollama").opened["model"] == "embedder"


def test_ollama_is_never_sent_more_than_it_would_read(rig, model):
    as_ollama(model, 4096)
    thread = rig.thread(model="Small")
    # Few bytes, but a token for nearly each.
    error = thread.run(" ".join("1234567890" * 250), status="failed").error
    assert (error["codexErrorInfo"], model.requests) == ("contextWindowExceeded", [])
    assert "OLLAMA_CONTEXT_LENGTH" in error["message"]
    assert thread.run("Hello").text == "Done."


def test_lm_studio_is_made_to_load_the_model_before_its_window_is_read(rig, model):
    about = {"id": "small", "type": "llm", "max_context_length": 131_072}
    serve(model, "/v1/models", {"data": [{"id": "small"}]})
    serve(model, "/api/version", {"error": "Unexpected endpoint"})

    def listing(request):
        loaded = {"state": "loaded", "loaded_context_length": 20_000}
        state = loaded if model.requests_to("/chat/completions") else {"state": "not-loaded"}
        return http(200, {"data": [about | state]})

    model.always(listing, "/api/v0/models")
    assert window(rig.thread(model="small").run()) == 20_000
