"""A local "Sign in with ChatGPT" issuer, on the scripted model's own HTTP server.

It holds a client to the documented flow: any departure is an assertion that fails the test.
"""

import base64
import hashlib
import itertools
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
from joserfc import jwt
from joserfc.jwk import RSAKey

from protocol.conformance.replies import http

SCOPE = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct"
CLIENT_ID = "oaiapp_test"


class Issuer:
    def __init__(self, model):
        self.url, self.resource = model.url.removesuffix("/v1"), model.url
        self.signing_key = published = RSAKey.generate_key(parameters={"kid": "1"})
        self.claims, self.scope, self.lifetime = {}, SCOPE, 3600
        self.authorizations, self.revoked = [], []
        self.refresh_token = None
        self._serial = itertools.count(1)
        endpoints = {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/api/accounts/authorize",
            "token_endpoint": f"{self.url}/oauth/token",
            "revocation_endpoint": f"{self.url}/oauth/revoke",
            "jwks_uri": f"{self.url}/jwks.json",
        }
        model.always(http(200, endpoints), "/.well-known/openid-configuration")
        model.always(http(200, {"keys": [published.as_dict(private=False)]}), "/jwks.json")
        model.always(self._token, "/oauth/token")
        model.always(self._revoke, "/oauth/revoke")

    def browse(self, url, **callback):
        """Play the browser and a user who agrees. `callback` changes what comes back."""
        asked = dict(parse_qsl(urlsplit(url).query))
        assert url.startswith(f"{self.url}/api/accounts/authorize?")
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        assert (asked["scope"], asked["resource"]) == (SCOPE, self.resource)
        assert asked["ext_agent_host_id"].startswith("urn:uuid:")
        back = urlsplit(asked["redirect_uri"])
        assert (back.scheme, back.hostname, back.path) == ("http", "127.0.0.1", "/auth/callback")
        registering = asked["client_id"] == "dynamic_agent_client"
        assert asked.get("agent_name_hint") == ("Treadle" if registering else None)
        self.authorizations.append(asked)
        query = {"code": "the-code", "state": asked["state"]}
        query |= {"client_id": CLIENT_ID} if registering else {}
        address = f"{asked['redirect_uri']}?{urlencode(query | callback)}"
        return httpx.get(address, timeout=90, trust_env=False)

    def _token(self, request):
        form = dict(parse_qsl(request.raw.decode()))
        assert (form["client_id"], form["resource"]) == (CLIENT_ID, self.resource)
        assert not {"scope", "client_secret"} & set(form)
        asked = self.authorizations[-1]
        if form["grant_type"] == "authorization_code":
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert base64.urlsafe_b64encode(digest).rstrip(b"=").decode() == asked["code_challenge"]
            assert (form["code"], form["redirect_uri"]) == ("the-code", asked["redirect_uri"])
        elif form["refresh_token"] != self.refresh_token:
            return http(400, {"error": "refresh_token_reused"})
        serial, now = next(self._serial), int(time.time())
        self.refresh_token = f"refresh-token-{serial}"
        claims = {"iss": self.url, "aud": CLIENT_ID, "sub": "1", "iat": now, "exp": now + 3600}
        claims |= {"nonce": asked["nonce"], "email": "user@example.com", **self.claims}
        tokens = {
            "access_token": f"access-token-{serial}",
            "refresh_token": self.refresh_token,
            "id_token": jwt.encode({"alg": "RS256", "kid": "1"}, claims, self.signing_key),
        }
        about = {"token_type": "Bearer", "expires_in": self.lifetime, "scope": self.scope}
        return http(200, tokens | about)

    def _revoke(self, request):
        form = dict(parse_qsl(request.raw.decode()))
        assert (form["client_id"], form["token_type_hint"]) == (CLIENT_ID, "refresh_token")
        self.revoked.append(form["token"])
        return http(200)
