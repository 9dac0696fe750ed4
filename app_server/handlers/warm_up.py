"""After the handshake, load what a first turn needs, a piece at a time so that requests get in."""

import gc
from functools import cache
from typing import get_args

import anyio

from app_server.handlers.request import Request


async def warm_up(request: Request) -> None:
    """The user is still typing, so this costs nothing. It waits until the reply has gone."""
    await request.client.connection.outbox.drain(down_to=0)
    await anyio.lowlevel.checkpoint()
    import app_server.config.load

    await anyio.lowlevel.checkpoint()
    import app_server.model.models

    await anyio.lowlevel.checkpoint()
    import app_server.threads.threads  # noqa: F401

    await anyio.lowlevel.checkpoint()
    import httpcore  # noqa: F401

    _finish_loading()
    _check_config(request)


@cache
def _finish_loading() -> None:
    """Once, however many clients come."""
    _build_shared_types()
    gc.freeze()  # What is loaded by now stays for good, so no collection need look at it again.
    # Collections are rare, so many of them must be full ones, or unloaded threads would linger.
    gc.set_threshold(10_000, 1, 1)


def _build_shared_types() -> None:
    """Many messages hold items. Each would work out their schemas again if they were not built."""
    from protocol.items import ThreadItem
    from protocol.turns import Turn

    for kind in (*get_args(get_args(ThreadItem)[0]), Turn):
        kind.model_rebuild()


def _check_config(request: Request) -> None:
    """Tell a new client of broken config now, instead of when its first thread fails to start."""
    from app_server.config.load import ConfigError, load_layers

    try:
        load_layers(request.server, None)
    except ConfigError as error:
        from app_server.handlers.config import config_warning

        request.client.emit(config_warning(error))
