"""What an entry in a provider's list says of a model. Pure.

No two providers name these things alike, and none uses another's name for something else.
"""

import re
from typing import Any, NamedTuple

from pydantic import ValidationError

from app_server.config.providers import Price
from app_server.model.dialects import EFFORTS, Changes, ServerKind
from app_server.model.payloads import Json, count, string, table, tables

_OWNERS: dict[str, ServerKind] = {"llamacpp": "llama.cpp", "vllm": "vllm"}
_NOT_FOR_CODING = re.compile(
    r"embed|rerank|audio|realtime|transcribe|tts|whisper|-image|-search|imagen|-video|^veo-|-guard"
)
_PRICE_NAMES = {
    "input": "prompt",
    "output": "completion",
    "cached": "input_cache_read",
    "cache_write": "input_cache_write",
}


class Listed(NamedTuple):
    name: str
    title: str
    description: str = ""
    hidden: bool = False
    kind: ServerKind | None = None
    facts: Changes | None = None

    def is_named(self, model: str) -> bool:
        """As Ollama has it: in any case, and with or without the default tag."""
        return self.name.lower() in (model.lower(), f"{model.lower()}:latest")


def read_entry(entry: Json, prefix: str = "") -> Listed:
    name = string(entry.get("id") or entry.get("slug")).removeprefix(prefix)
    abilities = table(entry.get("capabilities"))
    unusable = (
        entry.get("visibility", "list") != "list"
        or entry.get("lifecycle") == "retired"
        or False in (abilities.get("completion_chat"), abilities.get("function_calling"))
    )
    return Listed(
        name,
        title=string(entry.get("display_name") or entry.get("name")) or name,
        description=string(entry.get("description")),
        hidden=unusable or bool(_NOT_FOR_CODING.search(name)),
        kind=_OWNERS.get(string(entry.get("owned_by"))),
        facts=_limits(entry) | _images(entry) | _reasoning(entry) | _price(entry),
    )


def window_of(size: Any) -> dict[str, Any]:
    return {"window": count(size)} if count(size) else {}


def _limits(entry: Json) -> dict[str, Any]:
    facts = window_of(
        table(entry.get("meta")).get("n_ctx")  # llama.cpp
        or entry.get("max_model_len")  # vLLM
        or entry.get("context_length")  # OpenRouter, Moonshot
        or entry.get("context_window")  # Groq
        or entry.get("max_context_length")  # Mistral
        or entry.get("max_input_tokens")  # Anthropic
    )
    anthropic = entry.get("max_tokens") if entry.get("type") == "model" else None
    if longest := count(anthropic or entry.get("max_completion_tokens")):
        facts["max_output"] = longest
    return facts


def _images(entry: Json) -> dict[str, Any]:
    modalities = (table(entry.get("architecture")) or entry).get("input_modalities")
    if isinstance(modalities, list):
        return {"images": "image" in modalities}
    abilities = table(entry.get("capabilities"))
    sees = table(abilities.get("image_input")).get("supported", abilities.get("vision"))
    return {"images": sees} if isinstance(sees, bool) else {}


def _reasoning(entry: Json) -> dict[str, Any]:
    abilities, routed = table(entry.get("capabilities")), table(entry.get("reasoning"))
    thinking = table(abilities.get("thinking"))
    if False in (abilities.get("reasoning"), thinking.get("supported")):
        return {"reasoning": False}
    if thinking and "adaptive" not in _supported(thinking.get("types")):
        return {"thinking": "budget", "efforts": ("none", "low", "medium", "high")}
    facts: dict[str, Any] = {"thinking": "adaptive"} if thinking else {}
    offered = (
        [level.get("effort") for level in tables(entry.get("supported_reasoning_levels"))]  # A plan
        or _supported(abilities.get("effort"))  # Anthropic
        or routed.get("supported_efforts")  # OpenRouter
        or entry.get("reasoning_efforts")  # Mistral
    )
    if isinstance(offered, list):
        facts["efforts"] = tuple(effort for effort in EFFORTS if effort in offered)
    if (usual := routed.get("default_effort") or entry.get("default_reasoning_level")) in EFFORTS:
        facts["default_effort"] = usual
    return facts


def _supported(options: Any) -> list[str]:
    return [name for name, option in table(options).items() if table(option).get("supported")]


def _price(entry: Json) -> dict[str, Any]:
    """OpenRouter's are strings, for one token. Those who send numbers mean other units."""
    listed = {k: v for k, v in table(entry.get("pricing")).items() if isinstance(v, str)}
    rates: Json = {ours: listed.get(name) for ours, name in _PRICE_NAMES.items()}
    try:
        each = Price(**rates)
    except ValidationError:
        return {}
    return {"price": Price(**{name: rate * 1e6 for name, rate in each if rate is not None})}
