"""A sub-agent's settings. It chooses a model; all else is its parent's, or less."""

from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import Any

from app_server.config.roles import Role, config_layer
from app_server.config.schema import Config
from app_server.config.worktrees import Place, place_of
from app_server.lineage import Lineage
from app_server.services.team import Order
from app_server.settings import Settings
from app_server.store.log import Log
from app_server.threads.loaded import LoadedThreads, stored_settings
from app_server.threads.overrides import with_provider, within
from app_server.threads.thread import LoadedThread
from protocol.errors import RpcError
from protocol.policy import ReadOnly

NICKNAMES = (
    "Wren",
    "Heron",
    "Finch",
    "Plover",
    "Swift",
    "Tern",
    "Kestrel",
    "Lark",
    "Pipit",
    "Ibis",
)
# The settings that give no rights. Any other follows the parent's, so a new one is safe too.
_OWN = (
    "provider",
    "model",
    "effort",
    "summary",
    "service_tier",
    "base_instructions",
    "developer_instructions",
)
# A client's choice of these is passed over.
_FOLLOWED = ("mode", "mode_instructions", "config", "warnings")


def own_worktree(lineage: Lineage) -> Place | None:
    return place_of(Path(lineage.worktree)) if lineage.worktree else None


def inherited(parent: Settings, own: Settings, lineage: Lineage) -> Settings:
    changes: dict[str, Any] = {name: getattr(own, name) for name in _OWN}
    changes |= {"mode": "default", "mode_instructions": None}
    changes["disabled_features"] = sorted({*parent.disabled_features, *lineage.disabled_features})
    # Later keys win, so the role's must come last.
    layer = {key: value for key, value in parent.config.items() if key not in lineage.config}
    changes["config"] = layer | lineage.config
    policy = parent.approval_policy
    if policy == "untrusted" or (lineage.always_asks and policy == "on-request"):
        changes["approval_policy"] = "untrusted"
    cannot_ask = lineage.always_asks and "approval_policy" not in changes
    if lineage.read_only or parent.mode == "plan" or cannot_ask:
        changes["sandbox"] = parent.sandbox if parent.sandbox.type == "readOnly" else ReadOnly()
        changes.setdefault("approval_policy", "never")  # It has no reason to leave the sandbox.
    if place := own_worktree(lineage):
        moved = within(place, parent.model_copy(update=changes), leaving=place_of(parent.cwd))
        return moved.model_copy(update={"cwd": own.cwd})
    return parent.model_copy(update=changes)


def new_lineage(parent: LoadedThread, role: Role, taken: Collection[str]) -> Lineage:
    """`taken` are the nicknames of its relatives."""
    above, keys = parent.services.lineage, role.keys
    layer, missing = config_layer(role, parent.config())
    for name in missing:
        parent.services.warn_once(
            f"The role {role.name} runs without the MCP server {name}. A sub-agent has only the "
            "servers that its parent has."
        )
    names = [name for each in role.nicknames if (name := " ".join(each.split()))] or NICKNAMES
    numbered = (
        name if number == 1 else f"{name} {number}" for number in count(1) for name in names
    )
    return Lineage(
        parent_id=parent.id,
        root_id=parent.services.session_id,
        depth=above.depth + 1 if above else 1,
        nickname=next(name for name in numbered if name not in taken),
        role=role.name if role.layer or role.name != "default" else None,
        instructions=keys.developer_instructions or "",
        read_only=role.read_only
        or parent.settings.mode == "plan"
        or bool(above and above.read_only),
        always_asks=keys.approval_policy == "untrusted",
        disabled_features=keys.features.disabled(),
        config=layer,
    )


async def new_settings(
    parent: LoadedThread, order: Order, role: Role, lineage: Lineage
) -> Settings:
    """A role's choice beats the model's, which beats config's. Only a role names a provider."""
    settings, keys = parent.settings, role.keys
    # Another model or effort would lose the cache, which is the point of a shared context.
    defaults = (Config() if order.fork_context else parent.config()).agents
    model = keys.model or order.model
    if keys.model_provider in (None, settings.provider):
        model = model or defaults.default_subagent_model
    if model or keys.model_provider:
        provider = keys.model_provider or settings.provider
        settings = await with_provider(parent.services.server, settings, provider, model)
    effort = (
        keys.model_reasoning_effort or order.effort or defaults.default_subagent_reasoning_effort
    )
    own = {
        "effort": effort or settings.effort,
        "summary": keys.model_reasoning_summary or settings.summary,
        "service_tier": keys.service_tier or settings.service_tier,
    }
    return inherited(parent.settings, settings.model_copy(update=own), lineage)


def chosen_by_client(loaded: LoadedThreads, child: LoadedThread, wanted: Settings) -> Settings:
    """Clients repeat the parent's settings, or the sub-agent's, in each request. Those pass."""
    lineage = child.services.lineage
    assert lineage
    parent = _settings_of(loaded, child, lineage.parent_id)
    place = place_of(child.settings.cwd)
    as_parent = within(place, parent, leaving=place_of(parent.cwd)) if place else parent
    for name, value in wanted:
        known = getattr(child.settings, name), getattr(as_parent, name)
        if name not in (*_OWN, *_FOLLOWED) and value not in known:
            raise RpcError(
                f"A sub-agent's {name.replace('_', ' ')} follows its parent's. Change it in the "
                f"thread {lineage.parent_id}, or fork this one to make it a thread of its own."
            )
    parent = parent.model_copy(update={"config": wanted.config | parent.config})
    if wanted.mode == "plan":
        mode = {"mode": "plan", "mode_instructions": wanted.mode_instructions}
        return inherited(parent, wanted, lineage).model_copy(update=mode)
    return inherited(parent, wanted, lineage)


def follow(parent: LoadedThread, child: LoadedThread) -> None:
    assert child.services.lineage
    child.impose(inherited(parent.settings, child.settings, child.services.lineage))


def pass_on_settings(loaded: LoadedThreads, thread: LoadedThread) -> None:
    """Its new settings bind the sub-agents that are at work, whether for it or for a client."""
    for child in loaded.all():
        lineage, turn = child.services.lineage, child.active
        if not (lineage and child.is_at_work and child.claim.held) or child is thread:
            continue
        if turn and turn.scope.root is not turn.scope:
            if lineage.parent_id == thread.id:
                follow(thread, child)
        elif lineage.root_id == thread.services.session_id:
            child.impose(chosen_by_client(loaded, child, child.settings))


def _settings_of(loaded: LoadedThreads, child: LoadedThread, ancestor_id: str) -> Settings:
    """One that is an idle sub-agent itself may not have heard of its own parent's latest."""
    if thread := loaded.find(ancestor_id):
        settings, lineage = thread.settings, thread.services.lineage
    else:
        store = child.services.server.store
        row = store.existing(ancestor_id)
        settings, lineage = stored_settings(Log(store.database, row.key)), row.read_lineage()
    if lineage is None:
        return settings
    return inherited(_settings_of(loaded, child, lineage.parent_id), settings, lineage)
