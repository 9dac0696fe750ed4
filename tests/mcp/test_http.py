"""Servers on streamable HTTP: tokens, headers, faults and OAuth."""

import socket
import stat
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from mcp.shared.auth import OAuthClientInformationFull

from protocol.conformance.expect import PATIENCE, eventually, expect_like
from protocol.conformance.mcp_fixture import STARTUP
from protocol.conformance.replies import call
from tests.mcp.protected import serving

STATUS = "mcpServerStatus/list"
COMPLETED = "mcpServer/oauthLogin/completed"


@pytest.fixture
def issuer(rig):
    with serving() as issuer:
        rig.configure(mcp_servers={"web": {"url": issuer.url, "startup_timeout_sec": 120}})
        yield issuer


def add(rig, thread):
    """What the model is told of a call."""
    rig.model.script(call("mcp_call", {"name": "mcp__web__add", "arguments": {"a": 40, "b": 2}}))
    thread.run()
    return rig.model.last.outputs[-1]


def status(rig):
    (web,) = rig.server.request(STATUS, serverName="web")["data"]
    return web["authStatus"], web["runtimeStatus"]


def sign_in(rig, **params):
    """Play the browser. The result is the notification, and the query of the issuer's page."""
    begun = rig.server.request("mcpServer/oauth/login", name="web", **params)
    page = begun["authorizationUrl"]
    httpx.get(page, follow_redirects=True, trust_env=False, timeout=PATIENCE).raise_for_status()
    ended = rig.server.wait(COMPLETED, loginId=begun["loginId"])
    return ended.params, parse_qs(urlsplit(page).query)


def test_a_token_and_headers_are_sent_and_an_outage_fails_only_its_call(rig, issuer):
    rig.env |= {"WEB_TOKEN": issuer.issue().access_token + "\n", "TEAM": "blue"}
    headers = {"http_headers": {"X-Region": "eu"}, "env_http_headers": {"X-Team": "TEAM"}}
    rig.configure(mcp_servers={"web": {"bearer_token_env_var": "WEB_TOKEN", **headers}})
    thread = rig.thread()
    assert add(rig, thread) == "42"
    expect_like(issuer.headers[-1], {"x-region": "eu", "x-team": "blue"})
    assert status(rig) == ("bearerToken", "connected")
    issuer.outage = True
    assert add(rig, thread) == "MCP server `web` answered HTTP 502 Bad Gateway"
    issuer.outage = False
    assert add(rig, thread) == "42"
    refusal = rig.server.refusal("mcpServer/oauth/login", name="web")
    assert "does not use OAuth" in refusal["message"]


def test_a_cancellation_that_is_never_answered_does_not_block_later_calls(rig, issuer):
    headers = {"Authorization": f"Bearer {issuer.issue().access_token}"}
    rig.configure(mcp_servers={"web": {"http_headers": headers, "tool_timeout_sec": 30}})
    thread = rig.thread()
    assert add(rig, thread) == "42"
    issuer.silent = True
    issuer.headers.clear()
    rig.model.script(call("mcp_call", {"name": "mcp__web__add"}))
    turn = thread.begin()
    eventually(lambda: issuer.headers, "the call")
    turn.interrupt()
    eventually(lambda: len(issuer.headers) > 1, "the cancellation")
    issuer.silent = False
    assert add(rig, thread) == "42"


def test_a_server_that_speaks_only_the_newest_revision(rig, issuer):
    issuer.newest_only = True
    headers = {"Authorization": f"Bearer {issuer.issue().access_token}"}
    rig.configure(mcp_servers={"web": {"http_headers": headers}})
    thread = rig.thread()
    assert add(rig, thread) == "42"
    assert issuer.headers[-1]["mcp-protocol-version"] == "2026-07-28"
    thread.request("mcpServer/tool/call", server="web", tool="grow")
    eventually(lambda: "greet" in thread.request(STATUS)["data"][0]["tools"], "the new tool")


def test_a_bad_token_or_address_is_named_without_being_shown(rig, issuer):
    rig.env |= {"WRONG": "hunter2", "BROKEN": "hunter2\nx"}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        rig.configure(
            mcp_servers={
                "web": {"bearer_token_env_var": "WRONG"},
                "broken": {"url": issuer.url, "bearer_token_env_var": "BROKEN"},
                "down": {"url": f"http://127.0.0.1:{closed.getsockname()[1]}/?key=hunter2"},
                "astray": {"url": f"{issuer.url}-typo?key=hunter2"},
            }
        )
        rig.thread()
        for name, cause in {
            "web": "HTTP 401 Unauthorized",
            "broken": "no header can hold",
            "down": "could not be reached",
            "astray": "HTTP 404 Not Found",
        }.items():
            error = rig.server.wait(STARTUP, name=name, status="failed").params["error"]
            assert cause in error
            assert "hunter2" not in error


def test_a_sign_in_connects_the_server_lasts_and_is_renewed(rig, issuer):
    thread = rig.thread()
    rig.server.wait(STARTUP, status="failed", failureReason="reauthenticationRequired")
    assert status(rig) == ("notLoggedIn", "authenticationRequired")
    ended, query = sign_in(rig, scopes=["read"], threadId=thread.id)
    expect_like(ended, {"name": "web", "success": True, "threadId": thread.id})
    expect_like(query, {"code_challenge_method": ["S256"], "resource": [issuer.url]})
    assert query["scope"] == ["read"]
    rig.server.wait(STARTUP, threadId=thread.id, status="ready")
    assert add(rig, thread) == "42"
    folder = rig.home / "treadle" / "mcp"
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}

    rig.restart()
    issuer.access.clear()
    thread = rig.resume(thread)
    assert add(rig, thread) == "42"
    assert status(rig) == ("oAuth", "connected")

    issuer.access.clear()
    issuer.refresh.clear()
    assert add(rig, thread) == "MCP server `web` needs the user to sign in"
    assert status(rig) == ("notLoggedIn", "authenticationRequired")


def test_a_sign_in_that_is_refused_abandoned_or_late_ends_in_failure(rig, issuer):
    abandoned = rig.server.request("mcpServer/oauth/login", name="web")
    issuer.agrees = False
    assert sign_in(rig)[0]["success"] is False
    ended = rig.server.wait(COMPLETED, loginId=abandoned["loginId"], success=False)
    assert "another sign-in began" in ended.params["error"]
    late = rig.server.request("mcpServer/oauth/login", name="web", timeoutSecs=5)
    assert "Timed out" in rig.server.wait(COMPLETED, loginId=late["loginId"]).params["error"]
    assert status(rig) == ("notLoggedIn", "authenticationRequired")


def test_a_client_that_was_registered_by_hand(rig, issuer):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    client = {"client_id": "by-hand", "client_secret": "s3cret"}
    issuer.clients["by-hand"] = OAuthClientInformationFull(
        redirect_uris=[f"http://127.0.0.1:{port}/callback"],
        token_endpoint_auth_method="client_secret_post",
        **client,
    )
    rig.configure(mcp_oauth_callback_port=port, mcp_servers={"web": {"oauth": client}})
    assert sign_in(rig)[0]["success"] is True
    issuer.access.clear()
    assert add(rig, rig.thread()) == "42"
    assert list(issuer.clients) == ["by-hand"]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_no_token_for_a_local_server_goes_through_a_proxy(rig, issuer, scheme):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"{scheme}://127.0.0.1:{closed.getsockname()[1]}"
        rig.env |= {"http_proxy": proxy, "all_proxy": proxy, "no_proxy": "other.example"}
        assert sign_in(rig)[0]["success"] is True
        assert add(rig, rig.thread()) == "42"


def test_a_password_in_the_url_is_sent_and_not_shown(rig, issuer):
    rig.configure(mcp_servers={"web": {"url": issuer.url.replace("//", "//ann:hunter2@")}})
    assert add(rig, rig.thread()) == "MCP server `web` answered HTTP 401 Unauthorized"
    assert issuer.headers[-1]["authorization"] == "Basic YW5uOmh1bnRlcjI="


def test_certificates_are_those_that_models_use(rig, issuer):
    rig.env["CODEX_CA_CERTIFICATE"] = str(rig.outside / "absent.pem")
    rig.configure(mcp_servers={"web": {"url": issuer.url.replace("http:", "https:")}})
    rig.thread()
    error = rig.server.wait(STARTUP, status="failed").params["error"]
    assert error.startswith("MCP server `web` could not be reached: Could not load CA certificates")
