"""What the model is told before the user speaks: the head of the request, then the context.

Nothing already sent is edited. When a part of the context changes, its new text is appended.
"""

import time
from collections.abc import Mapping
from xml.sax.saxutils import escape

from app_server.agent.history import Head, Record
from app_server.agent.instruction_files import find_instructions
from app_server.agent.prompts import prompt, tagged
from app_server.agent.skills import find_skills, skills_section
from app_server.agent.turn import AgentTurn
from app_server.model.items import Message, Role, message
from app_server.processes.environment import user_shell
from app_server.sandbox.permissions import describe_permissions
from app_server.text import read_text
from app_server.tools.toolbox import tool_notices, tool_specs, web_search_spec
from protocol.errors import RpcError

# The topics, in the order of a first request: who speaks, and what is said when one is withdrawn.
TOPICS: dict[str, tuple[Role, str]] = {
    "base": ("developer", "Your first instructions hold again."),
    "permissions": ("developer", ""),
    "developer": ("developer", "The earlier developer instructions no longer apply."),
    "mode": ("developer", tagged("collaboration_mode", "The earlier mode has ended.")),
    "instructions": ("user", "The earlier AGENTS.md instructions and skills no longer apply."),
    "environment": ("user", ""),
}


async def update_context(turn: AgentTurn) -> None:
    history = turn.history
    head = history.head
    if head is None or not _suits(head, turn):
        history.set_head(head := await new_head(turn))
    turn.tool_specs = head.tools
    history.append(missing_context(turn, head, history.topics))


async def announce_changes(turn: AgentTurn) -> None:
    """Append what may change between one request and the next: tools and unsaved buffers."""
    turn.history.append([Record(item=each, topic="notice") for each in await tool_notices(turn)])


async def new_head(turn: AgentTurn) -> Head:
    bundled = prompt("base_lean" if turn.endpoint.dialect.lean else "base")
    return Head(
        provider=turn.settings.provider,
        model=turn.settings.model,
        instructions=_chosen_instructions(turn) or bundled,
        tools=await tool_specs(turn),
        cache_key=turn.history.head.cache_key if turn.history.head else turn.thread.id,
    )


def missing_context(turn: AgentTurn, head: Head, told: Mapping[str, Record]) -> list[Record]:
    """The messages that the model lacks, given the latest that it was `told` on each topic."""
    settings = turn.settings
    base = _chosen_instructions(turn)
    mode = settings.mode_instructions or (prompt("plan_mode") if settings.mode == "plan" else "")
    permissions = describe_permissions(turn.thread.server, settings)
    texts = {
        "base": base and base != head.instructions and prompt("new_instructions", text=base),
        "permissions": tagged("permissions instructions", permissions),
        "developer": settings.developer_instructions or turn.config.developer_instructions,
        "mode": mode and tagged("collaboration_mode", mode),
        "instructions": _project_instructions(turn),
        "environment": _environment(turn),
    }
    missing = []
    for topic, (role, withdrawal) in TOPICS.items():
        item = told[topic].item if topic in told else None
        before = item.text if isinstance(item, Message) else None
        text = texts[topic] or (before and withdrawal)
        if text and text != before:
            missing.append(Record(item=message(role, text), topic=topic))
    return missing


def _suits(head: Head, turn: AgentTurn) -> bool:
    """A refused tool form, or web search turned off, must go at once, whatever the cache loses."""
    if not turn.endpoint.dialect.custom_tools and any(x.type == "custom" for x in head.tools):
        return False
    search = next((spec for spec in head.tools if spec.type == "web_search"), None)
    wanted = turn.settings.provider, turn.settings.model, web_search_spec(turn)
    return (head.provider, head.model, search) == wanted


def _chosen_instructions(turn: AgentTurn) -> str | None:
    path = turn.config.model_instructions_file
    if turn.settings.base_instructions or path is None:
        return turn.settings.base_instructions
    try:
        return read_text(path).strip()
    except OSError as error:
        raise RpcError(f"Cannot read model_instructions_file {path}: {error.strerror}") from None


def _project_instructions(turn: AgentTurn) -> str:
    server, cwd = turn.thread.server, turn.settings.cwd
    files = find_instructions(server.home, turn.config, cwd)
    skills = find_skills(server, turn.config, cwd)
    broken = [f"The skill {each.path} was left out. {each.message}" for each in skills.errors]
    for warning in (*files.warnings, *broken):
        turn.warn_once(warning)
    listing = skills_section(skills, max_chars=min(8000, turn.endpoint.dialect.window // 8))
    parts = files.text and tagged("project_instructions", files.text), listing
    return "\n\n".join(filter(None, parts))


def _environment(turn: AgentTurn) -> str:
    facts = {
        "cwd": str(turn.settings.cwd),
        "shell": user_shell().rpartition("/")[2],
        "current_date": time.strftime("%Y-%m-%d"),
    }
    lines = (f"  <{name}>{escape(value)}</{name}>" for name, value in facts.items())
    return tagged("environment_context", "\n".join(lines))
