"""Which named values are secrets, and which of those can be told from ordinary text. Pure."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from app_server.processes.environment import SECRET_NAME

SHORTEST_DISTINCTIVE = 8
SHORTEST_PHRASE = 14  # Of those that are only words or only digits.
SHORTEST_TOKEN_AS_USER = 20

_ALSO_SECRET = re.compile(r"(^|_)(PASS|PW|AUTH|JWT|DSN|SALT|CREDS)$|AUTHIDENT|EXTRAHEADER", re.I)
# The prefixes that well-known services give their keys, whatever the user has named them.
_ISSUED_KEY = re.compile(
    r"([sr]k_(live|test)_|whsec_|sk-|gh[pousr]_|github_pat_|glpat-|xox[abpr]-|npm_|pypi-|hf_|AIza)"
    r"(?=\S*[A-Z])[\w-]{20,}"
)
# These say something about a secret, such as where it is kept, and are none themselves.
_SETTING = re.compile(
    r"_(FILE|PATH|DIR|HOST|NAME|TYPE|PREFIX|ALGORITHM|TTL|HELPER|PROVIDER|PROCESS)$"
    r"|^GIT_CONFIG_KEY_\d+$",
    re.I,
)
_ADDRESS = re.compile(r"(?!.*(WEBHOOK|SECRET)).*_(URL|URI|ENDPOINT)", re.I)
_NO_SECRET = re.compile(
    r"true|false|yes|no|on|off|none|null|\d{0,5}|\d{1,4}[smhd]"
    r"|\$\{[^}]*\}|\$(?-i:[A-Z_]+)|\$\(.*\)"  # References to a value that is elsewhere.
    r"|(~|\.\.?|/home|/Users|/root|/etc|/run|/var|/usr|/opt|/tmp)/\S*|(/[\w.-]+)+\.[a-z]\w{1,4}",
    re.I,
)
_WORDS = re.compile(r"[A-Za-z][a-z_ -]*|[A-Z_ -]+|[\d.]+|(.)\1*")
_URL = re.compile(
    r"://(?=(?:(?P<user>[^/@\s:\"']*)(?::(?P<password>[^/\s\"]+))?@)?"
    r"(?P<host>[\w.-]*)[^\s?\"']{0,500}(?:\?(?P<query>[^\s#\"']{1,2000}))?)"
)
_IN_CONNECTION_STRING = re.compile(r"[; ](password|pwd|accountkey|sharedaccesskey)=([^;\s]+)", re.I)
_SCHEME_AND_TOKEN = re.compile(r"(?:authorization: *)?(?:bearer|basic|token) +(\S+)", re.I)
_AFTER_KEY = r"""[ \t"'\\:=>]{1,12}"""


class Secret(NamedTuple):
    name: str
    value: str
    # A value such as `postgres` is masked only where this pattern comes right before it.
    lead: str | None = None
    file: str | None = None  # Where it was read. None for a variable or a setting of ours.


def secrets_among(pairs: Iterable[tuple[str, str]]) -> Iterator[Secret]:
    for key, value in pairs:
        # Proxies and some databases are addressed with no scheme: `user:password@host`.
        schemeless = "://" not in value and key.upper().endswith(("PROXY", "URL", "URI"))
        yield from secrets_in_urls(f"://{value}" if schemeless else value, key)
        for name, part in _IN_CONNECTION_STRING.findall(value):
            yield from _secret(f"{key}.{name}", part, f"{name}=")
        if _names_secret(key) or _ISSUED_KEY.fullmatch(value):
            yield from secret_named(key, value)


def secret_named(key: str, value: str) -> Iterator[Secret]:
    """For a value that is meant to be secret, whatever its key."""
    value = value.strip()
    if token := _SCHEME_AND_TOKEN.fullmatch(value):
        value = token[1]
    yield from _secret(key, value, re.escape(key) + _AFTER_KEY)


def secrets_in_urls(text: str, key: str | None = None) -> Iterator[Secret]:
    """Passwords, tokens in the place of a user, and keys in a query."""
    for url in _URL.finditer(text):
        owner, user = key or url["host"], url["user"] or ""
        if url["password"]:
            for password in dict.fromkeys([url["password"], unquote(url["password"])]):
                yield from _secret(f"{owner}.password", password, f"://{re.escape(user)}:")
        if len(user) >= SHORTEST_TOKEN_AS_USER and not _WORDS.fullmatch(user):
            yield from _secret(f"{owner}.token", user, "://")
        for name, value in parse_qsl(url["query"] or ""):
            if _names_secret(name) or name == "sig":
                yield from _secret(f"{owner}.{name}", value, f"{re.escape(name)}=")


def is_distinctive(value: str) -> bool:
    """Whether text that happens to hold this value is most likely quoting the secret."""
    return len(value) >= (SHORTEST_PHRASE if _WORDS.fullmatch(value) else SHORTEST_DISTINCTIVE)


def _names_secret(key: str) -> bool:
    name = re.sub(r"\W", "_", key)
    if not (SECRET_NAME.search(name) or _ALSO_SECRET.search(name)):
        return False
    return not (_SETTING.search(name) or _ADDRESS.fullmatch(name))


def _secret(key: str, value: str, lead: str) -> Iterator[Secret]:
    if not _NO_SECRET.fullmatch(value):
        name = re.sub(r"[^\w.-]+", ".", key, flags=re.ASCII).strip(".")
        yield Secret(name or "value", value, None if is_distinctive(value) else lead)
