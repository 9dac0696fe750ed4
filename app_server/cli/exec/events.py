"""`--json`: a turn as the events that `codex exec --json` prints, one JSON object a line."""

from itertools import count
from typing import Any

from pydantic.alias_generators import to_snake

from app_server.cli.exec.display import describe
from app_server.cli.exec.terminal import Terminal
from protocol import hooks, items, turns
from protocol.base import Wire

Json = dict[str, Any]

DROPPED = "stream disconnected before completion: "  # Programs match these words.


class Events:
    def __init__(self, terminal: Terminal, thread_id: str) -> None:
        self._terminal = terminal
        self._numbers = count()
        self._ids: dict[str, str] = {}  # Codex's id for each item that has started.
        self._plan: Json | None = None
        self._usage = turns.TokenCounts()
        self._dropped = False  # Whether a stream has broken off since the model last acted.
        self._print("thread.started", thread_id=thread_id)

    def show(self, event: Wire | None) -> None:
        match event:
            case turns.TurnStartedNotification():
                self._print("turn.started")
            case items.ItemStartedNotification(item=item) if body := _action(item):
                self._ids[item.id], self._dropped = self._new_id(), False
                self._print("item.started", item={"id": self._ids[item.id], **body})
            case items.ItemCompletedNotification(item=item) if body := _action(item) or _text(item):
                identity = self._ids.pop(item.id, None) or self._new_id()
                self._print("item.completed", item={"id": identity, **body})
            case turns.TurnPlanUpdatedNotification(plan=plan):
                self._show_plan(plan)
            case turns.ThreadTokenUsageUpdatedNotification(token_usage=usage):
                self._usage = usage.total
            case turns.ErrorNotification(will_retry=True, error=error):
                self._dropped |= _is_dropped(error)
                cause = DROPPED * _is_dropped(error) + (error.additional_details or "")
                self._print("error", message=f"{error.message} ({cause})")
            case turns.WarningNotification(message=message):
                warning = {"id": self._new_id(), "type": "error", "message": message}
                self._print("item.completed", item=warning)
            case hooks.HookCompletedNotification(run=run):
                # Codex has no event for a hook. A reason that the model is given needs none.
                for entry in run.entries:
                    is_for_model = entry.kind == "feedback" and run.event_name != "userPromptSubmit"
                    if entry.kind != "context" and not is_for_model:
                        message = f"Hook ({run.event_name}): {entry.text}"
                        self.show(turns.WarningNotification(message=message))

    def finish(self, turn: turns.Turn) -> None:
        """A turn that was stopped has no closing event."""
        if self._plan:
            self._print("item.completed", item=self._plan)
        if turn.status == "completed":
            usage = self._usage.model_dump(by_alias=False, exclude={"total_tokens"})
            self._print("turn.completed", usage=usage)
        elif turn.status == "failed":
            error = turn.error or turns.TurnError(message="The turn failed.")
            message = DROPPED * (self._dropped or _is_dropped(error)) + describe(error)
            self._print("error", message=message)
            self._print("turn.failed", error={"message": message})

    def _show_plan(self, plan: list[turns.PlanStep]) -> None:
        kind = "item.updated" if self._plan else "item.started"
        self._plan = self._plan or {"id": self._new_id(), "type": "todo_list"}
        self._plan["items"] = [{"text": x.step, "completed": x.status == "completed"} for x in plan]
        self._print(kind, item=self._plan)

    def _new_id(self) -> str:
        return f"item_{next(self._numbers)}"

    def _print(self, kind: str, **members: object) -> None:
        self._terminal.record({"type": kind, **members})


def _text(item: items.ThreadItem) -> Json | None:
    """An item that is reported only once it is whole."""
    match item:
        case items.AgentMessageItem() | items.PlanItem() if item.text:
            return {"type": "agent_message", "text": item.text}
        case items.ReasoningItem() if (text := "\n".join(item.summary)).strip():
            return {"type": "reasoning", "text": text}
    return None


def _action(item: items.ThreadItem) -> Json | None:
    """An item that is reported when it starts, too."""
    match item:
        case items.CommandExecutionItem():
            return {
                "type": "command_execution",
                "command": item.command,
                "aggregated_output": item.aggregated_output or "",
                "exit_code": item.exit_code,
                "status": to_snake(item.status),
            }
        case items.FileChangeItem():
            return {
                "type": "file_change",
                "changes": [{"path": x.path, "kind": x.kind.type} for x in item.changes],
                "status": "failed" if item.status == "declined" else to_snake(item.status),
            }
        case items.McpToolCallItem():
            result = item.result and item.result.model_dump(by_alias=False, exclude={"meta"})
            return {
                "type": "mcp_tool_call",
                "server": item.server,
                "tool": item.tool,
                "arguments": item.arguments,
                "result": result,
                "error": item.error and item.error.model_dump(),
                "status": to_snake(item.status),
            }
        case items.WebSearchItem():
            action = (item.action or items.WebSearchAction()).model_dump()
            action["type"] = to_snake(action["type"])
            return {"type": "web_search", "query": item.query, "action": action}
        case items.CollabAgentToolCallItem():
            states = item.agents_states.items()
            return {
                "type": "collab_tool_call",
                "tool": to_snake(item.tool),
                "sender_thread_id": item.sender_thread_id,
                "receiver_thread_ids": item.receiver_thread_ids,
                "prompt": item.prompt,
                "agents_states": {
                    agent: {"status": to_snake(state.status), "message": state.message}
                    for agent, state in states
                },
                "status": to_snake(item.status),
            }
    return None


def _is_dropped(error: turns.TurnError) -> bool:
    return "responseStreamDisconnected" in (error.codex_error_info or "")
