"""The `apply_patch` tool: raw text under a grammar where the model takes that, else a function."""

from importlib.resources import files

from pydantic import AliasChoices, Field

from app_server.model.dialects import Dialect
from app_server.model.items import CustomSpec, Frozen, FunctionSpec, ToolSpec
from app_server.tools.base import Tool, ToolContext, ToolResult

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
    patch: str = Field(
        validation_alias=AliasChoices("patch", "input"), description="The whole patch."
    )


def _adapt(spec: FunctionSpec, dialect: Dialect) -> ToolSpec:
    description = spec.description if dialect.lean else f"{spec.description} {_RULES}"
    if not dialect.custom_tools:
        return spec.model_copy(update={"description": description})
    grammar = files("app_server.workspace.patch").joinpath("grammar.lark").read_text()
    description += " Write the patch as plain text, not as JSON."
    return CustomSpec(name=spec.name, description=description, grammar=grammar)


async def _run(context: ToolContext, call_id: str, arguments: _Arguments) -> ToolResult:
    # Every thread loads this module before its first request; few need the rest that soon.
    from app_server.tools.patching.run import PatchRun

    return await PatchRun(context, call_id).run(arguments.patch, context.settings.cwd)


APPLY_PATCH = Tool(
    "apply_patch",
    "edit",
    f"Create, edit or delete files with a patch like this:\n{_FORMAT}",
    _Arguments,
    _run,
    offered=lambda dialect: dialect.editing == "apply_patch",
    adapt=_adapt,
    raw_argument="patch",
)
