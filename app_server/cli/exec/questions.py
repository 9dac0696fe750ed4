"""The approvals that `treadle exec` asks for. With no terminal to ask on, the answer is no."""

import json
import shlex
from typing import NamedTuple

from app_server.cli.exec.display import Display, script_of
from app_server.cli.exec.terminal import Terminal
from app_server.gate.decision import HISTORY_KEPT, OUTSIDE
from protocol import items
from protocol.approvals import (
    AcceptWithAmendment,
    ApplyNetworkAmendment,
    CommandExecutionRequestApprovalParams,
    CommandExecutionRequestApprovalResponse,
    Decision,
    FileChangeRequestApprovalParams,
    FileChangeRequestApprovalResponse,
)
from protocol.base import Wire
from protocol.client import Client, Event
from protocol.editor import Remark, Settlement
from protocol.errors import METHOD_NOT_FOUND, RpcError
from protocol.mcp import McpServerElicitationRequestParams, McpServerElicitationRequestResponse

ALWAYS, SAVE = "always in this run", "save as a rule"
DECISIONS: dict[str, Decision] = {
    "yes": "accept",
    ALWAYS: "acceptForSession",
    SAVE: "accept",
    "no": "decline",
    "quit": "cancel",
}


class Reply(NamedTuple):
    choice: str
    remark: Remark | None = None

    @property
    def decision(self) -> Decision:
        return DECISIONS[self.choice]


class Prefix(NamedTuple):
    """Commands that start with these words, and need just these rights."""

    words: list[str]
    leaves_sandbox: bool
    writes_git: bool
    permissions: Wire | None

    def covers(self, other: "Prefix") -> bool:
        return self == other._replace(words=other.words[: len(self.words)])


class Questions:
    def __init__(self, client: Client, terminal: Terminal, display: Display) -> None:
        self._client = client
        self._terminal = terminal
        self._display = display
        self._allowed: list[Prefix] = []
        self._unseen: dict[str, items.FileChangeItem] = {}

    def note_unseen(self, event: Wire | None) -> None:
        """Whoever is asked to approve a patch must be shown it, if they have not been."""
        match event:
            case items.ItemStartedNotification(item=items.FileChangeItem() as item):
                self._unseen[item.id] = item
            case items.ItemCompletedNotification(item=item):
                self._unseen.pop(item.id, None)

    async def answer(self, request: Event) -> None:
        response: Wire
        match request.params:
            case CommandExecutionRequestApprovalParams() as asked:
                response = await self._answer_command(asked)
            case FileChangeRequestApprovalParams() as asked:
                response = await self._answer_patch(asked)
            case McpServerElicitationRequestParams() as asked:
                response = await self._answer_mcp(asked)
            case _:
                error = RpcError(f"treadle exec cannot answer {request.method}", METHOD_NOT_FOUND)
                await self._client.refuse(request, error)
                return
        await self._client.answer(request, response)

    async def _answer_command(
        self, asked: CommandExecutionRequestApprovalParams
    ) -> CommandExecutionRequestApprovalResponse:
        prefix, script = _prefix_of(asked), script_of(asked.command or "")
        if prefix and any(allowed.covers(prefix) for allowed in self._allowed):
            self._terminal.note(f"  Allowed for this run: {script}")
            return CommandExecutionRequestApprovalResponse(decision="accept")
        offered = asked.available_decisions or ["acceptForSession"]
        rules = [x for x in offered if isinstance(x, AcceptWithAmendment | ApplyNetworkAmendment)]
        lasting = [ALWAYS] * ("acceptForSession" in offered) + [SAVE] * bool(rules)
        if asked.approval_id:  # The reason holds the input, host or port that is approved.
            question = "Type it?" if asked.kind == "writeStdin" else "Allow it?"
            reply = await self._ask(question, f"Running: {script}", asked.reason or "", lasting)
        else:
            is_here = asked.cwd in (None, str(self._display.cwd))
            place = "" if is_here else f" (in {shlex.quote(asked.cwd or '')})"
            reach = (
                prefix
                and f"Always and save cover commands that start with: {shlex.join(prefix.words)}"
            )
            reason = "\n".join(filter(None, (asked.reason, reach)))
            reply = await self._ask(f"Run this{place}?", reason, script, lasting)
        if prefix and reply.choice == ALWAYS:
            self._allowed.append(prefix)
        decision = rules[0] if reply.choice == SAVE else reply.decision
        return CommandExecutionRequestApprovalResponse(decision=decision, treadle=reply.remark)

    async def _answer_patch(
        self, asked: FileChangeRequestApprovalParams
    ) -> FileChangeRequestApprovalResponse:
        if self._terminal.interactive and (item := self._unseen.get(asked.item_id)):
            for change in item.changes:
                self._display.change(change)
        reply = await self._ask("Make these changes?", asked.reason, "", [ALWAYS])
        settlement = Settlement(**dict(reply.remark)) if reply.remark else None
        return FileChangeRequestApprovalResponse(decision=reply.decision, treadle=settlement)

    async def _answer_mcp(
        self, asked: McpServerElicitationRequestParams
    ) -> McpServerElicitationRequestResponse:
        if asked.mode != "form" or (asked.requested_schema or {}).get("properties"):
            self._terminal.line(asked.message, "yellow", "  ")
            self._terminal.note("Declined: `treadle exec` cannot show a server's forms and links.")
            return McpServerElicitationRequestResponse(
                action="decline", treadle=Remark(unasked=True)
            )
        arguments = (asked.meta or {}).get("tool_params")
        subject = json.dumps(arguments, ensure_ascii=False, indent=2) if arguments else ""
        reply = await self._ask("Allow it?", asked.message, subject, [ALWAYS])
        if (decision := reply.decision) == "decline" or decision == "cancel":
            return McpServerElicitationRequestResponse(action=decision, treadle=reply.remark)
        meta = {"persist": "session"} if reply.choice == ALWAYS else None
        return McpServerElicitationRequestResponse(action="accept", content={}, meta=meta)

    async def _ask(
        self, question: str, reason: str | None, subject: str, lasting: list[str]
    ) -> Reply:
        terminal = self._terminal
        if not terminal.interactive:
            terminal.note("Declined: this needs approval, and there is no terminal to ask on.")
            return Reply("no", Remark(unasked=True))
        if reason:
            terminal.line(reason, "yellow", "  ")
        # Last, so that nothing can push what is being approved off the screen.
        if subject:
            terminal.line(subject, "bold", "  │ ")
        choice, words = await terminal.choose(question, ["yes", *lasting, "no", "quit"], "no")
        return Reply(choice or "no", Remark(reason=words) if words else None)


def _prefix_of(asked: CommandExecutionRequestApprovalParams) -> Prefix | None:
    """The server offers words only if a rule for them would cover the whole command line."""
    if not (words := asked.proposed_execpolicy_amendment):
        return None
    says = (asked.reason or "").endswith  # The server's words come after the model's.
    return Prefix(words, says(OUTSIDE), says(HISTORY_KEPT), asked.additional_permissions)
