"""The `apply_patch` tool: raw text under a grammar where the model takes that, else a function."""

from importlib.resources import files
from pathlib import Path

from pydantic import AliasChoices, Field

from app_server.model.dialects import Dialect
from app_server.model.items import Call, CustomSpec, Frozen, FunctionSpec, ToolSpec
from app_server.tools.base import Tool, TurnContext, parse_arguments

NAME = "apply_patch"
_FORMAT = """\
*** Begin Patch
*** Update File: src/app.py
@@ def greet():
     name = "you"
-    print("Hi", name)
+    print("Hello", name)
*** Add File: notes.txt
+first line
*** Delete File: old.txt
*** End Patch
Start each line of an update with a space (kept), - (removed) or + (added)."""
_RULES = """\
Give about three kept lines around each change. `@@` starts another change, and may name a line \
above it, such as its function's. `*** Move to: PATH` after `*** Update File:` renames the file. \
Paths are relative to the working directory. All of a patch applies, or none of it."""


class _Arguments(Frozen):
    patch: str = Field(validation_alias=AliasChoices("patch", "input"))


def _spec(dialect: Dialect) -> ToolSpec:
    description = f"Create, edit or delete files with a patch like this:\n{_FORMAT}"
    if not dialect.lean:
        description += f" {_RULES}"
    if dialect.custom_tools:
        grammar = files("app_server.workspace.patch").joinpath("grammar.lark").read_text()
        description += " Write the patch as plain text, not as JSON."
        return CustomSpec(name=NAME, description=description, grammar=grammar)
    properties = {"patch": {"type": "string", "description": "The whole patch."}}
    parameters = {"type": "object", "properties": properties, "required": ["patch"]}
    return FunctionSpec(name=NAME, description=description, parameters=parameters)


async def _run(turn: TurnContext, call: Call) -> str:
    # Some providers turn one form of call into the other, so the text itself decides.
    is_json = call.arguments.lstrip().startswith("{")
    text = parse_arguments(call, _Arguments).patch if is_json else call.arguments
    return await run_patch(turn, call.call_id, text, turn.settings.cwd)


async def run_patch(turn: TurnContext, call_id: str, patch_text: str, cwd: Path) -> str:
    """Apply a patch whose paths start at `cwd`, as one `fileChange` item, or raise `ToolError`."""
    # Every thread loads this module before its first request; few need the rest that soon.
    from app_server.tools.patching.run import PatchRun

    return await PatchRun(turn, call_id).run(patch_text, cwd)


APPLY_PATCH = Tool(NAME, _spec, _run)
