"""The scripted model speaks the Responses API as its maker's own client expects."""

import openai
import pytest

from protocol.conformance.model import ScriptedModel
from protocol.conformance.replies import call, http_error, say, think, usage


def test_the_openai_client_reads_it_on_one_connection():
    with ScriptedModel() as model, openai.OpenAI(base_url=model.url, api_key="none") as client:
        model.when("forbidden", http_error(403, "Not for you"))
        model.script([think("Hm"), say("Hel", "lo"), call("f", {"a": 1}), usage(5, 7, cached=2)])
        with pytest.raises(openai.PermissionDeniedError, match="Not for you"):
            client.responses.create(model="m", input=[{"role": "user", "content": "forbidden"}])
        assert [each.id for each in client.models.list()] == ["gpt-5.5"]
        with client.responses.stream(
            model="m", input=[{"role": "user", "content": "Hi"}]
        ) as events:
            texts = [e.snapshot for e in events if e.type == "response.output_text.delta"]
            response = events.get_final_response()
    assert texts == ["Hel", "Hello"]
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call"]
    assert (response.usage.total_tokens, response.usage.input_tokens_details.cached_tokens) == (
        12,
        2,
    )
    assert len({request.client_port for request in model.traffic}) == 1
