"""Importing the `mcp` package without stalling other threads' turns."""

from importlib import import_module

from anyio import to_thread

MODULES = ("session", "stdio", "http", "oauth")


async def load_library() -> None:
    await to_thread.run_sync(_import_all, abandon_on_cancel=True)


def _import_all() -> None:
    for name in MODULES:
        import_module(f"{__package__}.{name}")
