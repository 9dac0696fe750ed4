"""Signing in and out, for the protocol and the command line alike."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from urllib.parse import parse_qsl, urlsplit

import anyio
from anyio.abc import SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from app_server.config.schema import Config
from app_server.home import Home
from app_server.model import chatgpt
from app_server.model.credentials import Plan, StoredKey, editing_credentials
from app_server.model.events import ModelError
from app_server.model.faults import Fault
from app_server.model.providers import OPENAI_ID, Provider, find_provider

Result = TypeVar("Result")

_CALLBACK_PATH = "/auth/callback"
_PATIENCE = 600  # Seconds for the user to finish in the browser.
UNREVOKED = (
    "The ChatGPT sign-in is gone from this machine, but OpenAI did not confirm that it is revoked. "
    "You can disconnect Treadle in ChatGPT's settings."
)


async def store_api_key(home: Home, key: str) -> None:
    """OpenAI's."""
    await _in_thread(partial(_replace, home, checked_key(key), None))


async def store_key(home: Home, provider: Provider, key: str) -> None:
    if provider.local:
        raise ModelError("The embedded model needs no key.", "badRequest")
    if provider.id == OPENAI_ID and provider.uses_openai_account:
        await store_api_key(home, key)
    else:
        stored = StoredKey(base_url=provider.base_url, api_key=checked_key(key))
        await _in_thread(partial(_replace_key, home, provider.id, stored))


async def forget_key(home: Home, provider_id: str) -> bool:
    """False if none was stored."""
    return await _in_thread(partial(_replace_key, home, provider_id, None))


def checked_key(key: str) -> str:
    key = key.strip()
    if not key or not all("!" <= character <= "~" for character in key):
        raise ModelError("An API key is one word of printable ASCII.", "unauthorized")
    return key


async def sign_out(home: Home) -> bool:
    """False if a plan's token could not be revoked. It is forgotten either way."""
    return await _in_thread(partial(_replace, home, None, None))


async def sign_in(
    home: Home, config: Config, show: Callable[[str], None], new_account: bool = False
) -> Plan:
    """Calls `show` with the address to open in a browser, and waits for the browser's return."""
    resource = find_provider(config, OPENAI_ID).base_url
    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
        port = listener.extra(SocketAttribute.local_port)
        redirect = f"http://127.0.0.1:{port}{_CALLBACK_PATH}"
        attempt = chatgpt.SignIn(home, config.chatgpt_issuer, resource, redirect)
        show(await _in_thread(partial(attempt.begin, new_account)))
        outcome: Plan | ModelError = ModelError("The sign-in timed out.", "unauthorized")
        claimed = False

        async def answer(stream: SocketStream) -> None:
            nonlocal outcome, claimed
            async with stream:
                query = await _read_callback(stream)
                state = query.get("state", "").encode()
                if claimed or not secrets.compare_digest(state, attempt.state.encode()):
                    return await _reply(stream, "400 Bad Request", "This is not Treadle's sign-in.")
                claimed = True
                try:
                    outcome = plan = await _in_thread(partial(attempt.finish, query))
                    await _in_thread(partial(_replace, home, None, plan))
                    await _reply(stream, "200 OK", "Treadle is signed in. You can close this tab.")
                except ModelError as error:
                    outcome = error
                    await _reply(stream, "400 Bad Request", error.message)
            return waiting.cancel()

        with anyio.move_on_after(_PATIENCE) as waiting:
            await listener.serve(answer)
    if isinstance(outcome, ModelError):
        raise outcome
    return outcome


async def renew(home: Home, plan: Plan, refused: bool) -> Plan:
    """A fresh token. While the issuer is down or busy, one that still works is as good."""
    try:
        return await _in_thread(partial(chatgpt.refresh, home, plan))
    except Fault:
        if not refused and plan.expires_at > time.time():
            return plan
        raise


def _replace(home: Home, key: str | None, plan: Plan | None) -> bool:
    with editing_credentials(home) as credentials:
        earlier = credentials.plan
        credentials.api_key, credentials.plan = key, plan
        credentials.signed_out = not (key or plan)
    try:
        if earlier and not plan:
            chatgpt.revoke(earlier)
    except ModelError:
        return False
    return True


def _replace_key(home: Home, provider_id: str, key: StoredKey | None) -> bool:
    with editing_credentials(home) as credentials:
        was_stored = provider_id in credentials.keys
        if key:  # It keeps its place, since the earliest is the default provider.
            credentials.keys[provider_id] = key
        elif was_stored:
            del credentials.keys[provider_id]
    return was_stored


async def _in_thread(job: Callable[[], Result]) -> Result:
    """If we are cancelled the job still runs to its end, so a token that it gets is saved."""
    return await anyio.to_thread.run_sync(job, abandon_on_cancel=True)


async def _read_callback(stream: SocketStream) -> dict[str, str]:
    """The query of a request for the callback's path, and nothing for any other."""
    gone = (anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError)
    with suppress(ValueError, *gone):
        head = await BufferedByteReceiveStream(stream).receive_until(b"\r\n\r\n", 1 << 16)
        _, target, _ = head.decode("latin-1").split(" ", 2)
        url = urlsplit(target)
        if url.path == _CALLBACK_PATH:
            return dict(parse_qsl(url.query))
    return {}


async def _reply(stream: SocketStream, status: str, text: str) -> None:
    headers = "content-type: text/plain; charset=utf-8\r\nx-content-type-options: nosniff"
    with suppress(anyio.BrokenResourceError):
        await stream.send(f"HTTP/1.0 {status}\r\n{headers}\r\n\r\n{text}\n".encode())
