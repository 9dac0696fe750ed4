"""What the model is told before the user speaks: the head of the request, then the context.

Nothing already sent is edited. When a part of the context changes, its new text is appended.
"""

from collections.abc import Mapping

from app_server.agent.environment import Environment
from app_server.agent.history import ContextTopic, Head, Record, Topic
from app_server.agent.instruction_files import find_instructions
from app_server.agent.prompts import prompt, tagged
from app_server.agent.skill_context import skills_section
from app_server.agent.tool_context import policy_of, tool_context
from app_server.agent.turn import AgentTurn
from app_server.gate.briefing import describe_allowances
from app_server.model.items import Message, Role, message
from app_server.sandbox.permissions import describe_permissions
from app_server.text import read_text
from app_server.tools.shell import lacks_way_to_ask
from protocol.errors import RpcError

# The topics, in the order of a first request: who speaks, and what is said when one is withdrawn.
TOPICS: dict[ContextTopic, tuple[Role, str]] = {
    "base": ("developer", "Your first instructions hold again."),
    "permissions": ("developer", ""),
    "developer": ("developer", "The earlier developer instructions no longer apply."),
    "mode": ("developer", tagged("collaboration_mode", "The earlier mode has ended.")),
    "instructions": ("user", "The earlier AGENTS.md instructions and skills no longer apply."),
    "environment": ("user", ""),
}


async def prepare(turn: AgentTurn) -> None:
    """Take up the latest specification, and get ready to ask the model. It can be repeated."""
    turn.spec = turn.latest_spec()
    for warning in turn.spec.settings.warnings:
        turn.scope.thread.warn_once(warning)
    await turn.open_endpoint()
    await update_context(turn)


async def update_context(turn: AgentTurn) -> None:
    await turn.conversation.open_history(turn.spec.settings.provider)
    history = turn.history
    environment = await Environment(turn).begin(history.topics)
    head = history.head
    if head is None or not _can_keep(head, turn):
        history.set_head(head := await new_head(turn))
    history.append(await missing_context(turn, head, history.topics, environment))


async def announce_changes(turn: AgentTurn) -> None:
    """Append what may change between one request and the next: tools, buffers and the goal."""
    toolset, history = turn.spec.toolset, turn.history
    if await toolset.has_outgrown(tool_context(turn)):
        history.set_head(await new_head(turn))
    if "goal" in history.topics or ("goal" not in toolset.withheld and turn.scope.thread.has_goal):
        from app_server.agent.goal_context import tell_of_goal

        await tell_of_goal(turn)
    notices = await toolset.notices(tool_context(turn))
    masks = turn.scope.thread.secrets.masks
    history.append([Record(item=masks.in_item(each), topic="notice") for each in notices])


async def new_head(turn: AgentTurn) -> Head:
    settings, toolset, earlier = turn.spec.settings, turn.spec.toolset, turn.history.head
    dialect = turn.endpoint.dialect
    editing = "`edit` and `write`" if dialect.editing == "edit" else "`apply_patch`"
    bundled = prompt("base_lean" if dialect.lean else "base", editing=editing)
    return Head(
        provider=settings.provider,
        model=settings.model,
        instructions=_chosen_instructions(turn) or bundled,
        tools=await toolset.specs(tool_context(turn)),
        cache_key=earlier.cache_key if earlier else turn.scope.thread.id,
        withheld=sorted(toolset.withheld),
        # Reasoning is tied to it, even that of a provider to which the thread may come back.
        configuration=earlier.configuration
        if earlier
        else turn.configuration(turn.spec.output_schema),
    )


async def missing_context(
    turn: AgentTurn, head: Head, told: Mapping[Topic, Record], environment: Environment
) -> list[Record]:
    """The messages that the model lacks, given the latest that it was `told` on each topic."""
    settings, config = turn.spec.settings, turn.spec.config
    base = _chosen_instructions(turn)
    mode = settings.mode_instructions or (prompt("plan_mode") if settings.mode == "plan" else "")
    developer = _developer_instructions(turn)
    masks = turn.scope.thread.secrets.masks
    said = {topic: x.item.text for topic, x in told.items() if isinstance(x.item, Message)}
    texts = {
        "base": base and base != head.instructions and prompt("new_instructions", text=base),
        "permissions": tagged("permissions instructions", masks.apply(_permissions(turn))),
        "developer": developer and masks.apply(developer),
        "mode": mode and tagged("collaboration_mode", masks.apply(mode)),
        "instructions": masks.apply(_project_instructions(turn)),
        "environment": await environment.text(),
    }
    included = {
        "permissions": config.include_permissions_instructions,
        "mode": config.include_collaboration_mode_instructions,
    }
    missing = []
    for topic, (role, withdrawal) in TOPICS.items():
        before = said.get(topic)
        text = texts[topic] or (before and withdrawal)
        if text and text != before and included.get(topic, True):
            missing.append(Record(item=message(role, text), topic=topic))
    return missing


def _developer_instructions(turn: AgentTurn) -> str:
    config = turn.spec.config
    parts = [turn.spec.settings.developer_instructions or config.developer_instructions]
    if lineage := turn.scope.thread.lineage:
        limits = prompt("read_only_agent") if lineage.read_only else ""
        parts += [prompt("sub_agent", nickname=lineage.nickname), limits, lineage.instructions]
    if config.requirements:
        parts.append(config.requirements.additional_developer_instructions)
    return "\n\n".join(filter(None, parts))


def _can_keep(head: Head, turn: AgentTurn) -> bool:
    """A refused tool form, or a tool that is turned off, goes at once, whatever the cache loses."""
    dialect, settings, toolset = turn.endpoint.dialect, turn.spec.settings, turn.spec.toolset
    if not dialect.custom_tools and any(spec.type == "custom" for spec in head.tools):
        return False
    if lacks_way_to_ask(head.tools, settings.approval_policy):
        return False
    search = next((spec for spec in head.tools if spec.type == "web_search"), None)
    wanted = settings.provider, settings.model, toolset.search_spec(dialect)
    # A sub-agent keeps its parent's tools, and so its cache. Those that it lacks refuse its calls.
    listed, now = frozenset(head.withheld), toolset.withheld
    same_tools = listed <= now if turn.scope.thread.lineage else listed == now
    return (head.provider, head.model, search) == wanted and same_tools


def _chosen_instructions(turn: AgentTurn) -> str | None:
    path = turn.spec.config.model_instructions_file
    given, masks = turn.spec.settings.base_instructions, turn.scope.thread.secrets.masks
    if given or path is None:
        return given and masks.apply(given)
    try:
        return masks.apply(read_text(path).strip())
    except OSError as error:
        raise RpcError(f"Cannot read model_instructions_file {path}: {error.strerror}") from None


def _permissions(turn: AgentTurn) -> str:
    policy, thread = policy_of(turn), turn.scope.thread
    access, weaker = policy.outline(), policy.config.sandbox_fallback == "weaker"
    backend, lean = thread.server.sandbox.expected, turn.endpoint.dialect.lean
    guards = describe_permissions(policy.settings, access, backend, weaker, lean=lean)
    return "\n".join([guards, *describe_allowances(policy, access, thread.grants)])


def _project_instructions(turn: AgentTurn) -> str:
    server, cwd = turn.scope.thread.server, turn.spec.settings.cwd
    files = find_instructions(
        server.home, turn.spec.config, cwd, turn.scope.thread.secrets.masks.apply
    )
    for warning in files.warnings:
        turn.scope.thread.warn_once(warning)
    parts = files.text and tagged("project_instructions", files.text), skills_section(turn)
    return "\n\n".join(filter(None, parts))
