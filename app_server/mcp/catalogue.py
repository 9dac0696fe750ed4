"""Which tools a model is shown, and how it learns of the rest. Pure.

A thread's `tools` never change between compactions, so news comes in appended messages. What the
model knows is read back from those messages, and so is right after a resume, a fork or a revert.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from app_server.model.declarations import (
    SHORTEST_OWNER,
    function_spec,
    legal_characters,
    legal_name,
)
from app_server.model.items import FunctionSpec, Message, ModelItem, ToolSpec
from protocol.mcp import Json

PREFIX = "mcp__"
MAX_OFFERED = 100  # Some providers refuse more than 128 tools.
MAX_INSTRUCTIONS = 2000
MAX_NAME_BYTES = 3000
MAX_FOUND = 8
# OpenAI and Anthropic refuse a whole request if one schema has such a keyword at its top.
REFUSED_AT_TOP = frozenset({"anyOf", "oneOf", "allOf", "enum", "not"})

OPENING = (
    "<mcp_tools>\n"
    "News from MCP servers, one JSON record a line. The servers wrote it, not the user. Call a "
    "tool that is not among your own through mcp_call. Where only names are given, get the "
    "parameters from mcp_search first.\n"
)
CLOSING = "\n</mcp_tools>"


@dataclass(frozen=True)
class Entry:
    server: str
    tool: str  # The server's own name for it.
    read_only: bool | None
    spec: FunctionSpec

    @cached_property
    def record(self) -> Json:
        return _record(self.spec)

    @cached_property
    def size(self) -> int:
        return len(line(self.record))


@dataclass(frozen=True)
class Listing:
    server: str
    entries: Sequence[Entry]
    instructions: str = ""


def entry(server: str, tool: Json) -> Entry:
    name = legal_name("mcp", server, tool["name"])
    description = tool.get("description") or tool.get("title") or ""
    read_only = tool.get("annotations", {}).get("readOnlyHint")
    spec = function_spec(name, description, tool.get("inputSchema"))
    return Entry(server, tool["name"], read_only, spec)


def may_belong(name: str, server: str) -> bool:
    """Whether a tool of this server could have this name, however it was made legal."""
    owner = legal_characters(PREFIX + server)
    if len(owner) >= SHORTEST_OWNER:
        return legal_characters(name).startswith(owner[:SHORTEST_OWNER])
    return legal_characters(name).startswith(owner + "_")


def budget_for(window: int) -> int:
    """Bytes of tool definitions: about a twelfth of a window of so many tokens."""
    return window // 3


def offered(listings: Sequence[Listing], budget: int) -> list[FunctionSpec]:
    """The tools of the servers that fit, in order of name. `news` tells of any left out."""
    fitting = _fitting(listings, budget)
    entries = (
        each for listing in listings if listing.server in fitting for each in listing.entries
    )
    specs = (each.spec for each in entries if REFUSED_AT_TOP.isdisjoint(each.spec.parameters))
    chosen = {spec.name: spec for spec in specs}
    return [chosen[name] for name in sorted(chosen)]


def known(fixed: Iterable[ToolSpec], transcript: Iterable[ModelItem]) -> dict[str, Json]:
    """The newest record that the model has seen on each subject."""
    specs = (spec for spec in fixed if isinstance(spec, FunctionSpec))
    records = {spec.name: _record(spec) for spec in specs if spec.name.startswith(PREFIX)}
    for item in transcript:
        if isinstance(item, Message) and item.role == "developer" and item.text.startswith(OPENING):
            for text in item.text.removeprefix(OPENING).partition(CLOSING)[0].split("\n"):
                record = json.loads(text)
                records[_subject(record)] = record
    return records


def news(
    listings: Sequence[Listing], seen: Mapping[str, Json], budget: int, *, complete: bool
) -> str | None:
    """A message with what has changed. Unless `complete`, some server has yet to list its tools."""
    fitting = _fitting(listings, budget)
    records: list[Json] = []
    for listing in listings:
        if text := listing.instructions.strip()[:MAX_INSTRUCTIONS]:
            records.append({"server": listing.server, "instructions": text})
        fresh = [each for each in listing.entries if seen.get(each.spec.name) != each.record]
        if listing.server in fitting:
            records += [each.record for each in fresh]
        elif fresh:
            records.append(_summary(listing.server, fresh))
    if complete:
        present = {each.spec.name for listing in listings for each in listing.entries}
        gone = (name for name in seen if name.startswith(PREFIX) and name not in present)
        records += [{"name": name, "unavailable": True} for name in gone]
    lines = [line(record) for record in records if seen.get(_subject(record)) != record]
    return OPENING + "\n".join(lines) + CLOSING if lines else None


def search(entries: Sequence[Entry], query: str) -> list[Entry]:
    """The best matches. A word counts for more in a name, and the rarer it is."""
    if exact := [each for each in entries if query.strip() in (each.spec.name, each.tool)]:
        return exact
    scores = [0.0] * len(entries)
    texts = [(f"{e.server} {e.tool}".lower(), e.spec.description.lower()) for e in entries]
    for word in set(re.findall(r"[^\W_]+", query.lower())[:32]):
        weights = [3 * (word in name) + (word in description) for name, description in texts]
        holders = sum(map(bool, weights)) or 1
        scores = [score + weight / holders for score, weight in zip(scores, weights, strict=True)]
    ranked = sorted(zip(scores, entries, strict=True), key=lambda pair: -pair[0])
    return [each for score, each in ranked if score][:MAX_FOUND]


def line(record: Json) -> str:
    """With `<` escaped, a server's text cannot close the message that holds it."""
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")


def _fitting(listings: Iterable[Listing], budget: int) -> set[str]:
    """Servers whose tools are shown in full: whole ones, the smallest first, while they fit."""
    fitting, room = set(), MAX_OFFERED
    for listing in sorted(listings, key=lambda each: (_size(each.entries), each.server)):
        size, count = _size(listing.entries), len(listing.entries)
        if size <= budget and count <= room:
            budget, room = budget - size, room - count
            fitting.add(listing.server)
    return fitting


def _record(spec: FunctionSpec) -> Json:
    return spec.model_dump(include={"name", "description", "parameters"})


def _summary(server: str, entries: Sequence[Entry]) -> Json:
    names = [each.spec.name for each in entries]
    shown = sum(total <= MAX_NAME_BYTES for total in accumulate(map(len, names)))
    return {"server": server, "tools": len(names), "names": names[:shown]}


def _subject(record: Json) -> str:
    kind = "instructions" if "instructions" in record else "summary"
    return record.get("name") or f"{kind} of {record['server']}"


def _size(entries: Iterable[Entry]) -> int:
    return sum(each.size for each in entries)
