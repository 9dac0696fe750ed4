"""Reads what is written into a list of hooks, with a warning for each one that is left out."""

import json
import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache

from pydantic import ValidationError

from app_server.config.hooks import HookFile, HookSources, HookTable
from app_server.config.keys import join_key, look_up
from app_server.hooks.definitions import (
    CommandHandler,
    Handler,
    Hook,
    McpToolHandler,
    digest_of,
    pattern_of,
    seconds_for,
)
from app_server.hooks.events import EVENTS, Event, EventName
from app_server.text import decode
from protocol.base import explain
from protocol.hooks import HookTrustStatus

MCP_TOOL_IS_NOT_RUN = "Treadle runs only hooks of the type `command`, and this is an `mcp_tool`"
MOST_NAMED = 10
_HANDLERS: dict[str, type[Handler]] = {"command": CommandHandler, "mcp_tool": McpToolHandler}


class Catalog:
    def __init__(self, sources: HookSources) -> None:
        self.hooks: list[Hook] = []
        self.warnings: list[str] = []
        self.managed_faults: list[str] = []  # The warnings about an administrator's hooks.
        self._state = sources.state
        for place in sources.places:
            earlier = len(self.warnings)
            try:
                self._add_table(_table_in(place) if isinstance(place, HookFile) else place)
            except (ValueError, RecursionError) as error:
                self.warnings.append(f"The hooks in {place.path} do not run: {error}")
            if place.source == "system":
                self.managed_faults += self.warnings[earlier:]
        paths = {hook.path for hook in self.hooks}
        for path in sorted(paths):
            if (twin := path.removesuffix("hooks.json") + "config.toml") in paths:
                self.warnings.append(f"Both {path} and {twin} have hooks. They all count.")

    def running_on(self, event: EventName) -> list[Hook]:
        return [hook for hook in self.hooks if hook.event.name == event and hook.runs]

    @property
    def how_to_trust(self) -> str | None:
        """For a user whose client has no menu of hooks."""
        waiting = [hook for hook in self.hooks if hook.enabled and not hook.runs]
        if not waiting:
            return None
        lines = [
            f'{join_key(["hooks", "state", hook.key, "trusted_hash"])} = "{hook.digest}"'
            for hook in waiting[:MOST_NAMED]
        ]
        more = [f"There are {len(waiting) - MOST_NAMED} more."] * (len(waiting) > MOST_NAMED)
        opening = (
            "Hooks that are new or changed do not run. Run `treadle hooks trust`, or read each "
            "and put its line at the top of your own config:"
        )
        return "\n".join([opening, *lines, *more])

    def _add_table(self, table: HookTable) -> None:
        if not isinstance(table.values, dict):
            raise ValueError("`hooks` must map each event to a list")
        for name, groups in table.values.items():
            if name not in (*EVENTS, "state") and groups:
                self.warnings.append(f"{table.path}: there is no hook event `{name}`.")
        for event in EVENTS.values():
            for key, matcher, written in self._entries(table, event):
                try:
                    self._add_hook(table, key, event, matcher, _handler(event, written))
                except ValueError as error:
                    self.warnings.append(f"The hook {key} does not run: {error}.")

    def _entries(self, table: HookTable, event: Event) -> Iterator[tuple[str, str | None, object]]:
        """The key, the matcher and the handler as written, for each of an event's hooks."""
        groups = look_up(table.values, [event.name]) or []
        for index, group in enumerate(groups if isinstance(groups, list) else [None]):
            key = f"{table.path}:{event.snake_name}:{index}"
            try:
                matcher, handlers = _group(event, group)
            except ValueError as error:
                self.warnings.append(f"The hooks of {key} do not run: {error}.")
                continue
            for position, written in enumerate(handlers):
                yield f"{key}:{position}", matcher, written

    def _add_hook(
        self, table: HookTable, key: str, event: Event, matcher: str | None, handler: Handler
    ) -> None:
        digest = digest_of(event, matcher, handler)
        trust = self._trust(table, key, digest)
        enabled = trust == "managed" or look_up(self._state, [key, "enabled"]) is not False
        place = table.source, str(table.path), len(self.hooks)
        self.hooks.append(Hook(key, event, matcher, handler, *place, digest, trust, enabled))
        if isinstance(handler, McpToolHandler):
            self.warnings.append(f"The hook {key} fails whenever it is due: {MCP_TOOL_IS_NOT_RUN}.")
        seconds = seconds_for(event, handler)
        if (handler.timeout or 0) > seconds and trust != "managed":
            self.warnings.append(f"The hook {key} gets only {seconds} s, the most for its event.")

    def _trust(self, table: HookTable, key: str, digest: str) -> HookTrustStatus:
        if table.source == "system":
            return "managed"
        trusted = [look_up(self._state, [key, "trusted_hash"])]
        if (
            table.source == "sessionFlags"
        ):  # A hook in `-c` and one of the thread's can share a key.
            trusted.append(look_up(table.values, ["state", key, "trusted_hash"]))
        return "trusted" if digest in trusted else "modified" if any(trusted) else "untrusted"


@lru_cache(maxsize=64)
def catalog_of(sources: HookSources) -> Catalog:
    return Catalog(sources)


def _table_in(file: HookFile) -> HookTable:
    if file.fault:
        raise ValueError(file.fault)
    text = decode(file.data) if file.data else ""
    if file.path.suffix == ".toml":
        return HookTable(file.source, file.path, tomllib.loads(text).get("hooks", {}))
    document = json.loads(text.strip() or "{}")
    if not isinstance(document, dict) or not EVENTS.keys().isdisjoint(document):
        raise ValueError("it must be an object, with the events inside its member `hooks`")
    return HookTable(file.source, file.path, document.get("hooks", {}))


def _group(event: Event, group: object) -> tuple[str | None, list[object]]:
    matcher, handlers = look_up(group, ["matcher"]), look_up(group, ["hooks"])
    if not isinstance(handlers, list) or not isinstance(matcher, str | None):
        raise ValueError("an event takes a list of groups, each with `hooks` and maybe a `matcher`")
    if not event.has_matcher:
        return None, handlers
    try:
        pattern_of(matcher)
    except (re.error, OverflowError) as error:
        raise ValueError(f"the matcher is not a regular expression ({error})") from None
    return matcher, handlers


def _handler(event: Event, written: object) -> Handler:
    kind = look_up(written, ["type"])
    if not isinstance(kind, str) or kind not in _HANDLERS:
        raise ValueError(f"Treadle runs only hooks of the type `command`, not {kind!r}")
    try:
        handler = _HANDLERS[kind].model_validate(written)
    except ValidationError as error:
        raise ValueError(explain(error)) from None
    waited_for = not (isinstance(handler, CommandHandler) and handler.in_background)
    # Codex takes this on an Interrupt hook, although there is nothing to block.
    can_block = waited_for and (not event.observes or event.name == "Interrupt")
    if handler.on_failure == "block" and not can_block:
        raise ValueError("`onFailure` is `block`, but nothing waits for this hook's verdict")
    return handler
