"""The effects of tools that others carry out: an MCP server's, and the client's own."""

from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from app_server.config.mcp import ApprovalMode
from app_server.gate.decision import RUN, CallTool, Grant, Verdict
from app_server.gate.effect import Answer, ApprovableEffect, Case, Effect
from app_server.gate.policy import Policy
from app_server.gate.recorder import Recorder
from app_server.sandbox.access import Access
from app_server.thread_scope import TurnScope
from protocol.approvals import ReviewedMcpCall
from protocol.items import McpToolCallItem
from protocol.mcp import McpServerElicitationRequestParams, McpServerElicitationRequestResponse


class ClientCallEffect(Effect):
    """The client runs its own tool, and so can ask its user or refuse. It may change any file."""

    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        return RUN

    def recording(
        self, recorder: Recorder, policy: Policy, access: Access
    ) -> AbstractAsyncContextManager[object]:
        return recorder.watching(policy)


@dataclass(frozen=True)
class McpCallEffect(ApprovableEffect):
    item: McpToolCallItem
    description: str
    mode: ApprovalMode

    if_declined = "user rejected MCP tool call"

    async def weigh(self, turn: TurnScope, policy: Policy) -> Verdict:
        item = self.item
        action = CallTool(bool(item.read_only_hint), self.mode)
        return policy.decide(action, [Grant("tool", f"{item.server}: {item.tool}", item.server)])

    async def ask_user(self, turn: TurnScope, policy: Policy, verdict: Verdict) -> Answer:
        """It travels as an elicitation, which `_meta` marks as an approval."""
        item = self.item
        params = McpServerElicitationRequestParams(
            thread_id=turn.thread.id,
            turn_id=turn.id,
            server_name=item.server,
            message=f'Run the tool "{item.tool}" of the MCP server {item.server}?',
            requested_schema={"type": "object", "properties": {}},
            meta={
                "codex_approval_kind": "mcp_tool_call",
                "persist": "session",
                "tool_description": self.description,
                "tool_params": item.arguments,
            },
        )
        reply = await turn.ask(params, McpServerElicitationRequestResponse)
        if reply.action == "accept" and (reply.meta or {}).get("persist") == "session":
            return Answer("acceptForSession")
        return Answer(reply.action, reply.treadle)

    def case(self, policy: Policy) -> Case:
        item = self.item
        action = ReviewedMcpCall(server=item.server, tool_name=item.tool)
        return Case(item.id, action, item.model_dump_json(include={"arguments"}))

    def recording(
        self, recorder: Recorder, policy: Policy, access: Access
    ) -> AbstractAsyncContextManager[object]:
        if self.item.read_only_hint:
            return nullcontext()
        return recorder.watching(policy)
