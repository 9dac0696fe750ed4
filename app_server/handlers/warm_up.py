"""After the handshake, load what a first turn needs, a piece at a time so that requests get in."""

import gc
from importlib import import_module

import anyio

from app_server.handlers.call import Call

MODULES = (
    "protocol.threads",
    "app_server.config.load",
    "app_server.model.endpoint",
    "app_server.handlers.turns",
    "httpcore",
)


async def warm_up(call: Call) -> None:
    for name in MODULES:
        import_module(name)
        await anyio.lowlevel.checkpoint()
    if not gc.get_freeze_count():
        gc.freeze()  # What is loaded by now stays for good, so no collection need look at it again.
        gc.set_threshold(10_000)
    _check_config(call)


def _check_config(call: Call) -> None:
    """Tell a new client of broken config now, instead of when its first thread fails to start."""
    from app_server.config.load import ConfigError, load_layers

    try:
        load_layers(call.server, None)
    except ConfigError as error:
        from app_server.handlers.config import config_warning

        call.client.emit(config_warning(error))
