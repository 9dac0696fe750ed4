"""How far the calls that were made for a request have got."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from app_server.agent.guidance.wording import only_prints
from app_server.agent.tool_context import tool_context
from app_server.agent.turn import AgentTurn
from app_server.errors import ToolError
from app_server.model.items import Call, CallOutput
from app_server.tools.commands.arguments import CommandArguments
from app_server.tools.file_calls.arguments import EditArguments, ReadArguments, WriteArguments
from app_server.tools.file_calls.reading import whole_text


@dataclass
class Progress:
    may_have_written: bool = False
    failed_edits: int = 0
    has_failed: bool = False  # The latest call did, or a file's latest edit.
    # The project's files that it has read or tried to edit. A text that may be stale is empty.
    files: dict[str, str] = field(default_factory=dict)
    unedited: set[str] = field(default_factory=set)  # Those whose latest edit failed.

    @property
    def is_done(self) -> bool:
        """As far as can be told. A check that fails after a change is the model's to report."""
        return self.may_have_written and not self.unedited


def progress_of(turn: AgentTurn, calls: Sequence[tuple[Call, CallOutput]]) -> Progress:
    progress, cwd, offered = Progress(), turn.spec.settings.cwd, tool_context(turn).offered
    for call, output in calls:
        progress.has_failed = output.failed
        try:
            tool = turn.spec.toolset.find(call.name, offered)
            arguments = tool.parse(call)
        except ToolError:
            continue
        if isinstance(arguments, CommandArguments):
            writes = not only_prints(arguments.shell_and_script()[1])
            if writes and not output.failed:
                progress.unedited.clear()  # The command may have done what the edit could not.
        else:
            writes = tool.kind not in ("shell", "view")
        if writes and not output.failed:
            progress.may_have_written = True
            progress.files = dict.fromkeys(progress.files, "")
        if isinstance(arguments, ReadArguments | EditArguments | WriteArguments):
            _note_file(progress, os.path.relpath(cwd / arguments.path, cwd), writes, output)
    progress.has_failed |= bool(progress.unedited)
    progress.files = {x: text for x, text in progress.files.items() if os.path.isfile(cwd / x)}
    return progress


def _note_file(progress: Progress, path: str, is_edit: bool, output: CallOutput) -> None:
    progress.failed_edits += is_edit and output.failed
    if path.startswith("../"):
        return
    if not is_edit:
        progress.files[path] = whole_text(output)
    elif output.failed:
        progress.files.setdefault(path, "")
        progress.unedited.add(path)
    else:
        progress.unedited.discard(path)
