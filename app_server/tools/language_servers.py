"""Which language servers a thread may use, and how they are run for it."""

import os
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from app_server.config.editor import LanguageServerConfig
from app_server.config.trust import project_root, project_trust
from app_server.gate.policy import as_configured
from app_server.sandbox.access import Access, outline_for, with_guards
from app_server.sandbox.environment import command_environment, path_so_far
from app_server.tools.base import ToolContext
from app_server.workspace.diagnostics.catalog import WELL_KNOWN_EXTENSIONS, only_lints, well_known
from app_server.workspace.survey import BULK
from protocol.policy import ReadOnly

if TYPE_CHECKING:
    from app_server.workspace.diagnostics.servers import LanguageServer

MOST_GLANCED = 3000


async def servers_for(
    context: ToolContext, extensions: Collection[str]
) -> dict[str, "LanguageServer"]:
    """By name. A server starts only when it is first asked something."""
    config, scope = context.config, context.turn.thread.server
    if not (_configured(context, extensions) or _discovers(context, extensions)):
        return {}
    # Most patches have no language server, and need not load what it takes to run one.
    from app_server.workspace.diagnostics.servers import Setting

    env = await command_environment(scope.login_environment, config)
    root = project_root(config, context.settings.cwd)
    access = _access(context, root)
    if (await scope.sandbox.choose()).name == "none":
        # With no sandbox to be had, it may still run wherever commands run without one.
        access = context.gate.policy().access()
    return {
        name: scope.language_servers.get(server, Setting(root, env, access))
        for name, server in _available(context, extensions, env.get("PATH", "")).items()
    }


def _access(context: ToolContext, root: Path) -> Access:
    """A server's answers quote what it has read, so it may read no more than the thread."""
    policy, settings = context.gate.policy(), context.settings
    limits = settings.path_limits if policy.confined else None
    outline = outline_for(ReadOnly(), root, None, (), limits, settings.roots)
    return with_guards(as_configured(outline, context.config, None), policy.home)


def navigable_extensions(context: ToolContext) -> Iterator[str]:
    """Those of the project's files that a server can navigate, as far as a glance shows."""
    config, cwd = context.config, context.settings.cwd
    known = WELL_KNOWN_EXTENSIONS.union(*(x.extensions for x in config.language_servers.values()))
    path = path_so_far(context.turn.thread.server.login_environment, config)
    servers = _available(context, known, path).values()
    if wanted := {x for server in servers if not only_lints(server) for x in server.extensions}:
        for top in dict.fromkeys([cwd, project_root(config, cwd)]):
            extensions = (os.path.splitext(x)[1] for x in islice(_names(top), MOST_GLANCED))
            yield from filter(wanted.__contains__, extensions)


def _available(
    context: ToolContext, extensions: Collection[str], path: str
) -> dict[str, LanguageServerConfig]:
    servers = _configured(context, extensions)
    if _discovers(context, extensions):
        servers |= well_known(extensions, context.config.language_servers, path)
    return servers


def _configured(
    context: ToolContext, extensions: Collection[str]
) -> dict[str, LanguageServerConfig]:
    return {
        name: server
        for name, server in context.config.language_servers.items()
        if server.enabled and any(each in extensions for each in server.extensions)
    }


def _discovers(context: ToolContext, extensions: Collection[str]) -> bool:
    return (
        context.config.diagnostics.discover
        and not WELL_KNOWN_EXTENSIONS.isdisjoint(extensions)
        and project_trust(context.config, context.settings.cwd) == "trusted"
    )


def _names(top: Path) -> Iterator[str]:
    """Of all that is in a folder, the shallowest first."""
    folders = deque([str(top)])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                yield entry.name
                is_plain = not entry.name.startswith(".") and entry.name not in BULK
                if is_plain and entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
