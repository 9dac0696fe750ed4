"""Tell the model which errors its patch introduced, so that it fixes them in the same turn."""

from collections.abc import Sequence
from pathlib import Path

import anyio

from app_server.config.editor import LanguageServerConfig
from app_server.config.trust import project_root, project_trust
from app_server.sandbox.access import access_for
from app_server.sandbox.environment import command_environment
from app_server.secrets.masks import Masks
from app_server.tools.base import ToolContext
from app_server.workspace.diagnostics.catalog import has_well_known, well_known
from app_server.workspace.diagnostics.introduced import Problem, Revision
from app_server.workspace.files import Change, Content
from app_server.workspace.paths import ClientPaths
from app_server.workspace.presentation import text_of
from protocol.policy import ReadOnly

_MAX_SHOWN = 20
_MAX_MESSAGE = 400
_MAX_TEXT = 2 << 20

_Found = tuple[Path, Problem, str]  # With the name of the server that found it.


async def describe_new_errors(
    context: ToolContext, done: Sequence[Change], client_paths: ClientPaths
) -> str:
    config, found = context.config, list[_Found]()
    extensions = {change.path.suffix for change in done if change.after}
    servers = {
        name: server
        for name, server in config.language_servers.items()
        if server.enabled and extensions.intersection(server.extensions)
    }
    discover = (
        config.diagnostics.discover
        and has_well_known(extensions)
        and project_trust(config, context.settings.cwd) == "trusted"
    )
    if servers or discover:
        env = await command_environment(context.turn.thread.server.login_environment, config)
        if discover:
            servers |= well_known(extensions, config.language_servers, env.get("PATH", ""))
        async with anyio.create_task_group() as tasks:
            for name, server in servers.items():
                tasks.start_soon(_ask, context, name, server, env, _revisions(done, server), found)
    masks = context.turn.thread.secrets.masks
    return _describe(sorted(found), client_paths, masks) if found else ""


async def _ask(
    context: ToolContext,
    name: str,
    config: LanguageServerConfig,
    env: dict[str, str],
    revisions: list[Revision],
    found: list[_Found],
) -> None:
    # Most patches have no language server, and need not load what it takes to run one.
    from app_server.workspace.diagnostics.servers import Setting

    scope, root = context.turn.thread.server, project_root(context.config, context.settings.cwd)
    access = access_for(ReadOnly(), root, scope.home)
    if (await scope.sandbox.choose()).name == "none":
        # With no sandbox to be had, it may still run wherever commands run without one.
        access = context.gate.policy().access()
    server = scope.language_servers.get(config, Setting(root, env, access))
    findings = await server.new_errors(revisions, context.config.diagnostics.timeout_ms / 1000)
    found += [(path, problem, name) for path in findings for problem in findings[path]]
    if (failure := server.take_failure()) and name in context.config.language_servers:
        context.turn.thread.warn(f"The language server {name} failed: {failure}")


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
    return content is None or (len(content.data) <= _MAX_TEXT and text_of(content) is not None)


def _describe(found: Sequence[_Found], client_paths: ClientPaths, masks: Masks) -> str:
    lines = ["The patch introduced these errors. Fix them, unless your next steps will."]
    for path, (line, column, code, message), server in found[:_MAX_SHOWN]:
        words = " ".join(masks.apply(message).split())[:_MAX_MESSAGE]
        source = f"{server} {code}".strip()
        lines.append(f"{client_paths.relative(path)}:{line + 1}:{column + 1}: {words} [{source}]")
    if len(found) > _MAX_SHOWN:
        lines.append(f"There are {len(found) - _MAX_SHOWN} more.")
    return "\n".join([*lines, ""])
