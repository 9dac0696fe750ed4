"""Where requests go, what they carry, and that a key reaches its own provider alone."""

import datetime
import ipaddress
import json
import select
import socket
import socketserver
import ssl
import sys
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from app_server.config.schema import Config
from app_server.model.network import proxy_for
from app_server.model.providers import find_provider
from protocol.conformance.model import ScriptedModel
from protocol.conformance.replies import Hold, http, http_error, patch, say, think


@pytest.mark.parametrize(
    ("name", "environment", "url"),
    [
        ("openai", {}, "https://api.openai.com/v1"),
        ("openai", {"OPENAI_BASE_URL": "https://eu.example/v1/"}, "https://eu.example/v1"),
        ("oss", {}, "http://localhost:11434/v1"),
        ("ollama", {"CODEX_OSS_PORT": "9"}, "http://localhost:9/v1"),
        ("lmstudio", {}, "http://localhost:1234/v1"),
    ],
)
def test_built_in_addresses(monkeypatch, name, environment, url):
    monkeypatch.setattr("os.environ", environment)
    assert find_provider(Config(), name).base_url == url


def test_azure_style_headers_and_query(rig, model):
    rig.env |= {"AZURE_KEY": " azure-secret-1\n", "OPENAI_API_KEY": "sk-openai"}
    rig.configure_provider(
        query_params={"api-version": "2025-04-01", "sig": "a&b secret/2"},
        env_http_headers={"api-key": "AZURE_KEY", "x-absent": "NOT_SET"},
        http_headers={"X-Team": "blue", "X-Auth": "Token static-secret-3"},
    )
    model.script(
        lambda it: http_error(
            401, f"{it.query} {it.headers['api-key']} {it.headers['x-auth']} blue"
        )
    )
    message = rig.thread().run(status="failed").error["message"]
    request = model.last
    assert request.target == "/v1/responses?api-version=2025-04-01&sig=a%26b+secret%2F2"
    assert (request.headers["api-key"], request.headers["x-team"]) == ("azure-secret-1", "blue")
    assert not {"authorization", "x-absent"} & set(request.headers)
    assert "api-version=2025-04-01&sig=[redacted] [redacted] Token [redacted] blue" in message


def test_switching_provider_keeps_the_talk_and_leaves_keys_and_reasoning_behind(rig, model):
    rig.env |= {"FIRST_KEY": "first-secret", "OPENAI_API_KEY": "sk-openai"}
    rig.configure_provider(env_key="FIRST_KEY")
    model.script(
        [think("Hm", encrypted_content="sealed"), patch("*** Add File: a\n+a")], say("One")
    )
    with ScriptedModel() as other:
        rig.configure(model_providers={"other": {"base_url": other.url}})
        thread = rig.thread(sandbox="workspace-write")
        thread.run()
        rig.restart()
        rig.resume(thread, modelProvider="other", model="unheard-of").run()
    assert model.last.headers["authorization"] == "Bearer first-secret"
    assert [request for request in other.traffic if "authorization" in request.headers] == []
    assert other.last.messages("assistant") == ["One"]
    kinds = {item["type"] for item in other.last.input}
    assert kinds == {"message", "function_call", "function_call_output"}


def test_switching_model_in_a_thread_changes_the_dialect(rig, model):
    thread = rig.thread()
    thread.run()
    thread.run(model="unheard-of")
    before, after = model.requests
    assert ("exec_command" in before.tools, "shell" in after.tools) == (True, True)
    assert (after.body["model"], after.messages("assistant")) == ("unheard-of", ["Done."])


def test_config_overrides_the_dialect(rig, model):
    rig.configure_provider(dialect={"custom_tools": False, "omit": ["include"], "shell": "shell"})
    rig.configure(model_dialects={"gpt-5*": {"shell": "exec_command"}, "x": {"custom_tools": True}})
    rig.thread().run()
    assert model.last.tools["apply_patch"]["type"] == "function"
    assert ("exec_command" in model.last.tools, "include" in model.last.body) == (True, False)


def test_a_redirect_is_not_followed(rig, model):
    with ScriptedModel() as other:
        model.script(http(307, b"", {"location": f"{other.url}/responses"}))
        assert "Redirects are not followed" in rig.thread().run(status="failed").error["message"]
    assert other.traffic == []


@pytest.mark.parametrize(
    ("value", "told"), [("", "See the wiki."), ("two\nlines", "line break"), ("clé", "line break")]
)
def test_a_missing_or_mangled_key_fails_before_any_request(rig, model, value, told):
    rig.env["THE_KEY"] = value
    rig.configure_provider(env_key="THE_KEY", env_key_instructions="See the wiki.")
    error = rig.thread().run(status="failed").error
    assert (error["codexErrorInfo"], model.traffic) == ("unauthorized", [])
    assert told in error["message"]
    assert "lines" not in error["message"]


def test_a_provider_must_exist_and_have_an_address(rig):
    rig.configure(model_providers={"half": {"env_key": "KEY"}})
    refuse = rig.server.refusal
    assert "`nope` not found" in refuse("thread/start", modelProvider="nope")["message"]
    assert "needs a `base_url`" in refuse("thread/start", modelProvider="half")["message"]


def test_a_token_command_is_run_again_only_when_its_token_is_refused(rig, model):
    count = (
        "import os; open('runs', 'a').write('x'); print('token', os.path.getsize('runs'), sep='')"
    )
    command = {"command": sys.executable, "args": ["-c", count], "timeout_ms": 60_000}
    rig.configure_provider(auth=command)
    model.script(say("One"), http_error(401, "Expired"))
    thread = rig.thread()
    thread.run()
    thread.run()
    tokens = [request.headers["authorization"] for request in model.requests]
    assert tokens == ["Bearer token1", "Bearer token1", "Bearer token2"]


def test_a_token_command_is_not_looked_up_where_commands_can_write(rig):
    rig.write("bin/get-token", "#!/bin/sh\necho planted\n").chmod(0o755)
    rig.env["PATH"] = f"{rig.workspace / 'bin'}:{rig.env['PATH']}"
    rig.configure_provider(auth={"command": "get-token", "timeout_ms": 60_000})
    assert "full path" in rig.thread().run(status="failed").error["message"]


def test_a_base_url_keeps_its_escapes_query_and_password(rig, model):
    host = f"127.0.0.1:{model.port}"
    rig.configure_provider(base_url=f"http://me:p%40ssword-1@{host}/a%2Fb/v1?key=query-secret")
    model.script(http_error(401, "Neither p@ssword-1 nor query-secret"))
    assert "Neither [redacted] nor [redacted]" in rig.thread().run(status="failed").error["message"]
    assert model.last.target == "/a%2Fb/v1/responses?key=query-secret"
    assert model.last.headers["authorization"] == "Basic bWU6cEBzc3dvcmQtMQ=="


def test_a_known_model_needs_no_probe_and_one_connection(rig, model):
    thread = rig.thread()
    for _ in range(3):
        thread.run()
    assert [request.path for request in model.traffic] == ["/v1/responses"] * 3
    assert len({request.client_port for request in model.traffic}) == 1


def test_more_streams_than_a_default_pool_holds_run_at_once(rig, model):
    model.always(say("Hel", hold := Hold(), "lo"))
    turns = [rig.thread(ephemeral=True).begin() for _ in range(105)]
    model.wait_requests(105)
    hold.release()
    assert {turn.finish().text for turn in turns} == {"Hello"}


def test_a_proxy_carries_all_but_loopback(rig, model):
    with ScriptedModel() as proxy:
        rig.env["http_proxy"] = f"http://me:pw@127.0.0.1:{proxy.port}"
        rig.configure(model_providers={"far": {"base_url": "http://provider.invalid/v1"}})
        rig.thread(modelProvider="far").run()
        rig.thread().run()
    assert [request.target for request in proxy.traffic] == ["http://provider.invalid/v1/responses"]
    assert proxy.last.headers["proxy-authorization"] == "Basic bWU6cHc="
    assert len(model.requests) == 1


def test_which_proxy(monkeypatch):
    environment = {"HTTPS_PROXY": "s:1", "ALL_PROXY": "http://a:2", "NO_PROXY": "near.example"}
    environment["NO_PROXY"] += ",far.example:8000"
    monkeypatch.setattr("os.environ", environment)
    assert proxy_for("https", "far.example") == "http://s:1"
    assert [proxy_for("http", "far.example", port) for port in (81, 8000)] == ["http://a:2", None]
    assert [proxy_for("https", host) for host in ("a.near.example", "::1")] == [None, None]


@pytest.fixture
def private_ca(rig):
    """The PEM file of a self-signed certificate, and a scripted model that presents it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    hosts = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("provider.invalid")]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    public = rig.write(rig.outside / "ca.pem", certificate.public_bytes(pem))
    secret = key.private_bytes(pem, form, serialization.NoEncryption())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, rig.write(rig.outside / "key.pem", secret))
    with ScriptedModel(tls=context) as secure:
        rig.configure_provider(base_url=secure.url)
        yield public, secure


@pytest.mark.parametrize("variable", ["CODEX_CA_CERTIFICATE", "SSL_CERT_FILE"])
def test_a_private_ca_can_be_trusted(rig, private_ca, variable):
    rig.env[variable] = str(private_ca[0])
    assert rig.thread().run().text == "Done."


def test_https_goes_through_a_tunnel_that_cannot_read_the_key(rig, private_ca):
    public, secure = private_ca
    seen = bytearray()

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            seen.extend(self.request.recv(65536))
            with socket.create_connection(("127.0.0.1", secure.port)) as upstream:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {self.request: upstream, upstream: self.request}
                while data := (end := select.select(other, [], [])[0][0]).recv(65536):
                    seen.extend(data)
                    other[end].sendall(data)

    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        address = f"127.0.0.1:{proxy.server_address[1]}"
        rig.env |= {"HTTPS_PROXY": address, "CODEX_CA_CERTIFICATE": str(public), "KEY": "a-secret"}
        rig.configure_provider(base_url="https://provider.invalid/v1", env_key="KEY")
        rig.thread().run()
    assert seen.startswith(b"CONNECT provider.invalid:443 ")
    assert (b"a-secret" in seen, secure.last.headers["authorization"]) == (False, "Bearer a-secret")


def test_an_untrusted_certificate_fails_at_once(rig, private_ca):
    turn = rig.thread().run(status="failed")
    assert "CODEX_CA_CERTIFICATE" in turn.error["message"]
    assert (len(turn.sent("error")), private_ca[1].traffic) == (1, [])
    rig.env["CODEX_CA_CERTIFICATE"] = str(rig.outside / "absent.pem")
    rig.restart()
    assert "must each name a PEM file" in json.dumps(rig.thread().run(status="failed").error)
