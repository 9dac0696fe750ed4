"""OpenAI's "Sign in with ChatGPT" for open-source apps: OpenID Connect with PKCE, by Authlib.

Treadle registers as itself: the first sign-in comes back with a client id for this user, which is
kept for later ones. Every function here blocks, and raises `ModelError` with no token in it.
Authlib is slow to import, so that too is left to the calling thread.
"""

import secrets
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from app_server import __version__
from app_server.home import Home
from app_server.model.credentials import Plan, editing_credentials
from app_server.model.events import ModelError
from app_server.model.faults import Fault, connection_fault
from app_server.model.network import route_to
from app_server.model.payloads import Json, count, string, table

if TYPE_CHECKING:
    from authlib.integrations.httpx_client import OAuth2Client

_UNREGISTERED = "dynamic_agent_client"
_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_SCOPE = f"openid profile email offline_access resource.invoke {_PLAN_SCOPE}"
_SPENT = (
    "invalid_grant",
    "invalid_refresh_token",
    "token_expired",
    "refresh_token_expired",
    "refresh_token_invalidated",
    "refresh_token_reused",
)
_SIGN_IN_AGAIN = "Your ChatGPT sign-in has ended. Sign in again with `treadle login`."


@dataclass(slots=True)
class SignIn:
    """One attempt. `begin` gives the address for the browser, and `finish` takes its return."""

    home: Home
    issuer: str
    resource: str
    redirect_uri: str
    state: str = field(default_factory=secrets.token_urlsafe, repr=False)
    _nonce: str = field(default_factory=secrets.token_urlsafe, repr=False)
    _verifier: str = field(default_factory=lambda: secrets.token_urlsafe(48), repr=False)
    _client_id: str = _UNREGISTERED
    _endpoints: Json = field(default_factory=dict)

    def begin(self, new_account: bool) -> str:
        with editing_credentials(self.home) as credentials:
            credentials.host_id = credentials.host_id or uuid.uuid4().urn
        if not new_account:
            self._client_id = credentials.client_ids.get(self.issuer, _UNREGISTERED)
        with _client(self.issuer, self._client_id) as client:
            self._endpoints = _get(client, f"{self.issuer}/.well-known/openid-configuration")
            url, _ = client.create_authorization_url(
                self._endpoints["authorization_endpoint"],
                self.state,
                self._verifier,
                redirect_uri=self.redirect_uri,
                scope=_SCOPE,
                resource=self.resource,
                nonce=self._nonce,
                ext_agent_host_id=credentials.host_id,
                agent_name_hint="Treadle" if self._client_id == _UNREGISTERED else None,
            )
        return str(url)

    def finish(self, query: Mapping[str, str]) -> Plan:
        """`query` is the callback's, whose state has been checked. The plan is not saved."""
        if "error" in query or "code" not in query:
            reason = query.get("error_description") or query.get("error") or "no code was given"
            raise ModelError(f"The sign-in was not completed: {reason}", "unauthorized")
        client_id = query.get("client_id", self._client_id)
        if client_id == _UNREGISTERED or self._client_id not in (client_id, _UNREGISTERED):
            raise ModelError("The sign-in did not return Treadle's client id.", "unauthorized")
        with editing_credentials(self.home) as credentials:
            # The registration stands even if the rest fails, and is not to be made twice.
            credentials.client_ids[self.issuer] = client_id
        with _client(self.issuer, client_id) as client:
            token = client.fetch_token(
                self._endpoints["token_endpoint"],
                grant_type="authorization_code",
                code=query["code"],
                code_verifier=self._verifier,
                redirect_uri=self.redirect_uri,
                resource=self.resource,
            )
            claims = self._verified(client, token["id_token"], client_id)
            if _PLAN_SCOPE not in string(token.get("scope")).split():
                raise ModelError(
                    "You signed in, but did not let Treadle use your ChatGPT plan.", "unauthorized"
                )
            account = table(claims.get("https://api.openai.com/auth"))
            return Plan(
                issuer=self.issuer,
                resource=self.resource,
                client_id=client_id,
                token_endpoint=self._endpoints["token_endpoint"],
                revocation_endpoint=self._endpoints.get("revocation_endpoint"),
                email=string(claims.get("email")) or None,
                plan_type=string(account.get("chatgpt_plan_type")) or None,
                **_token_members(token),
            )

    def _verified(self, client: "OAuth2Client", id_token: str, client_id: str) -> Json:
        from authlib.oidc.core import CodeIDToken
        from joserfc import jwt
        from joserfc.jwk import KeySet

        key_set: Any = _get(client, self._endpoints["jwks_uri"])
        token = jwt.decode(id_token, KeySet.import_key_set(key_set), algorithms=["RS256"])
        expected: Any = {"iss": {"value": self.issuer}, "aud": {"value": client_id}}
        context = {"nonce": self._nonce, "client_id": client_id}
        CodeIDToken(token.claims, token.header, expected, context).validate(leeway=120)
        return token.claims


def refresh(home: Home, stale: Plan) -> Plan:
    """A refresh token works once, so this holds the lock, and first looks for a newer plan."""
    with editing_credentials(home) as credentials:
        plan = credentials.plan
        if plan is None or plan.refresh_token is None or plan.resource != stale.resource:
            raise ModelError(_SIGN_IN_AGAIN, "unauthorized")
        if plan.access_token != stale.access_token:
            return plan
        try:
            with _client(plan.issuer, plan.client_id) as client:
                token = client.refresh_token(
                    plan.token_endpoint, plan.refresh_token, resource=plan.resource
                )
                credentials.plan = plan.model_copy(update=_token_members(token))
        except Fault as fault:
            if any(code in fault.evidence for code in _SPENT):
                credentials.plan = None
                raise ModelError(_SIGN_IN_AGAIN, "unauthorized") from None
            raise
        return credentials.plan


def revoke(plan: Plan) -> None:
    if plan.revocation_endpoint and plan.refresh_token:
        with _client(plan.issuer, plan.client_id) as client:
            url = plan.revocation_endpoint
            client.revoke_token(url, plan.refresh_token, "refresh_token").raise_for_status()


def _token_members(token: Mapping[str, Any]) -> Json:
    return {
        "access_token": token["access_token"],
        "refresh_token": token.get("refresh_token"),
        "expires_at": time.time() + (count(token.get("expires_in")) or 3600),
    }


def _get(client: "OAuth2Client", url: str) -> Json:
    return table(client.request("GET", url, withhold_token=True).raise_for_status().json())


@contextmanager
def _client(issuer: str, client_id: str) -> Iterator["OAuth2Client"]:
    import httpx2
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.httpx_client import OAuth2Client
    from joserfc.errors import JoseError

    place = urlsplit(issuer)
    with route_to(place.scheme, place.hostname or "", place.port, httpx2.Proxy) as (context, proxy):
        client = OAuth2Client(
            client_id,
            code_challenge_method="S256",
            headers={"user-agent": f"treadle/{__version__}"},
            verify=context,
            proxy=proxy,
            trust_env=False,
            timeout=15,
        )
    try:
        with client:
            yield client
    except httpx2.HTTPError as error:
        raise connection_fault(f"Could not reach {issuer}: {error}", in_stream=False) from None
    except (AuthlibBaseError, JoseError, KeyError, ValueError) as error:
        code = getattr(error, "error", None) or type(error).__name__
        reason = string(code) or string(table(code).get("code"))
        fault = Fault(f"The sign-in at {issuer} failed: {reason}", "unauthorized")
        fault.evidence = reason
        raise fault from None
