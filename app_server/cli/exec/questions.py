"""What `treadle exec` asks its user. With no terminal to ask on, the answer is always no."""

import json
import shlex
from pathlib import Path

from app_server.cli.exec.display import script_of
from app_server.cli.exec.terminal import Terminal
from protocol.approvals import (
    CommandExecutionRequestApprovalParams,
    CommandExecutionRequestApprovalResponse,
    Decision,
    FileChangeRequestApprovalParams,
    FileChangeRequestApprovalResponse,
)
from protocol.base import Wire
from protocol.client import Client, Event
from protocol.config import (
    ConfigReadParams,
    ConfigReadResponse,
    ConfigValueWriteParams,
    ConfigValueWriteResponse,
)
from protocol.editor import Remark, Settlement
from protocol.errors import METHOD_NOT_FOUND, RpcError
from protocol.mcp import McpServerElicitationRequestParams, McpServerElicitationRequestResponse

DECISIONS: dict[str, Decision] = {
    "yes": "accept",
    "always in this run": "acceptForSession",
    "no": "decline",
    "quit": "cancel",
}


async def ask_about_trust(client: Client, terminal: Terminal, cwd: Path) -> None:
    """Ask once whether a project is trusted, and about each new version of its own config."""
    read = await client.request(ConfigReadParams(cwd=str(cwd)), ConfigReadResponse)
    if (project := read.treadle) is None:
        return
    trust = project.trust
    if trust is None:
        terminal.line(project.root, "bold", "New project: ")
        terminal.note("If you trust it, the agent may edit files and run sandboxed commands there.")
        terminal.note("If not, it asks you first. Your answer is saved.")
        answer = await terminal.choose("Trust it?", ["yes", "no"])
        if answer is None:
            return
        trust = "trusted" if answer == "yes" else "untrusted"
        await _record(client, project.root, trust_level=trust)
    for content in project.pending if trust == "trusted" else ():
        for file in content.files:
            terminal.line(file.path, "bold")
            terminal.line(file.text.rstrip("\n"), prefix="  │ ")
        terminal.note("These files of the project can start programs and loosen the sandbox.")
        if await terminal.choose("Use them?", ["yes", "no"]) == "yes":
            await _record(client, content.folder, accepted_content=content.digest)


async def warn_of_unused_content(client: Client, terminal: Terminal, cwd: str) -> None:
    """The server leaves this to a client that can ask, but not every run does ask."""
    read = await client.request(ConfigReadParams(cwd=cwd), ConfigReadResponse)
    for content in read.treadle.pending if read.treadle else ():
        message = (
            f"The config and rules in {content.folder}/.codex are not in use. In a trusted "
            "project, `treadle exec` on a terminal asks about them when it starts a new thread."
        )
        terminal.line(message, "yellow", "warning: ")


async def answer_request(client: Client, terminal: Terminal, request: Event, cwd: Path) -> None:
    reply: Wire
    remark = None if terminal.interactive else Remark(unasked=True)
    match request.params:
        case CommandExecutionRequestApprovalParams() as asked:
            decision = await _decide_command(terminal, asked, cwd)
            reply = CommandExecutionRequestApprovalResponse(decision=decision, treadle=remark)
        case FileChangeRequestApprovalParams() as asked:
            decision = await _decide(terminal, "Make these changes?", asked.reason)
            settlement = Settlement(unasked=True) if remark else None
            reply = FileChangeRequestApprovalResponse(decision=decision, treadle=settlement)
        case McpServerElicitationRequestParams() as asked:
            reply = (await _answer_mcp(terminal, asked)).model_copy(update={"treadle": remark})
        case _:
            error = RpcError(f"treadle exec cannot answer {request.method}", METHOD_NOT_FOUND)
            await client.refuse(request, error)
            return
    await client.answer(request, reply)


async def _decide_command(
    terminal: Terminal, asked: CommandExecutionRequestApprovalParams, cwd: Path
) -> Decision:
    script = script_of(asked.command or "")
    if asked.kind == "writeStdin":  # What is approved is the input, and the reason holds that.
        return await _decide(terminal, "Type it?", f"Running: {script}", asked.reason or "")
    if asked.approval_id:  # About a host or a port of a command that is running.
        return await _decide(terminal, "Allow it?", f"Running: {script}", asked.reason or "")
    place = f" (in {shlex.quote(asked.cwd)})" if asked.cwd not in (None, str(cwd)) else ""
    return await _decide(terminal, f"Run this{place}?", asked.reason, script)


async def _answer_mcp(
    terminal: Terminal, asked: McpServerElicitationRequestParams
) -> McpServerElicitationRequestResponse:
    if asked.mode != "form" or (asked.requested_schema or {}).get("properties"):
        terminal.line(asked.message, "yellow", "  ")
        terminal.note("Declined: `treadle exec` cannot show an MCP server's forms and links.")
        return McpServerElicitationRequestResponse(action="decline")
    arguments = (asked.meta or {}).get("tool_params")
    subject = json.dumps(arguments, ensure_ascii=False, indent=2) if arguments else ""
    decision = await _decide(terminal, "Allow it?", asked.message, subject)
    if decision == "decline" or decision == "cancel":
        return McpServerElicitationRequestResponse(action=decision)
    meta = {"persist": "session"} if decision == "acceptForSession" else None
    return McpServerElicitationRequestResponse(action="accept", content={}, meta=meta)


async def _decide(
    terminal: Terminal, question: str, reason: str | None, subject: str = ""
) -> Decision:
    if not terminal.interactive:
        terminal.note("Declined: this needs approval, and there is no terminal to ask on.")
        return "decline"
    if reason:
        terminal.line(reason, "yellow", "  ")
    # Last, so that nothing can push what is being approved off the screen.
    if subject:
        terminal.line(subject, "bold", "  │ ")
    return DECISIONS[await terminal.choose(question, list(DECISIONS)) or "no"]


async def _record(client: Client, folder: str, **keys: str) -> None:
    edit = ConfigValueWriteParams(
        key_path="projects", value={folder: keys}, merge_strategy="upsert"
    )
    await client.request(edit, ConfigValueWriteResponse)
