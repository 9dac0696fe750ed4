"""The wire for each value of a provider's `wire_api`. Each is imported on first use."""

from functools import cache
from typing import Any

from app_server.config.hosted import WireApi
from app_server.model.wires.base import ModelWire


@cache
def wire_for(name: WireApi) -> ModelWire[Any]:
    match name:
        case "responses":
            from app_server.model.wires.responses import ResponsesWire

            return ResponsesWire()
        case "chat":
            from app_server.model.wires.chat import ChatWire

            return ChatWire()
        case "anthropic":
            from app_server.model.wires.anthropic import AnthropicWire

            return AnthropicWire()
