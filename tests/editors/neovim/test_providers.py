"""Setting up a provider, moving a thread to it, and what the thread costs."""

import tomllib

import pytest

from protocol.conformance.replies import http_error, say, usage
from tests.model.stand_ins.anthropic import Anthropic
from tests.model.stand_ins.base import Answer

from .editor import on_both_versions

pytestmark = pytest.mark.big


def own_config(rig):
    file = rig.home / "treadle" / "config.toml"
    return tomllib.loads(file.read_text()) if file.exists() else {}


@on_both_versions
def test_a_first_run_leads_to_any_providers_key(launch, rig):
    with Anthropic() as provider:
        rig.configure(model=None, model_provider="anthropic")
        rig.trust()
        rig.env |= provider.address
        provider.answers.append(Answer("Hello from Claude."))
        editor = launch()
        editor.open()
        editor.sees("No model is set up yet.")
        editor.command("Treadle login")
        editor.respond("Provider", "Anthropic (current) · needs a key")
        editor.enters_secret("a-wrong-key")
        editor.until(lambda: provider.refusals, "the key to be refused")
        assert own_config(rig) == {}
        editor.enters_secret(provider.key)
        editor.respond("Model", "")
        editor.sees(f"This thread and new ones use `{provider.model}` on Anthropic.")
        assert "No model is set up" not in editor.chat
        editor.ask("Hi.")
        editor.sees("Hello from Claude.")
        assert own_config(rig) == {"model_provider": "anthropic", "model": provider.model}
        assert provider.key not in editor.chat + editor.nvim.command_output("history all")


def test_a_thread_moves_to_an_address_and_back(editor, model, rig):
    with Anthropic() as provider:
        provider.answers.append(Answer("From the gateway."))
        editor.command("Treadle provider")
        editor.respond("Provider", "Any other server")
        editor.respond("Address", "not an address")
        editor.sees("The address must be a URL")
        editor.respond("Address", provider.url.removesuffix("/v1"))
        editor.enters_secret(provider.key)
        editor.respond("Model", "Another")
        editor.respond("Name of the model", provider.model)
        editor.respond("Save it under", "scripted")
        editor.respond("That name is in use", "gateway")
        editor.respond("Use it for", "This thread only")
        editor.sees(f"This thread uses `{provider.model}`")
        saved = {"gateway": {"base_url": provider.url, "wire_api": "anthropic"}}
        assert own_config(rig) == {"model_providers": saved}
        assert editor.eval("getcompletion('Treadle provider ga', 'cmdline')") == ["gateway"]
        editor.command("Treadle restart")
        editor.ask("Hi.")
        editor.sees("From the gateway.")

    model.script(http_error(400, "The request is empty."))  # As a real server answers the check.
    editor.command("Treadle provider scripted")
    editor.respond("Model", "")
    editor.respond("Use it for", "This thread only")
    editor.sees("on scripted.")
    editor.ask("Again.")
    editor.finishes(2)
    assert "From the gateway." in model.last.text


def test_the_cost_is_shown_and_outlasts_a_restart(editor, launch, model, rig):
    rig.configure(model_dialects={"*": {"price": {"input": 10.0, "output": 100.0}}})
    model.script([say("Hello."), usage(20_000, 1000)])
    editor.ask("Hi.")
    editor.until(lambda: editor.title.endswith("% · $0.30"), "the cost in the window bar")
    later = launch()
    later.command("Treadle resume")
    later.sees("Hello.")
    later.until(lambda: later.title.endswith("$0.30"), "the cost in the window bar")
