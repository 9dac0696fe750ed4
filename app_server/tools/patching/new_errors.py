"""Tell the model which errors its patch introduced, so that it fixes them in the same turn."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from app_server.config.editor import LanguageServerConfig
from app_server.sandbox.access import Access
from app_server.secrets.masks import Masks
from app_server.tools.base import ToolContext
from app_server.tools.language_servers import servers_for
from app_server.workspace.diagnostics.introduced import Problem, Revision
from app_server.workspace.diagnostics.sources import MAX_TEXT_BYTES, View
from app_server.workspace.files import Change, Content
from app_server.workspace.paths import ClientPaths
from app_server.workspace.presentation import text_of

if TYPE_CHECKING:
    from app_server.workspace.diagnostics.servers import LanguageServer

_MAX_SHOWN = 20
_MAX_MESSAGE = 400

_Found = tuple[Path, Problem, str]  # With the name of the server that found it.


async def describe_new_errors(
    context: ToolContext, done: Sequence[Change], client_paths: ClientPaths, access: Access
) -> str:
    thread, config, found = context.turn.thread, context.config, list[_Found]()
    view = View(access, thread.buffers.unsaved)

    async def ask(name: str, server: "LanguageServer") -> None:
        revisions = _revisions(done, server.config)
        findings = await server.new_errors(revisions, view, config.diagnostics.timeout_ms / 1000)
        found.extend((path, problem, name) for path in findings for problem in findings[path])
        if (failure := server.take_failure()) and name in config.language_servers:
            thread.warn(f"The language server {name} failed: {failure}")

    if servers := await servers_for(context, {change.path.suffix for change in done}):
        async with anyio.create_task_group() as tasks:
            for name, server in servers.items():
                tasks.start_soon(ask, name, server)
    own = {change.path for change in done}
    found.sort(key=lambda each: (each[0] not in own, each))
    return _describe(found, client_paths, thread.secrets.masks) if found else ""


def _revisions(done: Sequence[Change], server: LanguageServerConfig) -> list[Revision]:
    planned = {change.path: change for change in done}
    revisions = []
    for change in done:
        # A moved file brings its old errors with it.
        origin = planned.get(change.moved_from or change.path, change)
        sides = (origin.before, change.after)
        if change.path.suffix in server.extensions and all(map(_is_source, sides)):
            before, after = (text_of(side) if side else None for side in sides)
            revisions.append(Revision(change.path, before, after))
    return revisions


def _is_source(content: Content | None) -> bool:
    return content is None or (len(content.data) <= MAX_TEXT_BYTES and text_of(content) is not None)


def _describe(found: Sequence[_Found], client_paths: ClientPaths, masks: Masks) -> str:
    lines = ["The patch introduced these errors. Fix them, unless your next steps will."]
    for path, (line, column, code, message), server in found[:_MAX_SHOWN]:
        words = " ".join(masks.apply(message).split())[:_MAX_MESSAGE]
        source = f"{server} {code}".strip()
        lines.append(f"{client_paths.relative(path)}:{line + 1}:{column + 1}: {words} [{source}]")
    if len(found) > _MAX_SHOWN:
        lines.append(f"There are {len(found) - _MAX_SHOWN} more.")
    return "\n".join([*lines, ""])
