"""Shows a turn as it happens: the answer, and around it the commands, edits and plan."""

import json
import re
import shlex
from collections import deque
from contextlib import suppress
from pathlib import Path

from app_server.cli.exec.terminal import Style, Terminal
from protocol import hooks, items, turns
from protocol.base import Wire

HEAD_LINES, TAIL_LINES, MAX_LINE_CHARS = 12, 8, 400
PLAN_MARKS: dict[str, tuple[str, Style]] = {
    "completed": ("[x]", "dim"),
    "inProgress": ("[>]", "cyan"),
    "pending": ("[ ]", "plain"),
}
DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}
AGENT_TOOLS: dict[items.AgentTool, str] = {
    "spawnAgent": "Start a sub-agent: ",
    "sendInput": "Tell a sub-agent: ",
    "wait": "Wait for sub-agents",
    "closeAgent": "Close a sub-agent",
    "resumeAgent": "Resume a sub-agent",
}


class Display:
    def __init__(self, terminal: Terminal, cwd: Path, *, holds_answer: bool) -> None:
        """`holds_answer` keeps all but the last message off stdout, which must be one JSON text."""
        self._terminal = terminal
        self.cwd = cwd
        self._holds_answer = holds_answer
        self._streamed: dict[str, str] = {}
        self._commentary: set[str] = set()
        self._outputs: dict[str, Output] = {}
        self.usage: turns.ThreadTokenUsageUpdatedNotification | None = None

    def show(self, event: Wire | None) -> None:
        match event:
            case items.ItemStartedNotification(item=item):
                self._started(item)
            case items.ItemCompletedNotification(item=item):
                self._completed(item)
            case items.AgentMessageDeltaNotification() | items.PlanDeltaNotification():
                self._say(event.item_id, event.delta)
            case items.ReasoningSummaryTextDeltaNotification(delta=delta):
                self._terminal.aside(delta, "dim")
            case items.ReasoningSummaryPartAddedNotification():
                self._terminal.end_line()
            case items.CommandExecutionOutputDeltaNotification() if event.item_id in self._outputs:
                self._outputs[event.item_id].add(event.delta)
            case turns.TurnPlanUpdatedNotification():
                self._terminal.line(event.explanation or "", "bold", "Plan ")
                for step in event.plan:
                    mark, style = PLAN_MARKS[step.status]
                    self._terminal.line(step.step, style, f"  {mark} ")
            case turns.ThreadTokenUsageUpdatedNotification():
                self.usage = event
            case turns.ErrorNotification(will_retry=True):
                self._terminal.line(describe(event.error), "yellow", "retry: ")
            case turns.WarningNotification(message=message):
                self._terminal.line(message, "yellow", "warning: ")

    def finish(self, answer: str) -> None:
        """Show what has been held back."""
        for output in self._outputs.values():
            output.finish()
        if self._holds_answer:
            self._terminal.answer(answer)
        self._terminal.end_line()

    def change(self, change: items.FileUpdateChange) -> None:
        kind, diff = change.kind, change.diff
        action, subject = kind.type.title(), self._relative(change.path)
        if isinstance(kind, items.UpdateKind) and kind.move_path:
            action, subject = "Move", f"{subject} to {self._relative(kind.move_path)}"
            diff = diff.removesuffix(f"\n\nMoved to: {kind.move_path}")
        self._terminal.line(subject, "bold", f"{action} ")
        sign = {"add": "+", "delete": "-", "update": ""}[kind.type]
        for line in diff.removesuffix("\n").split("\n") if diff else ():
            text = sign + line.removesuffix("\r")
            self._terminal.line(text, DIFF_STYLES.get(text[:1], "plain"), "  ")

    def _started(self, item: items.ThreadItem) -> None:
        match item:
            case items.AgentMessageItem(phase="commentary"):
                self._commentary.add(item.id)
            case items.CommandExecutionItem():
                self._outputs[item.id] = Output(self._terminal)
                self._terminal.line(script_of(item.command), "bold", "$ ")
            case items.FileChangeItem():
                for change in item.changes:
                    self.change(change)
            case items.McpToolCallItem():
                arguments = json.dumps(item.arguments, ensure_ascii=False)[:MAX_LINE_CHARS]
                self._terminal.line(f"{item.server}.{item.tool} {arguments}", "bold", "Call ")
            case items.CollabAgentToolCallItem():
                self._terminal.line(
                    (item.prompt or "")[:MAX_LINE_CHARS], "bold", AGENT_TOOLS[item.tool]
                )
            case items.ImageViewItem():
                self._terminal.line(self._relative(item.path), "bold", "View ")
            case items.ContextCompactionItem():
                self._terminal.note("Compacting the history to fit the model's window.")

    def _completed(self, item: items.ThreadItem) -> None:
        match item:
            case items.AgentMessageItem() | items.PlanItem():
                # The finished text is the one that counts, and not all of it need have streamed.
                streamed = self._streamed.get(item.id, "")
                if not item.text.startswith(streamed):
                    self._terminal.end_line()
                self._say(item.id, item.text.removeprefix(streamed))
                del self._streamed[item.id]
            case items.CommandExecutionItem() if item.id in self._outputs:
                output = self._outputs.pop(item.id)
                if output.empty:
                    output.add(item.aggregated_output or "")
                output.finish()
                if item.status != "completed":
                    outcome = f"exit {item.exit_code}" if item.exit_code else item.status
                    self._terminal.line(outcome, "red", "  ")
            case items.FileChangeItem() if item.status != "completed":
                self._terminal.line(item.status, "red", "  ")
            case items.McpToolCallItem(status="failed"):
                self._terminal.line(item.error.message if item.error else "failed", "red", "  ")
            case items.CollabAgentToolCallItem(status="failed"):
                self._terminal.line("failed", "red", "  ")
            case items.CollabAgentToolCallItem(tool="wait"):
                for state in item.agents_states.values():
                    said = (state.message or "").partition("\n")[0][:MAX_LINE_CHARS]
                    self._terminal.line(said, "dim", f"  {state.status}: ")
            case items.WebSearchItem():
                self._terminal.line(item.query, "bold", "Search ")
        self._terminal.end_line()

    def _say(self, item_id: str, text: str) -> None:
        self._streamed[item_id] = self._streamed.get(item_id, "") + text
        if item_id in self._commentary:
            self._terminal.aside(text.replace("\r\n", "\n"))
        elif not self._holds_answer:
            self._terminal.answer(text.replace("\r\n", "\n"))

    def _relative(self, path: str) -> str:
        return path.removeprefix(f"{self.cwd}/")


class Output:
    """A command's output: its first lines as they come, and its last when it ends."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._partial = ""
        self._count = 0
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)

    @property
    def empty(self) -> bool:
        return not (self._count or self._partial)

    def add(self, text: str) -> None:
        *lines, partial = (self._partial + text).split("\n")
        self._partial = partial[-16 * MAX_LINE_CHARS :]
        for line in lines:
            self._count += 1
            if self._count <= HEAD_LINES:
                self._print(line)
            else:
                self._tail.append(line)

    def finish(self) -> None:
        if self._partial:
            self.add("\n")
        if (hidden := self._count - HEAD_LINES - len(self._tail)) > 0:
            self._print(f"… {hidden} more lines")
        for line in self._tail:
            self._print(line)

    def _print(self, line: str) -> None:
        # Colours are dropped, and of a progress bar only its last state is kept.
        line = re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", line).rstrip("\r").rpartition("\r")[2]
        cut = line[:MAX_LINE_CHARS] + ("…" if len(line) > MAX_LINE_CHARS else "")
        self._terminal.line(cut, "dim", "  │ ")


def show_hook(terminal: Terminal, event: Wire | None) -> None:
    """What a hook had to say to the user. Without this, a blocked task would end in silence."""
    if isinstance(event, hooks.HookCompletedNotification):
        run = event.run
        outcome = "" if run.status == "completed" else f" {run.status}"
        said = "\n".join(entry.text for entry in run.entries if entry.kind != "context")
        if said or outcome:
            terminal.line(said, "yellow", f"hook {run.event_name}{outcome}: ")


def script_of(command: str) -> str:
    """Without the system shell that the server wraps around a script. Any other program shows."""
    with suppress(ValueError):
        shell, flag, script = shlex.split(command)
        if re.fullmatch(r"(/usr)?/bin/(ba|z|da)?sh", shell) and flag in ("-c", "-lc"):
            return script
    return command


def describe(error: turns.TurnError) -> str:
    details = error.additional_details
    return f"{error.message}\n{details}" if details and details != error.message else error.message
