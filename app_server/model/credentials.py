"""The user's stored credentials: API keys, and a ChatGPT plan.

Ours are in one private file, replaced whole under a lock that all Treadle processes share. Of the
shared home's `auth.json` only the API key is read: its tokens were issued to another program.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from app_server.home import Home
from app_server.model.events import ModelError
from app_server.model.payloads import decode, string, table


class Plan(BaseModel):
    """A ChatGPT sign-in. Its tokens go only to `issuer` and `resource`."""

    model_config = ConfigDict(defer_build=True, frozen=True)

    issuer: str
    resource: str
    client_id: str
    token_endpoint: str
    revocation_endpoint: str | None
    email: str | None
    plan_type: str | None
    access_token: str = Field(repr=False)
    refresh_token: str | None = Field(repr=False)
    expires_at: float


class StoredKey(BaseModel):
    """It goes only to `base_url`, whatever its provider's name may come to mean."""

    model_config = ConfigDict(defer_build=True, frozen=True)

    base_url: str = Field(repr=False)
    api_key: str = Field(repr=False)


class Credentials(BaseModel):
    model_config = ConfigDict(defer_build=True)

    api_key: str | None = Field(default=None, repr=False)  # OpenAI's.
    keys: dict[str, StoredKey] = Field(default_factory=dict)  # The others', by provider.
    plan: Plan | None = None
    signed_out: bool = False  # We cannot delete the shared key, so this says to leave it unused.
    host_id: str | None = None  # Names this installation to the issuer. Outlives a sign-out.
    client_ids: dict[str, str] = Field(default_factory=dict)  # By issuer. So do these.


@dataclass(frozen=True, slots=True)
class ApiKey:
    value: str = field(repr=False)
    source: str


def openai_credential(home: Home, base_url: str) -> ApiKey | Plan | None:
    """A sign-in outranks OPENAI_API_KEY, so that a key left in a shell is not billed unawares."""
    if key := os.environ.get("CODEX_API_KEY", "").strip():
        return ApiKey(key, "CODEX_API_KEY")
    ours = read_credentials(home)
    if ours.plan and ours.plan.resource == base_url:
        return ours.plan
    if ours.api_key:
        return ApiKey(ours.api_key, "`treadle login`")
    if key := os.environ.get("OPENAI_API_KEY", "").strip():
        return ApiKey(key, "OPENAI_API_KEY")
    shared = home.shared / "auth.json"
    if not ours.signed_out and os.access(shared, os.R_OK):
        key = string(table(decode(shared.read_bytes())).get("OPENAI_API_KEY")).strip()
    return ApiKey(key, str(shared)) if key else None


def read_credentials(home: Home) -> Credentials:
    """A damaged file counts as none: signing in again is its whole repair."""
    try:
        return Credentials.model_validate_json((home.private / "auth.json").read_bytes())
    except (OSError, ValidationError):
        return Credentials()


@contextmanager
def editing_credentials(home: Home) -> Iterator[Credentials]:
    """Blocks until no other process is editing. Changes are saved even if the block raises."""
    try:
        folder = home.folder()
        with (folder / "auth.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            credentials = read_credentials(home)
            try:
                yield credentials
            finally:
                staging = folder / "auth.json.new"
                descriptor = os.open(staging, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
                with open(descriptor, "w", encoding="utf-8") as file:
                    file.write(credentials.model_dump_json(indent=2))
                    file.flush()
                    os.fsync(descriptor)
                staging.replace(folder / "auth.json")
    except OSError as error:
        raise ModelError(f"Could not save credentials in {home.private}: {error}") from error
