"""API keys and the ChatGPT sign-in, through the protocol and the command line."""

import json
import subprocess
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from joserfc.jwk import RSAKey
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from protocol.conformance.replies import call, http, http_error
from tests.model.issuer import CLIENT_ID, Issuer
from tests.model.test_requests import fits


@pytest.fixture
def issuer(rig, model):
    """Makes the scripted model stand in for OpenAI."""
    issuer = Issuer(model)
    rig.configure(model_provider=None, openai_base_url=model.url, chatgpt_issuer=issuer.url)
    return issuer


def account(rig):
    return rig.server.request("account/read")["account"]


def bearer(rig):
    rig.thread().run()
    return rig.model.last.headers["authorization"].removeprefix("Bearer ")


def sign_in(rig, issuer, **callback):
    started = rig.server.request("account/login/start", type="chatgpt")
    issuer.browse(started["authUrl"], **callback)
    return rig.server.wait("account/login/completed", loginId=started["loginId"]).params


def test_another_provider_needs_no_account(rig):
    rig.env["OPENAI_API_KEY"] = "sk-environment"
    assert rig.server.request("account/read") == {"account": None, "requiresOpenaiAuth": False}
    assert rig.server.request("account/rateLimits/read")["rateLimits"]["primary"] is None


def test_with_no_model_at_all_the_error_lists_the_ways_to_one(rig, model, issuer):
    assert rig.server.request("account/read") == {"account": None, "requiresOpenaiAuth": True}
    assert len(rig.server.request("model/list")["data"]) > 1
    message = rig.thread().run(status="failed").error["message"]
    assert all(way in message for way in ("OPENAI_API_KEY", "treadle login", "--oss", "embedded"))
    assert model.traffic == []


def test_an_api_key_is_stored_privately_used_and_forgotten(rig, issuer):
    shared = json.dumps({"OPENAI_API_KEY": "sk-shared", "tokens": {"access_token": "not-ours"}})
    rig.write(rig.home / "auth.json", shared)
    assert bearer(rig) == "sk-shared"
    server = rig.server
    assert server.request("account/login/start", type="apiKey", apiKey="sk-own") == {
        "type": "apiKey"
    }
    assert server.wait("account/login/completed").params["success"]
    server.wait("account/updated", authMode="apikey")
    assert (account(rig), bearer(rig)) == ({"type": "apiKey"}, "sk-own")
    stored = rig.home / "treadle" / "auth.json"
    assert stored.stat().st_mode & 0o777 == 0o600
    server.request("account/logout")
    server.wait("account/updated", authMode=None)
    assert (account(rig), "sk-own" in stored.read_text()) == (None, False)
    assert rig.read(rig.home / "auth.json") == shared


def test_bad_logins_are_refused(rig):
    for params, told in [
        ({"type": "apiKey"}, "missing field `apiKey`"),
        ({"type": "apiKey", "apiKey": "two words"}, "one word"),
        ({"type": "chatgptDeviceCode"}, "`chatgptDeviceCode` is not supported"),
    ]:
        assert told in rig.server.refusal("account/login/start", **params)["message"]


def test_keys_on_the_command_line(rig, issuer, command):
    rig.write(rig.home / "treadle" / "auth.json", '{"api_key": "cut sh')
    assert command("login", "status").returncode == 1
    rig.env["OPENAI_API_KEY"] = "sk-environment"
    assert bearer(rig) == "sk-environment"
    stored = command("login", "--with-api-key", input="sk-own\n")
    assert (stored.returncode, stored.stdout) == (0, "Using the API key from `treadle login`.\n")
    assert bearer(rig) == "sk-own"
    assert "OPENAI_API_KEY is still set" in command("logout").stdout
    assert bearer(rig) == "sk-environment"


def test_signing_in_on_the_command_line(rig, issuer, treadle):
    command = [treadle, "login", "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=rig.env, **pipes) as login:
        try:
            url = next(line for line in login.stderr if line.startswith("http"))
            assert issuer.browse(url.strip()).status_code == 200
            assert "user@example.com" in login.stdout.read()
            assert login.wait() == 0
        finally:
            login.kill()
    assert bearer(rig) == "access-token-1"


def test_a_plan_from_sign_in_to_sign_out(rig, model, issuer):
    rig.env["OPENAI_API_KEY"] = "sk-environment"
    assert sign_in(rig, issuer)["success"]
    rig.server.wait("account/updated", authMode="chatgpt")
    assert account(rig) == {"type": "chatgpt", "email": "user@example.com", "planType": "unknown"}
    catalogue = [{"slug": "gpt-6-x", "visibility": "list"}, {"slug": "y", "visibility": "hide"}]
    model.always(http(200, {"models": catalogue}), "/v1/models")
    rig.configure(model=None)
    assert [it["id"] for it in rig.server.request("model/list")["data"]] == ["gpt-6-x"]

    model.script(call("exec_command", {"cmd": "echo hi"}, namespace="treadle", call_id="c"))
    assert (bearer(rig), model.last.body["model"]) == ("access-token-1", "gpt-6-x")
    assert [tool["type"] for tool in model.last.body["tools"]] == ["namespace", "web_search"]
    assert ("hi" in model.last.output("c"), model.last.input[-2]["namespace"]) == (True, "treadle")
    assert fits(model.last.body, ResponseCreateParamsStreaming)

    rig.server.request("account/logout")
    assert (issuer.revoked, bearer(rig)) == (["refresh-token-1"], "sk-environment")
    assert sign_in(rig, issuer)["success"]
    first, second = issuer.authorizations
    assert (second["client_id"], second["ext_agent_host_id"]) == (
        CLIENT_ID,
        first["ext_agent_host_id"],
    )
    assert "-token-" not in json.dumps([it.data for it in rig.server.transcript.messages])


def test_a_plan_goes_only_to_the_address_that_it_was_issued_for(rig, model, issuer):
    sign_in(rig, issuer)
    rig.configure(openai_base_url=f"{issuer.url}/elsewhere")
    assert rig.thread().run(status="failed").error["codexErrorInfo"] == "unauthorized"
    assert model.requests == []


def test_two_processes_refresh_an_expiring_token_once(rig, model, issuer):
    issuer.lifetime = 1
    sign_in(rig, issuer)
    issuer.lifetime = 3600
    threads = [rig.thread(), rig.start() and rig.thread()]
    for turn in [thread.begin() for thread in threads]:
        turn.finish()
    assert {it.headers["authorization"] for it in model.requests} == {"Bearer access-token-2"}
    assert len(model.requests_to("/oauth/token")) == 2


def test_a_refused_token_is_refreshed_and_a_spent_one_forgotten(rig, model, issuer):
    sign_in(rig, issuer)
    model.script(http(401, {"detail": "Expired"}))
    assert bearer(rig) == "access-token-2"
    issuer.refresh_token = "another"
    model.script(http(401, {"detail": "Expired"}))
    assert "treadle login" in rig.thread().run(status="failed").error["message"]
    assert account(rig) is None


def test_an_issuer_that_is_down_costs_no_credentials(rig, model, issuer):
    issuer.lifetime = 170
    sign_in(rig, issuer)
    model.script(http(503, b"Down"), http(429, {"error": "slow_down"}), path="/oauth/token")
    assert [bearer(rig) for _ in range(3)] == ["access-token-1", "access-token-1", "access-token-2"]
    model.always(http_error(503, "Down"), "/oauth/revoke")
    rig.server.request("account/logout")
    assert "did not confirm" in rig.server.wait("warning").params["message"]
    assert account(rig) is None


def test_a_sign_in_that_cannot_be_trusted_is_refused(rig, issuer):
    def refused(**callback):
        outcome = sign_in(rig, issuer, **callback)
        assert (outcome["success"], account(rig)) == (False, None)
        return outcome["error"]

    assert "access_denied" in refused(error="access_denied")
    assert "client id" in refused(client_id="dynamic_agent_client")
    for issuer.claims in ({"nonce": "x"}, {"aud": "x"}, {"iss": "https://x"}, {"exp": 1}):
        assert "failed" in refused()
    assert "client id" in refused(client_id="oaiapp_other")
    issuer.claims, issuer.scope = {}, "openid email"
    assert "ChatGPT plan" in refused()
    issuer.signing_key = RSAKey.generate_key()
    assert "bad_signature" in refused()


def test_a_stray_callback_leaves_the_sign_in_waiting(rig, issuer):
    url = rig.server.request("account/login/start", type="chatgpt")["authUrl"]
    assert issuer.browse(url, state="wrong").status_code == 400
    assert issuer.browse(url).status_code == 200
    assert rig.server.wait("account/login/completed").params["success"]


def test_a_sign_in_can_be_cancelled(rig, issuer):
    server = rig.server
    started = server.request("account/login/start", type="chatgpt")
    for status in ("canceled", "notFound"):
        assert (
            server.request("account/login/cancel", loginId=started["loginId"])["status"] == status
        )
    assert not server.wait("account/login/completed").params["success"]
    (callback,) = parse_qs(urlsplit(started["authUrl"]).query)["redirect_uri"]
    with pytest.raises(httpx.ConnectError):
        httpx.get(callback, trust_env=False)
