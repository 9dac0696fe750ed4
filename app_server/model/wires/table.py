"""The wire for each value of a provider's `wire_api`."""

from collections.abc import Mapping
from typing import Any

from app_server.config.providers import WireApi
from app_server.model.wires.base import ModelWire
from app_server.model.wires.chat import ChatWire
from app_server.model.wires.responses import ResponsesWire

WIRES: Mapping[WireApi, ModelWire[Any]] = {"responses": ResponsesWire(), "chat": ChatWire()}
