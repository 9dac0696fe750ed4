"""How hooks see a tool call.

Hooks are written for two tools, `Bash` and `apply_patch`. Every other way to run a command, read a
file or change one is put in their terms too, so that a guard holds whichever tools a model uses.
"""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from anyio import to_thread
from pydantic import BaseModel

from app_server.errors import ToolError
from app_server.tools.apply_patch import APPLY_PATCH
from app_server.tools.base import Tool, ToolContext
from app_server.tools.command_view import command_view
from app_server.tools.commands.arguments import CommandArguments, InputArguments
from app_server.tools.commands.run import CTRL_C, patch_in
from app_server.tools.file_calls.arguments import (
    CodeArguments,
    EditArguments,
    GlobArguments,
    GrepArguments,
    ReadArguments,
    WriteArguments,
)
from app_server.tools.file_calls.searching import search_command
from app_server.tools.shell import SHELL
from app_server.tools.view_image import VIEW_IMAGE
from app_server.workspace.diagnostics import sources
from app_server.workspace.diffs import unified_hunks

Json = dict[str, Any]

BASH = ("Bash",)
PATCH = ("apply_patch", "Edit", "Write")
_MORE_NAMES = {"spawn_agent": ["Agent"], VIEW_IMAGE.name: ["Read"]}
_PATCH_HEADER = re.compile(r"(?m)^(\*\*\* (?:(?:Add|Delete|Update) File|Move to):)(.*)$")


class View(NamedTuple):
    names: Sequence[str]  # What a matcher may call it. The first is the `tool_name`.
    input: Any
    # From a hook's `updatedInput` to the name and arguments of the call to make instead.
    rewritten: Callable[[Json], tuple[str, Json]]
    acts: bool = True  # False for a wait, which has a result but does nothing to guard against.


async def views_of(context: ToolContext, tool: Tool[Any], arguments: BaseModel) -> list[View]:
    """A hook gets the first that its matcher takes."""
    match arguments:
        case CommandArguments():
            return _of_command(context.settings.cwd, tool, arguments)
        case InputArguments():
            return [_of_typing(context, tool, arguments)]
        case EditArguments() | WriteArguments():
            return [await _of_edit(context, tool, arguments)]
        case ReadArguments() | GrepArguments() | GlobArguments() | CodeArguments():
            return await _of_looking(context, tool, arguments)
    given = arguments.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if tool is APPLY_PATCH:
        return [_of_patch(given["patch"])]
    if tool.name == "mcp_call":
        return [await _of_mcp_call(context, given["name"], given.get("arguments") or {})]
    if tool.name.startswith("mcp__"):
        return [await _of_mcp_call(context, tool.name, given)]
    if tool is VIEW_IMAGE:
        given["file_path"] = _absolute(context.settings.cwd, given["path"])
    names = [tool.name, *_MORE_NAMES.get(tool.name, ())]
    return [View(names, given, lambda updated: (tool.name, updated))]


def _of_command(cwd: Path, tool: Tool[Any], arguments: CommandArguments) -> list[View]:
    script, given = arguments.shell_and_script()[1], arguments.model_dump(exclude_none=True)
    shown = {"command": script} | ({"workdir": arguments.workdir} if arguments.workdir else {})
    bash = View(BASH, shown, lambda updated: (tool.name, given | {"command": _command(updated)}))
    if not (patch := patch_in(arguments, script)):
        return [bash]
    # A guard takes a patch's paths to start at the thread's folder.
    folder = Path(_absolute(cwd, arguments.workdir or "."), patch.folder)
    text = _PATCH_HEADER.sub(
        lambda header: f"{header[1]} {_relative(cwd, str(folder / header[2].strip()))}", patch.text
    )
    return [_of_patch(text), bash]


def _of_patch(text: str) -> View:
    return View(PATCH, {"command": text}, lambda x: (APPLY_PATCH.name, {"patch": _command(x)}))


def _of_typing(context: ToolContext, tool: Tool[Any], arguments: InputArguments) -> View:
    """A line that is typed in pieces is shown whole, with each piece."""
    thread, session, chars = context.turn.thread, arguments.session_id, arguments.chars
    begun = thread.hooks.typed.get(session, "")

    def rewritten(updated: Json) -> tuple[str, Json]:
        if not (line := _command(updated)).startswith(begun):
            raise ToolError("A hook changed a part of the line that is typed already.")
        return tool.name, arguments.model_dump() | {"chars": line.removeprefix(begun)}

    if chars and chars != CTRL_C:
        return View(BASH, {"command": begun + chars, "session_id": session}, rewritten)
    terminal = thread.terminals.find(str(session))
    script = shlex.split(terminal.item.command)[-1] if terminal else ""
    return View(BASH, {"command": script, "session_id": session}, rewritten, acts=False)


def note_typing(context: ToolContext, arguments: BaseModel) -> None:
    """Call this for a call that has run."""
    if isinstance(arguments, InputArguments) and arguments.chars:
        typed, session = context.turn.thread.hooks.typed, arguments.session_id
        line = typed.pop(session, "") + arguments.chars
        if rest := re.split(rf"(?<!\\)[\r\n]|{CTRL_C}", line)[-1]:
            typed[session] = rest


async def _of_edit(
    context: ToolContext, tool: Tool[Any], arguments: EditArguments | WriteArguments
) -> View:
    cwd = context.settings.cwd
    name = _relative(cwd, arguments.path)
    if isinstance(arguments, WriteArguments):
        body = await _section_of_write(context, name, arguments.content)
    elif not arguments.old_string:
        body = f"*** Add File: {name}\n{_marked('+', arguments.new_string)}"
    else:
        change = _marked("-", arguments.old_string) + _marked("+", arguments.new_string)
        body = f"*** Update File: {name}\n@@\n{change}"
    patch = _of_patch(f"*** Begin Patch\n{body}*** End Patch\n")
    given = _with_file_path(cwd, arguments)

    def rewritten(updated: Json) -> tuple[str, Json]:
        if updated.get("command", patch.input["command"]) != patch.input["command"]:
            return patch.rewritten(updated)
        return tool.name, given | {key: updated[key] for key in updated if key != "command"}

    return View([*PATCH, tool.name], patch.input | given, rewritten)


async def _section_of_write(context: ToolContext, name: str, content: str) -> str:
    """A guard may let a file be added, and yet not let it be changed or lose a line."""
    access = await command_view(context)
    path = access.follow(context.settings.cwd / name)
    if not os.path.isfile(path):
        return f"*** Add File: {name}\n{_marked('+', content)}"
    before = await to_thread.run_sync(sources.View(access, {}).text, path) or ""
    return await _update_section(name, before.replace("\r\n", "\n"), content)


async def _update_section(name: str, before: str, after: str) -> str:
    hunks = await to_thread.run_sync(unified_hunks, before.encode(), after.encode())
    return f"*** Update File: {name}\n{hunks}"


async def view_of_edits(context: ToolContext, texts: Mapping[Path, tuple[str, str]]) -> View:
    """`texts` has each file's text before and after."""
    cwd = context.settings.cwd
    sections = [await _update_section(_relative(cwd, str(x)), *texts[x]) for x in texts]
    return _of_patch(f"*** Begin Patch\n{''.join(sections)}*** End Patch\n")


async def _of_looking(
    context: ToolContext,
    tool: Tool[Any],
    arguments: ReadArguments | GrepArguments | GlobArguments | CodeArguments,
) -> list[View]:
    cwd = context.settings.cwd
    if isinstance(arguments, ReadArguments):
        given = _with_file_path(cwd, arguments)
        command = shlex.join(["cat", _relative(cwd, arguments.path)])
    elif isinstance(arguments, CodeArguments):
        given, where = arguments.model_dump(exclude_none=True), arguments.path or "."
        command = shlex.join(["grep", "-rn", "--", arguments.symbol or "", _relative(cwd, where)])
    else:
        given = arguments.model_dump(exclude_none=True)
        search = await search_command(context, arguments)
        folder = f"cd {shlex.quote(_relative(cwd, search.workdir))} && " if search.workdir else ""
        command = folder + search.shell_and_script()[1]

    def rewritten(updated: Json) -> tuple[str, Json]:
        if updated.get("command", command) != command:
            return SHELL.name, {"command": _command(updated)}
        return tool.name, given | {key: updated[key] for key in updated if key != "command"}

    shown = {"command": command} | given
    own_names = [tool.name] if "_" in tool.name else [tool.name.title(), tool.name]
    return [View(BASH, shown, rewritten), View(own_names, shown, rewritten)]


async def _of_mcp_call(context: ToolContext, name: str, given: Json) -> View:
    """By the tool's true name, since models also call it by others."""
    entry = (await context.turn.thread.mcp_servers.resolve(name))[1]
    written = f"mcp__{entry.server}__{entry.tool}"
    names = [re.sub(r"\W", "_", written), written, entry.spec.name]
    return View(names, given, lambda updated: (entry.spec.name, updated))


def _command(updated: Json) -> str:
    if not isinstance(command := updated.get("command"), str):
        raise ToolError("Nothing was done: a hook's `updatedInput` has no `command`.")
    return command


def _with_file_path(cwd: Path, arguments: ReadArguments | EditArguments | WriteArguments) -> Json:
    others = arguments.model_dump(exclude_none=True, exclude={"path"})
    return {"file_path": _absolute(cwd, arguments.path), **others}


def _marked(mark: str, text: str) -> str:
    return "".join(f"{mark}{line}\n" for line in text.removesuffix("\n").split("\n") if text)


def _absolute(cwd: Path, name: str) -> str:
    return os.path.normpath(cwd / os.path.expanduser(name))


def _relative(cwd: Path, name: str) -> str:
    """As a patch would name it: from the thread's folder, if it lies there."""
    return _absolute(cwd, name).removeprefix(f"{cwd}/")
