"""`code_intel`: what a language server knows of a symbol, and renaming one.

A thread's first request needs only its description, so the code that runs it is loaded later.
"""

from importlib import import_module

from anyio import to_thread

from app_server.tools.base import Tool, ToolContext, ToolResult
from app_server.tools.file_calls.arguments import CodeArguments
from app_server.tools.language_servers import navigable_extensions


async def _run(context: ToolContext, call_id: str, arguments: CodeArguments) -> ToolResult:
    # This loads pygls, which would hold up every other thread.
    await to_thread.run_sync(import_module, "app_server.workspace.diagnostics.connection")
    from app_server.tools.file_calls import navigating, renaming

    if arguments.action == "rename":
        return await renaming.rename(context, call_id, arguments)
    return await navigating.look_up(context, call_id, arguments)


CODE_INTEL = Tool(
    "code_intel",
    "shell",
    "Ask the language server for a symbol's definition, references or type, or rename it in every "
    "file. `symbols` outlines the file at path, or without a path finds symbols by name.",
    CodeArguments,
    _run,
    offered=lambda dialect: not dialect.lean,
    applies=lambda context: any(navigable_extensions(context)),
    parallel=lambda context, arguments: arguments.action != "rename",
    edits=lambda arguments: arguments.action == "rename",
    aliases=("lsp",),
)
