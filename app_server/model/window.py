"""Guards against servers that cut a long prompt without saying so.

They drop the oldest messages and report only what is left, so the loss cannot be seen afterwards.
A prompt is therefore measured before it is sent, by an estimate that errs on the high side.
"""

import re
from typing import Any

from app_server.model.dialects import Dialect
from app_server.model.events import ModelError
from app_server.model.payloads import decode

# About what a byte-pair tokenizer makes one token of. Several give each digit its own.
_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,8}| ?[A-Z]{1,3}| ?[!-/:-@\[-`{-~]{1,2}|\s{1,8}|.", re.S)
_TOKENS_PER_IMAGE = 1000
_USEFUL_WINDOW = 16_384
_HOW_TO_WIDEN = (
    "Give the model a longer context: in Ollama's settings or with OLLAMA_CONTEXT_LENGTH=65536, "
    "or when you load it in LM Studio."
)


def check_fit(body: bytes, provider: str, dialect: Dialect) -> None:
    if not dialect.truncates or len(body) < dialect.window:
        return
    if (needed := estimate_tokens(decode(body))) > dialect.window:
        raise ModelError(
            f"This request of about {needed} tokens does not fit the window of {dialect.window} "
            f"that {provider} gives the model.\n{_HOW_TO_WIDEN}",
            "contextWindowExceeded",
            "compact",
        )


def small_window_warning(provider: str, model: str, dialect: Dialect) -> str | None:
    if not dialect.truncates or dialect.window >= _USEFUL_WINDOW:
        return None
    return (
        f"{provider} gives {model} a window of only {dialect.window} tokens, so the thread "
        f"will be compacted often. {_HOW_TO_WIDEN}"
    )


def estimate_tokens(value: Any) -> int:
    """Of all the text in a JSON value, with a token for each member's name."""
    if isinstance(value, dict):
        return len(value) + estimate_tokens(list(value.values()))
    if isinstance(value, list):
        return sum(map(estimate_tokens, value))
    if not isinstance(value, str):
        return 1
    return _TOKENS_PER_IMAGE if value.startswith("data:image/") else len(_TOKEN.findall(value))
