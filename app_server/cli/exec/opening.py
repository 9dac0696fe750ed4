"""Opens the thread that a run works in, with the rights that its form and its options give.

`--resume` keeps a thread's own folder and rights. `resume` and `fork` give it those that a new run
would have, as Codex does, so that a script never inherits rights that it did not ask for.
"""

import os
from typing import Any

from app_server.cli.exec.task import Task
from app_server.cli.exec.terminal import Terminal
from app_server.config.load import LoadedConfig, load_layers
from app_server.config.schema import Config
from app_server.config.trust import project_trust
from app_server.model.catalog import OPENAI_MODELS
from app_server.model.events import ModelError
from app_server.model.providers import chosen_provider
from app_server.server import Server
from app_server.store.store import check_id
from protocol import catalog, history, threads
from protocol.client import Client
from protocol.errors import RpcError

_RIGHTS = ("sandbox_mode", "approval_policy", "approvals_reviewer")


async def open_thread(
    client: Client, server: Server, task: Task, provider: str | None, terminal: Terminal
) -> threads.OpenedThread:
    options, loaded = task.options, load_layers(server, task.cwd)
    chosen = _rights(task, loaded.config) | {"model": options.model, "model_provider": provider}
    if options.worktree:
        chosen["treadle"] = threads.ThreadOptions(worktree=True)
    if not options.continues:
        if options.follows_codex and not (options.model or loaded.config.model):
            chosen["model"] = await _model_of_codex(server, loaded.config, provider, terminal)
        start = threads.ThreadStartParams(
            cwd=str(task.cwd), ephemeral=options.ephemeral, **_given(chosen)
        )
        return await client.request(start, threads.ThreadStartResponse)
    renewed = _keys_on_command_line(loaded)
    if options.resume is None:
        renewed += _RIGHTS
    if options.resume is None or options.cd:
        chosen["cwd"] = str(task.cwd)
    thread_id = await _find(client, task)
    if options.resume is None:
        chosen["runtime_workspace_roots"] = _roots(task, str(task.cwd))
    elif options.add_dir and not options.cd:
        query = history.ThreadReadParams(thread_id=thread_id)
        stored = await client.request(query, history.ThreadReadResponse)
        chosen["runtime_workspace_roots"] = _roots(task, stored.thread.cwd)
    # A key that is named with no value replaces the thread's setting by the configured one.
    chosen |= {"thread_id": thread_id, "config": dict.fromkeys(renewed) or None}
    if options.form == "fork" or options.ephemeral:
        fork = threads.ThreadForkParams(
            ephemeral=options.ephemeral, exclude_turns=True, **_given(chosen)
        )
        return await client.request(fork, threads.ThreadForkResponse)
    resume = threads.ThreadResumeParams(exclude_turns=True, **_given(chosen))
    return await client.request(resume, threads.ThreadResumeResponse)


def _roots(task: Task, cwd: str) -> list[str]:
    return [cwd, *(os.path.abspath(task.cwd / folder) for folder in task.options.add_dir or ())]


def _rights(task: Task, config: Config) -> dict[str, Any]:
    options = task.options
    rights: dict[str, Any] = {"sandbox": options.sandbox}
    if options.add_dir:
        rights["runtime_workspace_roots"] = _roots(task, str(task.cwd))
    if options.bypass:
        return rights | {"sandbox": "danger-full-access", "approval_policy": "never"}
    if options.approve_for_me:
        judged = {"approval_policy": "on-request", "approvals_reviewer": "auto_review"}
        return rights | {"sandbox": "workspace-write"} | judged
    # Nobody can be asked, so the model should not try. A policy that the user chose still holds.
    is_chosen = (
        config.approval_policy
        or config.approvals_reviewer != "user"
        or project_trust(config, task.cwd) == "untrusted"
        or options.resume is not None
    )
    if options.output == "json" and not is_chosen:
        rights["approval_policy"] = "never"
    return rights


def _keys_on_command_line(loaded: LoadedConfig) -> list[str]:
    """Those of `-c`, and of a profile that it names."""
    keys = [key for layer in loaded.layers if layer.kind == "flags" for key in layer.values]
    if "profile" in keys:
        keys += [key for layer in loaded.layers if layer.kind == "profile" for key in layer.values]
    return [key for key in keys if key != "profile"]


async def _model_of_codex(
    server: Server, config: Config, provider: str | None, terminal: Terminal
) -> str | None:
    """Codex asks a gateway for OpenAI's default model, so its programs need not name one."""
    found = chosen_provider(config, server.home, provider)
    if found.built_in or found.settings.wire_api != "responses":
        return None
    try:
        return await server.models.usual_model(config, found)
    except ModelError:
        terminal.note(f"{found.name} lists no models and none is set: trying {OPENAI_MODELS[0]}.")
        return OPENAI_MODELS[0]


async def _find(client: Client, task: Task) -> str:
    """The id of the thread that the arguments mean: by its id, by its name, or the latest."""
    name = task.options.thread
    if name is not None and _is_id(name):
        return name
    query = catalog.ThreadListParams(
        cwd=None if task.options.all else str(task.cwd),
        source_kinds=["cli", "vscode", "exec"],
        search_term=name,
        sort_key="updated_at",
        limit=1 if name is None else 100,
    )
    while True:
        page = await client.request(query, catalog.ThreadListResponse)
        for thread in page.data:
            if name in (None, thread.name):
                return thread.id
        if not page.next_cursor:
            wanted = "to resume" if name is None else f"with the id or name {name!r}"
            raise RpcError(f"there is no thread {wanted}" + f" in {task.cwd}" * bool(query.cwd))
        query.cursor = page.next_cursor


def _is_id(text: str) -> bool:
    try:
        check_id(text)
    except RpcError:
        return False
    return True


def _given(members: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}
