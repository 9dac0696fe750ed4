"""Asks a server which models it has, and what it can tell of one: above all, its real window."""

from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlencode

from app_server.model.connection import Connection
from app_server.model.dialects import SERVERS, Changes, ServerKind
from app_server.model.faults import Fault
from app_server.model.listing import Listed, read_entry, window_of
from app_server.model.payloads import Json, count, string, table, tables

_TIMEOUT = 5.0
_LOADING_TIMEOUT = 300.0
_MOST_PAGES = 20


class Findings(NamedTuple):
    kind: ServerKind | None
    changes: Changes


async def list_models(connection: Connection) -> list[Listed]:
    entries, path = [], "models"
    for _ in range(_MOST_PAGES):
        answer = await connection.fetch(path, timeout=_TIMEOUT)
        page = table(answer)
        # A ChatGPT plan's list is under `models`, and a few servers send a bare one.
        entries += tables(page.get("data") or page.get("models") or answer)
        if not (page.get("has_more") and page.get("last_id")):
            break
        path = f"models?{urlencode({'after_id': page['last_id']})}"
    hosted = connection.provider.hosted
    listing = (read_entry(entry, hosted.listed_prefix if hosted else "") for entry in entries)
    return [listed for listed in listing if listed.name]


async def examine(connection: Connection, model: str, listing: list[Listed]) -> Findings:
    entry = next((listed for listed in listing if listed.is_named(model)), None)
    if entry is None and len(listing) == 1 and listing[0].kind == "llama.cpp":
        entry = listing[0]  # It serves its one model under any name.
    kind = connection.provider.kind or (entry.kind if entry else None)
    facts = dict(entry.facts or {}) if entry else {}
    # A list that says nothing of windows may be Ollama's or LM Studio's, under another name.
    known = kind or connection.provider.hosted
    unsure = not known and entry is not None and "window" not in facts
    if kind == "ollama" or (unsure and "version" in await _ask(connection, "../api/version")):
        kind, facts = "ollama", await _ask_ollama(connection, model)
    elif (kind == "lmstudio" or unsure) and (told := await _ask_lmstudio(connection, model)):
        kind, facts = "lmstudio", told
    return Findings(kind, {**(SERVERS[kind] if kind else {}), **facts})


async def _ask_ollama(connection: Connection, model: str) -> dict[str, Any]:
    """The window in use depends on the machine's memory, and is known only once it is loaded."""
    about = await _ask(connection, "../api/show", {"model": model})
    facts: dict[str, Any] = {}
    if isinstance(abilities := about.get("capabilities"), list):
        facts = {"images": "vision" in abilities, "reasoning": "thinking" in abilities}
    if about.get("remote_host"):  # A cloud model, which runs with the whole of its window.
        sizes = table(about.get("model_info")).items()
        window = max((count(v) for k, v in sizes if k.endswith(".context_length")), default=0)
    else:
        # With no prompt this only loads the model, as the next request would.
        await _ask(connection, "../api/generate", {"model": model}, _LOADING_TIMEOUT)
        loaded = tables((await _ask(connection, "../api/ps")).get("models"))
        ours = [it for it in loaded if Listed(string(it.get("name")), "").is_named(model)]
        window = count(ours[0].get("context_length")) if ours else 0
    return facts | window_of(window)


async def _ask_lmstudio(connection: Connection, model: str) -> dict[str, Any]:
    """Empty if this is not LM Studio. It too chooses the window as it loads the model."""

    async def describe() -> Json:
        models = tables((await _ask(connection, "../api/v0/models")).get("data"))
        return next((it for it in models if it.get("id") == model and "state" in it), {})

    about = await describe()
    if about.get("state") == "not-loaded":
        nudge = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        await _ask(connection, "chat/completions", nudge, _LOADING_TIMEOUT)
        about = await describe()
    facts: dict[str, Any] = {"images": about.get("type") == "vlm"} if about else {}
    return facts | window_of(about.get("loaded_context_length"))


async def _ask(
    connection: Connection, path: str, body: Json | None = None, timeout: float = _TIMEOUT
) -> Json:
    with suppress(Fault):
        return table(await connection.fetch(path, body, timeout))
    return {}
