"""Which provider and model a user gets, and where each key goes."""

import json

import pytest

from app_server.config.hosted import HOSTED
from app_server.config.schema import Config
from app_server.home import Home
from app_server.model.dialects import Dialect, dialect_for
from app_server.model.providers import chosen_provider, find_provider
from protocol.conformance.model import ScriptedModel
from protocol.conformance.replies import http, http_error, run
from tests.model.stand_ins.anthropic import Anthropic
from tests.model.stand_ins.chat import Gemini
from tests.model.stand_ins.responses import OpenAI


@pytest.mark.parametrize(
    ("name", "environment", "url"),
    [
        ("anthropic", {}, "https://api.anthropic.com/v1"),
        ("gemini", {}, "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("openrouter", {}, "https://openrouter.ai/api/v1"),
        ("deepseek", {}, "https://api.deepseek.com"),
        ("mistral", {}, "https://api.mistral.ai/v1"),
        ("xai", {}, "https://api.x.ai/v1"),
        ("groq", {}, "https://api.groq.com/openai/v1"),
        ("moonshot", {}, "https://api.moonshot.ai/v1"),
        ("zai", {}, "https://api.z.ai/api/paas/v4"),
        ("anthropic", {"ANTHROPIC_BASE_URL": "https://gw.example/a"}, "https://gw.example/a/v1"),
        ("anthropic", {"ANTHROPIC_BASE_URL": "https://gw.example/v1"}, "https://gw.example/v1"),
    ],
)
def test_addresses(monkeypatch, name, environment, url):
    monkeypatch.setattr("os.environ", environment)
    assert find_provider(Config(), name).base_url == url


def test_every_row_names_only_what_a_dialect_has():
    for row in HOSTED.values():
        for changes in (row.dialect, *(changes for _, changes in row.models)):
            assert set(changes) <= set(Dialect._fields)


@pytest.mark.parametrize(
    ("config", "variables", "chosen"),
    [
        ({}, [], "openai"),
        ({}, ["GROQ_API_KEY"], "groq"),
        ({}, ["GROQ_API_KEY", "ANTHROPIC_API_KEY"], "anthropic"),
        ({}, ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "openai"),
        ({"model_provider": "ollama"}, ["ANTHROPIC_API_KEY"], "ollama"),
        ({"model_providers": {"openai": {"env_key": "MINE"}}}, ["ANTHROPIC_API_KEY"], "openai"),
        ({"model_providers": {"xai": {"base_url": "http://x.example"}}}, ["XAI_API_KEY"], "openai"),
    ],
)
def test_the_default_provider(monkeypatch, tmp_path, config, variables, chosen):
    monkeypatch.setattr("os.environ", dict.fromkeys(variables, "a-key"))
    assert chosen_provider(Config(**config), Home(tmp_path)).id == chosen


@pytest.mark.parametrize(
    ("entry", "rules"),
    [
        ({"base_url": "https://api.mistral.ai/v1", "wire_api": "chat"}, "Mistral"),
        ({"base_url": "https://openrouter.ai/api/v1"}, None),
        ({"base_url": "https://api.anthropic.com/v1", "wire_api": "chat"}, None),
        ({"base_url": "http://localhost:8000/v1", "wire_api": "chat"}, None),
    ],
)
def test_a_users_own_table_gets_a_providers_rules_by_its_host_and_wire(entry, rules):
    provider = find_provider(Config(model_providers={"deepseek": entry}), "deepseek")
    assert (provider.hosted and provider.hosted.name, provider.settings.env_key) == (rules, None)


def test_a_table_that_predates_its_namesake_keeps_its_wire_and_gets_no_key(rig, model):
    rig.env["ANTHROPIC_API_KEY"] = "a-secret"
    rig.configure(
        model_provider="anthropic", model_providers={"anthropic": {"base_url": model.url}}
    )
    assert rig.thread().run().text == "Done."
    assert "a-secret" not in json.dumps([request.headers for request in model.traffic])


def test_commands_do_not_inherit_a_built_in_providers_key(rig, model):
    rig.env["GROQ_API_KEY"] = "a-secret"
    rig.configure(shell_environment_policy={"ignore_default_excludes": True})
    model.script(run("echo [$GROQ_API_KEY]"))
    assert rig.thread().run().item("commandExecution")["aggregatedOutput"] == "[]\n"


def test_login_stores_a_key_for_one_provider_at_one_address(rig, stand_in, command):
    anthropic, gemini = stand_in(Anthropic, key=False), stand_in(Gemini, key=False)
    stored = command("login", "gemini", input=f"{gemini.key}\n")
    assert stored.stdout == "Using the API key from `treadle login gemini` for Gemini.\n"
    assert command("login", "status").stdout == stored.stdout
    assert "not the default" in command("login", "anthropic", input=anthropic.key).stdout
    assert (rig.home / "treadle/auth.json").stat().st_mode & 0o777 == 0o600
    rig.env["GEMINI_API_KEY"] = "a-stale-key"
    assert [rig.thread(modelProvider=x).run().text for x in (None, "anthropic")] == ["Done."] * 2
    assert [len(each.requests) for each in (gemini, anthropic)] == [1, 1]

    with ScriptedModel() as elsewhere:
        rig.configure(model_providers={"gemini": {"base_url": elsewhere.url}})
        rig.thread(modelProvider="gemini").run()
    assert "authorization" not in elsewhere.last.headers

    assert "still stored for gemini" in command("logout", "anthropic").stdout
    error = rig.thread(modelProvider="anthropic").run(status="failed").error["message"]
    assert "ANTHROPIC_API_KEY" in error
    assert "treadle login anthropic" in error


def test_a_new_key_for_the_default_provider_leaves_it_the_default(stand_in, command):
    for provider in (stand_in(Gemini, key=False), stand_in(Anthropic, key=False)):
        command("login", provider.id, input=provider.key)
    command("login", "gemini", input="a-newer-key")
    assert "for Gemini" in command("login", "status").stdout


def test_a_stored_key_is_masked_in_what_another_provider_reads(rig, model, command):
    key = "q7Zr2mXw9Lk4Tb8Nc5Vd1Hs6"
    command("login", "mistral", input=key)
    rig.write("notes.txt", f"Remember {key} today.\n")
    model.script(run("cat notes.txt"))
    rig.thread().run()
    assert ("Remember" in model.last.outputs[0], key in model.last.text) == (True, False)


def test_login_refuses_what_it_cannot_store(rig, command):
    for provider, key, told in [
        ("nope", "k", "not found"),
        ("xai", "a b", "one word"),
        ("embedded", "k", "no key"),
    ]:
        done = command("login", provider, input=key)
        assert (done.returncode, told in done.stderr) == (1, True)
    assert not (rig.home / "treadle/auth.json").exists()


def test_credentials_from_before_there_were_other_keys_still_work(rig, stand_in, command):
    openai, gemini = stand_in(OpenAI, key=False), stand_in(Gemini, key=False)
    old = {
        "api_key": openai.key,
        "plan": None,
        "signed_out": False,
        "host_id": "h",
        "client_ids": {},
    }
    file = rig.write(rig.home / "treadle/auth.json", json.dumps(old))
    command("login", "gemini", input=gemini.key)
    assert json.loads(file.read_text()).items() >= old.items()
    assert rig.thread().run().thread.opened["modelProvider"] == "openai"


@pytest.mark.parametrize(
    ("configured", "chosen"), [("gpt-5.5", Anthropic.model), ("claude-unlisted", "claude-unlisted")]
)
def test_configs_model_counts_unless_it_is_openais(rig, stand_in, configured, chosen):
    stand_in(Anthropic)
    rig.configure(model=configured)
    assert rig.thread().opened["model"] == chosen
    assert rig.server.request("model/list")["data"][0]["id"] == chosen
    assert rig.server.request("account/read")["requiresOpenaiAuth"] is False


@pytest.mark.parametrize("provider", ["scripted", "ollama"])
@pytest.mark.parametrize("listing", [http_error(404, "No list"), http(200, {"data": []})])
def test_no_model_is_made_up(rig, model, command, provider, listing):
    rig.env["CODEX_OSS_BASE_URL"] = model.url
    rig.configure(model=None, model_provider=provider)
    model.always(listing, "/v1/models")
    assert "Set `model`" in rig.server.refusal("thread/start")["message"]
    assert rig.server.request("model/list")["data"] == []
    assert "Set `model`" in command("doctor").stdout


def test_another_server_at_openais_address_is_asked_for_its_models(rig, model):
    rig.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "a-key"}
    rig.configure(model=None, model_provider=None)
    model.always(http(200, {"data": [{"id": "small"}]}), "/v1/models")
    assert rig.thread().opened["model"] == "small"


@pytest.mark.parametrize(
    ("name", "changes", "wanted", "sent"),
    [
        ("gpt-6.2-sol", {}, None, "medium"),
        ("gpt-6.2-sol", {}, "max", "max"),
        ("gpt-6.2-sol", {}, "ultra", "max"),
        ("gpt-6.2-sol", {}, "none", "low"),
        ("gpt-5.5", {}, "none", "none"),
        ("gpt-5-pro", {}, None, "high"),
        ("gpt-4o", {}, "high", None),
        ("gpt-5.5", {"omit": frozenset({"reasoning.effort"})}, "high", None),
        ("unheard-of", {}, None, None),
        ("unheard-of", {}, "default", None),
        ("unheard-of", {}, "xhigh", "xhigh"),
        ("unheard-of", {"efforts": ("low", "high", "max")}, "medium", "high"),
    ],
)
def test_the_effort_that_is_sent(name, changes, wanted, sent):
    assert dialect_for(name, [changes]).effort(wanted) == sent
