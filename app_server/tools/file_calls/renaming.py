"""`code_intel`'s rename. It becomes a patch, and is gated, reviewed and recorded as one."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from anyio import to_thread

from app_server.errors import ToolError
from app_server.gate.files import ReadEffect
from app_server.tools.base import ToolContext, ToolResult
from app_server.tools.file_calls.arguments import CodeArguments
from app_server.tools.file_calls.navigating import PARTIAL, CodeCall
from app_server.tools.patching.run import PatchRun
from app_server.workspace.diagnostics.navigation import Navigator, Place, Renaming
from app_server.workspace.diagnostics.positions import last_name, occurrences
from app_server.workspace.patch.syntax import PatchError, Rewrite

MOST_LISTED = 10
_NAME = re.compile(r"(?!\d)[\w$#@'?!-]+")  # In some language or other.


async def rename(context: ToolContext, call_id: str, arguments: CodeArguments) -> ToolResult:
    call, new_name = await CodeCall.begin(context, arguments), arguments.new_name or ""
    target, run = call.target, PatchRun(context, call_id)
    name = last_name(target.symbol)
    if not _NAME.fullmatch(new_name) or new_name == name:
        raise ToolError("rename needs `new_name`: one bare name, other than the present one.")

    async def question(navigator: Navigator) -> Renaming:
        renaming = await navigator.rename(await navigator.find(target), name, new_name)
        run.notes += [PARTIAL] * (not navigator.opened_all)
        return renaming

    async with context.gate.admit(ReadEffect(call.path)):
        before, after = await call.ask(question)
    if not after:
        raise ToolError(f"The language server cannot rename `{name}` there. No file was changed.")
    if context.propose_edits:
        await context.propose_edits({path: (before[path], after[path]) for path in after})
    # Servers pass over comments and what is looked up at run time, and few check for a clash.
    if left := await to_thread.run_sync(_listed, call, before | after, name):
        run.notes.append(f"These are not renamed. Check whether they should be:\n{left}\n")
    if taken := await to_thread.run_sync(_listed, call, {x: before[x] for x in after}, new_name):
        run.notes.append(f"`{new_name}` was in use already. Check for a clash:\n{taken}\n")

    def change(path: Path, text: str | None) -> str:
        masks = context.turn.thread.secrets.masks
        if text != masks.apply(before[path]):
            raise PatchError(f"{call.client_paths.relative(path)} has just changed. Try again.")
        return masks.apply(after[path])

    rewrites = [Rewrite(str(path), partial(change, path), for_model=False) for path in after]
    return await run.run(rewrites, context.settings.cwd)


def _listed(call: CodeCall, texts: Mapping[Path, str], name: str) -> str:
    places = [Place(path, at) for path in sorted(texts) for at in occurrences(texts[path], name)]
    lines = call.quote(places, call.context.turn.thread.secrets.masks, texts)
    more = [f"There are {len(lines) - MOST_LISTED} more."] * (len(lines) > MOST_LISTED)
    return "\n".join([*lines[:MOST_LISTED], *more])
