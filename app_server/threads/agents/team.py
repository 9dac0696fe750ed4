"""One thread's sub-agents. `services/team.py` says what each method is for.

A sub-agent is open while its parent keeps it in memory, and only so many may be. One that was left
open when its parent was unloaded is opened again as soon as it is written to.
"""

import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager

import anyio

from app_server.agent.delegation import check_allowance
from app_server.agent.submission import read_submission
from app_server.config.load import load_layers
from app_server.config.roles import Role, find_roles
from app_server.config.worktrees import Place
from app_server.errors import ToolError
from app_server.ids import new_id
from app_server.lineage import Lineage
from app_server.model.events import ModelError
from app_server.rpc.queues import Queues
from app_server.services.team import Order, Spawned
from app_server.settings import Settings
from app_server.store import catalog
from app_server.store.database import StoreError
from app_server.threads.active_turn import ActiveTurn
from app_server.threads.agent_states import notification, stored_state
from app_server.threads.agents.context import share_context
from app_server.threads.agents.errand import Errand
from app_server.threads.agents.inheritance import follow, new_lineage, new_settings, own_worktree
from app_server.threads.loaded import LoadedThreads
from app_server.threads.thread import NO_OPTIONS, LoadedThread
from app_server.threads.views import View, find_view
from protocol.errors import RpcError
from protocol.inputs import TextInput
from protocol.items import AgentState, CollabAgentToolCallItem
from protocol.turns import UserSubmission


class ThreadTeam:
    def __init__(self, thread: LoadedThread, loaded: LoadedThreads, queues: Queues) -> None:
        self._thread = thread
        self._server = thread.services.server
        self._loaded = loaded
        self._queues = queues
        self._errands: list[Errand] = []  # Those whose end the model has not been told of.
        self._watched: ActiveTurn | None = None  # The latest turn that had any.
        self._with_worktrees: dict[str, Lineage] = {}  # Those used since the last clearing.
        thread.services.on_close(self._unload_all)

    def identify(self, target: str) -> str:
        named = {each.nickname.lower(): key for key, each in self._children().items()}
        return named.get(target.strip().lower(), target.strip())

    def awaited(self) -> list[str]:
        return list(dict.fromkeys(errand.child.id for errand in self._errands))

    async def spawn(self, order: Order, call_id: str) -> Spawned:
        parent = self._thread
        with _told_to_model():
            role = self._role(order.role)
            async with self._new_place():
                taken = {each.nickname for each in self._relatives().values()}
                lineage = new_lineage(parent, role, taken)
                settings = await new_settings(parent, order, role, lineage)
                async with self._created(order, settings, lineage) as child:
                    self._adopt(child)
                    if order.fork_context:
                        await share_context(parent.conversation.history, child)
                    await self._give(child, order.message, call_id)
        return Spawned(child.id, lineage.nickname, child.settings)

    async def send(self, agent_id: str, message: str, call_id: str, *, interrupt: bool) -> str:
        with _told_to_model():
            if self._lineage(agent_id).closed:
                raise ToolError(f"{agent_id} is closed. Reopen it with resume_agent first.")
            async with self._opened(agent_id) as child:
                if interrupt and (errand := self._running(agent_id)):
                    await child.stop()
                    if errand.state.status == "interrupted":
                        self._errands.remove(errand)
                return await self._give(child, message, call_id)

    async def wait(self, agent_ids: Sequence[str], seconds: float) -> dict[str, AgentState]:
        with _told_to_model():
            states = await self._states(agent_ids)
            if all(state.status == "running" for state in states.values()):
                threads = filter(None, map(self._loaded.find, agent_ids))
                await self._until_one_ends([x.active for x in threads if x.active], seconds)
                states = await self._states(agent_ids)
        for agent_id, state in states.items():
            if state.status != "running":
                self._count_as_told(agent_id)
        return states

    async def close(self, agent_id: str) -> AgentState:
        with _told_to_model():
            lineage = self._lineage(agent_id)
            before = (await self._states([agent_id]))[agent_id]
            async with self._queues.of(agent_id), self._loaded.claimed(agent_id) as child:
                await child.stop()
                await _store(child, lineage.model_copy(update={"closed": True}))
            await self._loaded.unload(child)
        self._count_as_told(agent_id)
        return before

    async def resume(self, agent_id: str) -> AgentState:
        with _told_to_model():
            lineage = self._lineage(agent_id)
            async with self._opened(agent_id) as child:
                await _store(child, lineage.model_copy(update={"closed": False}))
            return (await self._states([agent_id]))[agent_id]

    async def worktree_of(self, agent_id: str) -> Place:
        with _told_to_model():
            lineage = self._lineage(agent_id)
            if (await self._states([agent_id]))[agent_id].status == "running":
                raise ToolError(f"{lineage.nickname} is still at work. Wait for it first.")
        if place := own_worktree(lineage):
            self._note_use(agent_id, lineage)
            return place
        raise ToolError(f"{lineage.nickname} has no worktree: it works on your own files.")

    async def report(self, *, wait: bool) -> None:
        errands = [errand for errand in self._errands if wait or errand.has_ended]
        if not errands:
            return
        agent_ids = list(dict.fromkeys(errand.child.id for errand in errands))
        item = CollabAgentToolCallItem(
            id=new_id(),
            tool="wait",
            sender_thread_id=self._thread.id,
            receiver_thread_ids=agent_ids,
        )
        conversation, turn = self._thread.conversation, self._turn
        with turn.scope.item(item):
            for errand in errands:
                if not errand.has_ended:
                    await self._until_one_ends([errand.turn], math.inf)
            item.agents_states = {errand.child.id: errand.state for errand in errands}
            item.status = "completed"
        ended = [errand for errand in errands if errand.has_ended]
        for errand in ended:
            limit = turn.agent.endpoint.dialect.output_limit // len(ended)
            text = notification(errand.child.id, errand.nickname, errand.state, limit)
            conversation.tell(self._thread.services.secrets.masks.apply(text))
            self._errands.remove(errand)

    @property
    def _turn(self) -> ActiveTurn:
        assert self._thread.active, "only a turn uses its thread's sub-agents"
        return self._thread.active

    def _created(
        self, order: Order, settings: Settings, lineage: Lineage
    ) -> AbstractAsyncContextManager[LoadedThread]:
        if order.worktree:
            from app_server.threads.agents.copies import created_in_worktree

            return created_in_worktree(self._loaded, self._thread, settings, lineage)
        ephemeral = self._thread.services.ephemeral
        return self._loaded.created(settings, ephemeral=ephemeral, lineage=lineage)

    def _role(self, name: str | None) -> Role:
        settings = self._thread.settings
        roles = find_roles(
            self._server.home, load_layers(self._server, settings.cwd, settings.config)
        )
        if role := roles.by_name.get(name or "default"):
            return role
        known = f"The roles are: {', '.join(roles.by_name)}."
        raise ToolError(
            " ".join([f"There is no role `{name or 'default'}`.", known, *roles.faults])
        )

    def _relatives(self) -> dict[str, Lineage]:
        """Every sub-agent that descends from the user's thread, by id."""
        root_id = self._thread.services.session_id
        stored = catalog.descendants(self._thread.log.database, root_id)
        found = {row.id: row.read_lineage() for row in stored}
        found |= {thread.id: thread.services.lineage for thread in self._loaded.all()}
        return {key: each for key, each in found.items() if each and each.root_id == root_id}

    def _children(self) -> dict[str, Lineage]:
        return {key: x for key, x in self._relatives().items() if x.parent_id == self._thread.id}

    def _lineage(self, agent_id: str) -> Lineage:
        children = self._children()
        if agent_id not in children:
            known = ", ".join(
                f"{x.nickname} ({key})" for key, x in children.items() if not x.closed
            )
            raise ToolError(
                f"You have no sub-agent `{agent_id[:100]}`. Yours are: {known or 'none'}."
            )
        return children[agent_id]

    async def _states(self, agent_ids: Sequence[str]) -> dict[str, AgentState]:
        children, states = self._children(), {}
        for agent_id in agent_ids:
            view: View | None = None
            if agent_id in children:
                view = await find_view(self._server, self._loaded, agent_id)
            if view is None:
                states[agent_id] = AgentState(status="notFound")
            elif children[agent_id].closed:
                states[agent_id] = AgentState(status="shutdown")
            else:
                states[agent_id] = stored_state(view.log, view.timeline)
        return states

    @asynccontextmanager
    async def _new_place(self) -> AsyncIterator[None]:
        """For opening a sub-agent. Relatives take turns at it, so that the limit holds."""
        root_id, config = self._thread.services.session_id, self._thread.config()
        async with self._queues.of(f"sub-agents of {root_id}"):
            check_allowance(self._turn.scope, config)
            taken = [x for x in self._loaded.all() if x.parent and x.services.session_id == root_id]
            if len(taken) >= (limit := config.most_sub_agents):
                names = ", ".join(x.services.lineage.nickname for x in taken if x.services.lineage)
                raise ToolError(
                    f"The limit of {limit} open sub-agents is reached: {names}. Give one of them "
                    "the task with send_input, or free a place with close_agent."
                )
            yield

    @asynccontextmanager
    async def _opened(self, agent_id: str) -> AsyncIterator[LoadedThread]:
        async with self._queues.of(agent_id):
            child = await self._loaded.current(agent_id)
            if child is None or child.parent is None:
                if (self._server.store.existing(agent_id)).archived:
                    raise ToolError(f"The user has archived {agent_id}. Start another sub-agent.")
                async with self._new_place(), self._loaded.claimed(agent_id) as child:
                    self._adopt(child)
            async with self._loaded.claimed(agent_id) as child:
                yield child

    def _adopt(self, child: LoadedThread) -> None:
        """From now on it shares what the parent knows, and what the user has allowed."""
        parent, services = self._thread.services, child.services
        self._loaded.keep(child, self._thread)
        services.secrets, services.warned = parent.secrets, parent.warned
        if services.lineage and not services.lineage.read_only:
            services.grants = parent.grants

    async def _give(self, child: LoadedThread, message: str, call_id: str) -> str:
        """Start a turn of the sub-agent's, or steer the one that it is running for us."""

        def check(active: ActiveTurn | None) -> None:
            if active and not self._running(child.id):
                raise ToolError("The user is working with this sub-agent. Wait for it first.")

        sender = self._turn
        check_allowance(sender.scope, sender.spec.config)
        given = UserSubmission(thread_id=child.id, input=[TextInput(text=message)])
        given.client_user_message_id = f"{sender.id}:{call_id}"
        submission = await read_submission(self._server, child.settings, given)
        turn = await child.submit(child.settings, submission, NO_OPTIONS, check)
        if not self._running(child.id):
            self._errands.append(Errand(sender, child, turn))
        self._note_use(child.id, child.services.lineage)
        follow(self._thread, child)  # No await lies between this and the turn's first step.
        return turn.id

    def _note_use(self, agent_id: str, lineage: Lineage | None) -> None:
        if lineage and lineage.worktree:
            self._with_worktrees[agent_id] = lineage
        if self._watched is not (turn := self._turn):
            self._watched = turn
            turn.scope.on_close(self._recall)

    def _running(self, agent_id: str) -> Errand | None:
        return next((x for x in self._errands if x.child.id == agent_id and not x.has_ended), None)

    def _count_as_told(self, agent_id: str) -> None:
        """The model gets its latest result. An earlier one that it missed is still to come."""
        errands = [errand for errand in self._errands if errand.child.id == agent_id]
        if errands and errands[-1].has_ended:
            self._errands.remove(errands[-1])

    async def _until_one_ends(self, turns: Sequence[ActiveTurn], seconds: float) -> None:
        """The user's next message ends the wait too, so that they never wait for an answer."""

        async def watch(turn: ActiveTurn) -> None:
            await turn.ended.wait()
            tasks.cancel_scope.cancel()

        inbox = self._thread.conversation.inbox
        if inbox.needs_answer:
            return
        with inbox.until_the_user_speaks(), anyio.move_on_after(seconds):
            async with anyio.create_task_group() as tasks:
                for turn in turns:
                    tasks.start_soon(watch, turn)
                await anyio.sleep_forever()

    async def _recall(self) -> None:
        """The turn is ending. Any that still work for it were left by a Stop or a failure."""
        running = [errand.turn for errand in self._errands if not errand.has_ended]
        for turn in running:
            turn.scope.interrupt()
        for turn in running:
            await turn.ended.wait()
        await self.report(wait=False)
        if self._turn.scope.interrupted:  # A Stop must be quick, so no worktree is looked through.
            for each in self._with_worktrees.values():
                self._thread.services.warn(
                    f"Any of sub-agent {each.nickname}'s changes that have not been merged are in "
                    f"{each.worktree}."
                )
        elif self._with_worktrees:
            from app_server.threads.agents.copies import clear_away

            while self._with_worktrees:
                await clear_away(self._loaded, self._thread, self._with_worktrees.popitem()[1])

    async def _unload_all(self) -> None:
        for child in self._loaded.all():
            if child.parent is self._thread:
                self._loaded.keep(child, None)
                if not child.subscribers.clients:
                    await self._loaded.unload(child)


async def _store(child: LoadedThread, lineage: Lineage) -> None:
    async with child.log.database.transaction():
        catalog.update(child.log.database, child.log.key, lineage=lineage.to_json().decode())
    child.services.lineage = lineage


@contextmanager
def _told_to_model() -> Iterator[None]:
    """What would be a client's error reply fails only the call. A failing store ends the turn."""
    try:
        yield
    except StoreError:
        raise
    except RpcError as error:
        raise ToolError(str(error)) from None
    except ModelError as error:
        raise ToolError(error.message) from None
