"""The hosted providers that need only a key. A new one is a new row.

A row's changes are to members of `model.dialects.Dialect`, which says what each means.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

WireApi = Literal["responses", "chat", "anthropic"]
Changes = Mapping[str, Any]
# Name patterns, each with its changes. Every pattern that matches applies, in order.
ChangesByModel = tuple[tuple[str, Changes], ...]


class HostedProvider(NamedTuple):
    name: str
    base_url: str
    wire_api: WireApi
    key_variable: str
    preferred_models: tuple[str, ...]  # The first of these that it lists is its default.
    priced_as: str  # Its id in the `genai-prices` package.
    dialect: Changes = {}
    models: ChangesByModel = ()
    sdk_path: str = ""  # What its SDK adds to the address in the variable `ID_BASE_URL`.
    listed_prefix: str = ""  # What its list puts before each model's name.


_THREE_EFFORTS = ("low", "medium", "high")
_WIDE_EFFORTS = ("low", "high", "max")
# OpenAI's tiers mean nothing to the others, and some refuse them.
_NO_TIERS = frozenset({"service_tier"})
_NO_TIERS_OR_STREAM_OPTIONS = _NO_TIERS | {"stream_options"}

# Where there are keys for several, the earliest is the default.
HOSTED: Mapping[str, HostedProvider] = {
    "anthropic": HostedProvider(
        "Anthropic",
        "https://api.anthropic.com/v1",
        "anthropic",
        "ANTHROPIC_API_KEY",
        ("claude-sonnet-5-6", "claude-opus-5-6", "claude-sonnet-5-5"),
        priced_as="anthropic",
        dialect={"extra_tool_members": {"eager_input_streaming": True}, "omit": _NO_TIERS},
        sdk_path="/v1",
    ),
    "gemini": HostedProvider(
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "chat",
        "GEMINI_API_KEY",
        ("gemini-3.8-flash", "gemini-flash-latest", "gemini-3.1-pro-preview"),
        priced_as="google",
        dialect={"signed_calls": True, "omit": _NO_TIERS},
        models=(
            ("gemini-*", {"efforts": _THREE_EFFORTS, "default_effort": "high"}),
            ("gemini-*-latest", {"window": 1_048_576}),
        ),
        listed_prefix="models/",
    ),
    "openrouter": HostedProvider(
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "chat",
        "OPENROUTER_API_KEY",
        ("anthropic/claude-sonnet-5.6", "openai/gpt-6.2-sol"),
        priced_as="openrouter",
        dialect={
            "extra_members": {"cache_control": {"type": "ephemeral"}},
            "cache_key_member": "session_id",
            "effort_member": "reasoning.effort",
            "reports_cost": True,
        },
    ),
    "deepseek": HostedProvider(
        "DeepSeek",
        "https://api.deepseek.com",
        "chat",
        "DEEPSEEK_API_KEY",
        ("deepseek-flash", "deepseek-v4-pro"),
        priced_as="deepseek",
        dialect={"reasoned_calls": True, "schema_member": "instructions", "omit": _NO_TIERS},
        models=(
            ("deepseek-flash*", {"efforts": _WIDE_EFFORTS, "max_output": 384_000}),
            ("deepseek-v4*", {"efforts": _WIDE_EFFORTS, "max_output": 384_000}),
            ("deepseek-v4-pro*", {"efforts": ("high", "max"), "images": False}),
        ),
    ),
    "mistral": HostedProvider(
        "Mistral",
        "https://api.mistral.ai/v1",
        "chat",
        "MISTRAL_API_KEY",
        ("mistral-large-latest", "mistral-medium-latest"),
        priced_as="mistral",
        dialect={
            "nine_character_ids": True,
            "user_after_tool": False,
            "prefill": False,
            "unknown_members": False,
            "cache_key_member": "prompt_cache_key",
            "omit": _NO_TIERS_OR_STREAM_OPTIONS,
        },
    ),
    "xai": HostedProvider(
        "xAI",
        "https://api.x.ai/v1",
        "responses",
        "XAI_API_KEY",
        ("grok-4.7", "grok-4.6"),
        priced_as="x-ai",
        dialect={"verbatim_items": True, "remote_compaction": False, "omit": _NO_TIERS},
        models=(("grok-4.[3-9]*", {"efforts": (*_THREE_EFFORTS, "xhigh")}),),
    ),
    "groq": HostedProvider(
        "Groq",
        "https://api.groq.com/openai/v1",
        "chat",
        "GROQ_API_KEY",
        ("openai/gpt-oss-120b", "qwen/qwen3.8-27b"),
        priced_as="groq",
        dialect={
            "unknown_members": False,
            "schema_member": "instructions",
            "omit": _NO_TIERS_OR_STREAM_OPTIONS,
        },
        models=(("qwen/qwen3.8*", {"efforts": ("none", *_THREE_EFFORTS)}),),
        sdk_path="/openai/v1",
    ),
    "moonshot": HostedProvider(
        "Moonshot",
        "https://api.moonshot.ai/v1",
        "chat",
        "MOONSHOT_API_KEY",
        ("kimi-k3.1-pro", "kimi-k3", "kimi-k2.7-code"),
        priced_as="moonshotai",
        dialect={"reasoned_calls": True, "schema_member": "instructions", "omit": _NO_TIERS},
        models=(
            ("kimi-k2*", {"reasoning": False, "max_output": 131_072}),
            ("kimi-k[3-9]*", {"efforts": _WIDE_EFFORTS, "max_output": 131_072}),
        ),
    ),
    "zai": HostedProvider(
        "Z.ai",
        "https://api.z.ai/api/paas/v4",
        "chat",
        "ZAI_API_KEY",
        ("glm-5.4", "glm-5.3"),
        priced_as="zai",
        dialect={
            "extra_members": {"thinking": {"type": "enabled", "clear_thinking": False}},
            "schema_member": "instructions",
            "omit": _NO_TIERS_OR_STREAM_OPTIONS,
        },
        models=(
            ("glm-5.[3-9]*", {"efforts": _WIDE_EFFORTS, "max_output": 131_072}),
            ("glm-5.3", {"images": False}),
        ),
    ),
}
