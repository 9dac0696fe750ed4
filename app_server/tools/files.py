"""`read`, `edit`, `write`, `grep` and `glob`: the file tools that most models are trained on.

A thread's first request needs only their descriptions, so the code that runs them is loaded later.
"""

from app_server.model.dialects import Dialect
from app_server.model.items import FunctionSpec
from app_server.tools.base import Tool, ToolContext, ToolResult, without_arguments
from app_server.tools.file_calls.arguments import (
    EditArguments,
    GlobArguments,
    GrepArguments,
    ReadArguments,
    WriteArguments,
)


async def _read(context: ToolContext, call_id: str, arguments: ReadArguments) -> ToolResult:
    from app_server.tools.file_calls.reading import read

    return await read(context, call_id, arguments)


async def _edit(context: ToolContext, call_id: str, arguments: EditArguments) -> ToolResult:
    from app_server.tools.file_calls.writing import edit

    return await edit(context, call_id, arguments)


async def _write(context: ToolContext, call_id: str, arguments: WriteArguments) -> ToolResult:
    from app_server.tools.file_calls.writing import write

    return await write(context, call_id, arguments)


async def _search(
    context: ToolContext, call_id: str, arguments: GrepArguments | GlobArguments
) -> ToolResult:
    from app_server.tools.file_calls.searching import search

    return await search(context, call_id, arguments)


def _edits(dialect: Dialect) -> bool:
    return dialect.editing == "edit"


def _has_room(dialect: Dialect) -> bool:
    return _edits(dialect) and not dialect.lean


def _adapt_read(spec: FunctionSpec, dialect: Dialect) -> FunctionSpec:
    """A small model fills in `limit`, and then takes the one line that it gets for the file."""
    return without_arguments(spec, ["limit"] * dialect.is_guided)


def _adapt_edit(spec: FunctionSpec, dialect: Dialect) -> FunctionSpec:
    appending = " To add to the end of the file, leave old_string empty." * dialect.is_guided
    return spec.model_copy(update={"description": spec.description + appending})


def _asks_nothing(context: ToolContext, arguments: object) -> bool:
    return context.gate.policy().settings.approval_policy != "untrusted"


# Reading and searching go with the shell: to take that away is to keep the model out of the files.
READ = Tool(
    "read",
    "shell",
    "Read a text file or an image.",
    ReadArguments,
    _read,
    offered=_edits,
    parallel=lambda context, arguments: True,
    adapt=_adapt_read,
    aliases=("read_file", "view_file", "open_file"),
)
EDIT = Tool(
    "edit",
    "edit",
    "Change a file by replacing old_string, which must occur exactly once, with new_string.",
    EditArguments,
    _edit,
    offered=_edits,
    adapt=_adapt_edit,
    aliases=("edit_file", "replace", "str_replace", "search_replace"),
)
WRITE = Tool(
    "write",
    "edit",
    "Create a file, or replace all of one that you have read.",
    WriteArguments,
    _write,
    offered=_edits,
    aliases=("write_file", "create_file", "write_to_file"),
)
GREP = Tool(
    "grep",
    "shell",
    "Find the lines that match a regular expression.",
    GrepArguments,
    _search,
    offered=_has_room,
    parallel=_asks_nothing,
    aliases=("grep_search", "search_file_content"),
)
GLOB = Tool(
    "glob",
    "shell",
    "Find files by name.",
    GlobArguments,
    _search,
    offered=_has_room,
    parallel=_asks_nothing,
    aliases=("find_files", "file_search"),
)
FILE_TOOLS = (READ, EDIT, WRITE, GREP, GLOB)
