"""After the handshake, load what a first turn needs, a piece at a time so that requests get in."""

from importlib import import_module

import anyio

from app_server.handlers.call import Call

MODULES = (
    "protocol.threads",
    "app_server.config.load",
    "app_server.model.endpoint",
    "app_server.handlers.turns",
)


async def warm_up(call: Call) -> None:
    for name in MODULES:
        import_module(name)
        await anyio.lowlevel.checkpoint()
    from app_server.handlers.config import warn_of_broken_config

    warn_of_broken_config(call.server, call.client)
