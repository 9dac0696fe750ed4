"""Where a provider's requests go and what proves them ours.

A credential is looked up for the one provider that names it, anew for each request. Each is also
listed as a secret, so that it can be taken out of whatever that provider says back.
"""

import base64
import json
import os
import re
import time
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

import anyio

from app_server.config.logins import LoginMethod
from app_server.config.providers import TokenCommand
from app_server.home import Home
from app_server.model.credentials import ApiKey, Plan
from app_server.model.embedded.server import EmbeddedServer
from app_server.model.events import ModelError
from app_server.model.providers import NO_MODEL, Provider, credential_of
from app_server.model.wires.table import wire_for
from app_server.processes.capture import read_all
from app_server.processes.child import Launch, spawn
from app_server.processes.keepers import Keepers
from app_server.processes.programs import system_path

SECRET_NAME = re.compile(r"key|token|secret|sig|auth|pass|code|cookie|credential", re.I)
_SCHEME = re.compile(r"^(bearer|basic|token|key) +", re.I)
_REFRESH_MARGIN = 180  # Seconds before a plan's token expires.


@dataclass(slots=True)
class Authorization:
    base_url: str
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    secrets: list[str] = field(default_factory=list, repr=False)
    token: str = field(default="", repr=False)
    is_key: bool = False  # An API key goes where the wire says. Any other token is a bearer's.
    renewable: bool = False  # Whether a token that is refused can be replaced without the user.
    hint: str = ""  # What to do if the provider refuses it.

    def redact(self, text: str) -> str:
        for secret in sorted(self.secrets, key=len, reverse=True):
            in_json = json.dumps(secret)[1:-1]
            escaped = in_json, in_json.replace("/", r"\/")
            for form in {secret, quote(secret, safe=""), quote_plus(secret), *escaped} - {""}:
                # A short stand-in such as "x" or "ollama" is masked only where it is a whole word.
                edge = r"\b" if len(form) < 8 else ""
                text = re.sub(edge + re.escape(form) + edge, "[redacted]", text)
        return text


class Authorizer:
    def __init__(
        self, provider: Provider, home: Home, keepers: Keepers, embedded: EmbeddedServer
    ) -> None:
        self._home = home
        self._keepers = keepers
        self._embedded = embedded
        self._provider = provider
        self._printed: tuple[str, float] | None = None  # The token command's output, and when.
        self._running_command = anyio.Lock()

    async def authorize(self, refused: str | None = None) -> Authorization:
        """`refused` is a token that the provider has just turned down."""
        provider, settings = self._provider, self._provider.settings
        wire = wire_for(settings.wire_api)
        authorization = Authorization(provider.base_url, dict(wire.headers))
        await self._add_token(authorization, refused)
        if token := authorization.token:
            bearer = {"authorization": f"Bearer {token}"}
            authorization.headers |= wire.authorize(token) if authorization.is_key else bearer
            authorization.secrets.append(token)
        url = urlsplit(authorization.base_url)
        if url.password:
            password = unquote(url.password)
            basic = base64.b64encode(f"{unquote(url.username or '')}:{password}".encode()).decode()
            authorization.headers.setdefault("authorization", f"Basic {basic}")
            authorization.secrets += [password, basic]
        authorization.headers.update(
            (name.lower(), v.strip()) for name, v in settings.http_headers.items()
        )
        query = [*settings.query_params.items(), *parse_qsl(url.query)]
        for name, value in [*settings.http_headers.items(), *query]:
            if SECRET_NAME.search(name):
                authorization.secrets.append(_SCHEME.sub("", value.strip()))
        for name, variable in settings.env_http_headers.items():
            if value := os.environ.get(variable, "").strip():
                authorization.headers[name.lower()] = value
                authorization.secrets.append(_SCHEME.sub("", value))
        for name, value in authorization.headers.items():
            if not (re.fullmatch(r"[\w-]+", name, re.A) and re.fullmatch(r"[ -~]*", value)):
                raise ModelError(
                    f"The {name!r} header for {provider.name} holds a line break or another "
                    f"character that HTTP does not allow.\n{authorization.hint}",
                    "unauthorized",
                )
        return authorization

    async def _add_token(self, authorization: Authorization, refused: str | None) -> None:
        provider, settings = self._provider, self._provider.settings
        in_config = f"Check the credentials in `model_providers.{provider.id}`."
        authorization.hint = in_config if provider.id else "It needs a key."
        if provider.local:
            authorization.base_url, authorization.token = await self._embedded.start(provider.local)
        elif credential := credential_of(provider, self._home):
            method: LoginMethod = "chatgpt" if isinstance(credential, Plan) else "api"
            if provider.uses_openai_account and method in provider.login_objections:
                raise ModelError(provider.login_objections[method], "unauthorized")
            await self._add_credential(authorization, credential, refused)
        elif settings.env_key:
            missing = f"{provider.name} needs a key in the variable {settings.env_key}."
            usual = f"Set it where your editor is started, or run `treadle login {provider.id}`."
            raise ModelError(f"{missing}\n{settings.env_key_instructions or usual}", "unauthorized")
        elif settings.experimental_bearer_token:
            authorization.token = settings.experimental_bearer_token.strip()
        elif settings.auth:
            authorization.token = await self._printed_token(settings.auth, refused)
            authorization.renewable = True
        elif settings.requires_openai_auth:
            raise ModelError(NO_MODEL, "unauthorized")

    async def _add_credential(
        self, authorization: Authorization, credential: ApiKey | Plan, refused: str | None
    ) -> None:
        match credential:
            case ApiKey(value, source):
                settings = self._provider.settings
                own_hint = settings.env_key_instructions if source == settings.env_key else None
                authorization.token, authorization.is_key = value, True
                authorization.hint = own_hint or f"Check the API key from {source}."
            case Plan() as plan:
                if plan.access_token == refused or plan.expires_at < time.time() + _REFRESH_MARGIN:
                    from app_server.model.account import renew

                    plan = await renew(self._home, plan, refused is not None)
                authorization.token, authorization.renewable = plan.access_token, True
                authorization.hint = "Sign in again with `treadle login`."

    async def _printed_token(self, auth: TokenCommand, refused: str | None) -> str:
        async with self._running_command:
            if self._printed:
                token, when = self._printed
                stale = 0 < auth.refresh_interval_ms / 1000 < time.monotonic() - when
                if token != refused and not stale:
                    return token
            self._printed = (
                await _run_token_command(auth, self._home, self._keepers),
                time.monotonic(),
            )
            return self._printed[0]


async def _run_token_command(auth: TokenCommand, home: Home, keepers: Keepers) -> str:
    # It runs unconfined, so neither its folder nor its PATH may be one that commands can write.
    environment = {**os.environ, "PATH": system_path()}
    folder = home.shared / os.path.expanduser(auth.cwd or ".")
    launch = Launch([auth.command, *auth.args], folder, environment, "closed", "discard")
    try:
        with anyio.fail_after(auth.timeout_ms / 1000):
            async with spawn(keepers, launch) as child:
                token = (await read_all(child, child.stdout)).decode(errors="replace").strip()
                await child.wait()
    except TimeoutError:
        cause = f"took more than {auth.timeout_ms} ms"
    except OSError as error:
        cause = f"could not be run: {error.strerror}. Outside system folders, give its full path"
    else:
        if token and child.returncode == 0:
            return token
        cause = f"gave no token (exit code {child.returncode})"
    raise ModelError(f"The token command `{auth.command}` {cause}.", "unauthorized")
