"""Setting and clearing goals, and starting the turns that pursue them.

Any server may change any stored thread's goal. The one that has the thread open runs it.
"""

from contextlib import ExitStack, nullcontext, suppress

from app_server.agent.goal_context import reminder
from app_server.agent.submission import Submission
from app_server.client import Client
from app_server.config.load import load_config
from app_server.goals.stored import Goal, checked, news_of, read_goal, write_goal
from app_server.rpc.queues import Queues
from app_server.services.server import ServerServices
from app_server.store import catalog
from app_server.store.catalog import PREVIEW_CHARACTERS
from app_server.store.log import Log
from app_server.store.store import ThreadBusyError, check_id
from app_server.threads.git_info import note_git_info
from app_server.threads.loaded import LoadedThreads, stored_settings
from app_server.threads.thread import NO_OPTIONS, LoadedThread
from app_server.threads.views import View, find_view
from app_server.tools.toolset import features_off
from protocol.errors import RpcError
from protocol.goals import ThreadGoalSetParams
from protocol.turns import WarningNotification

PLANNING = "The goal waits while the thread is in plan mode."


class Goals:
    def __init__(self, server: ServerServices, loaded: LoadedThreads, queues: Queues) -> None:
        self._server = server
        self._loaded = loaded
        self._queues = queues

    async def get(self, thread_id: str) -> Goal | None:
        return read_goal((await self._view(thread_id)).log)

    async def set(self, params: ThreadGoalSetParams) -> Goal:
        """Editing a goal keeps what it has used. A thread with a goal is listed."""
        view = await self._view(params.thread_id)
        log, thread = view.log, view.loaded
        if view.row.parent:
            raise RpcError(f"a sub-agent cannot have a goal: set it on {view.row.parent}")
        settings = thread.settings if thread else stored_settings(log)
        config = load_config(self._server, settings.cwd, settings.config)
        if "goals" in features_off(settings, config):
            raise RpcError("goals are turned off, by `features.goals`")
        # A new thread keeps its claim until it is listed, and lets go at the end of this block.
        with thread.claim.kept() if thread and thread.claim.held else nullcontext():
            async with log.database.transaction():
                goal = checked(_edited(read_goal(log), params), config.goals.max_goal_token_budget)
                write_goal(log, goal)
                if not view.row.preview:
                    catalog.update(
                        log.database, log.key, preview=goal.objective[:PREVIEW_CHARACTERS]
                    )
                if thread and not view.row.listed:
                    catalog.update(log.database, log.key, listed=True)
                    thread.services.spawn(note_git_info, thread)
        if thread:
            thread.services.goal_tracker.adopt(goal)
        if goal.should_run:
            self._server.spawn(self._pursue, params.thread_id, log, ExitStack())
            if thread and settings.mode == "plan":
                thread.announce(WarningNotification(thread_id=thread.id, message=PLANNING))
        return goal

    async def clear(self, thread_id: str) -> bool:
        """A turn that is running goes on, and the model is told at its next request."""
        view = await self._view(thread_id)
        async with view.log.database.transaction():
            had_one = catalog.goal_of(view.log.database, view.log.key) is not None
            write_goal(view.log, None)
        if view.loaded:
            view.loaded.services.goal_tracker.adopt(None)
        return had_one

    def carry_over(self, origin: View, fork: LoadedThread) -> None:
        """Give a fork its origin's goal, to be taken up after the user's next message."""
        if (goal := read_goal(origin.log)) and fork.services.can_have_goal:
            write_goal(fork.log, goal := goal.changed(held=True))
            fork.services.goal_tracker.adopt(goal)

    def welcome(self, thread: LoadedThread, client: Client) -> None:
        """Tell a client that has opened a thread how its goal stands, and go on with it."""
        goal = read_goal(thread.log)
        if not thread.services.refresh_goal():
            client.emit(news_of(goal, thread.id))
        if goal and (why := goal.standing.reason):
            client.emit(WarningNotification(thread_id=thread.id, message=why))
        if goal:
            self.pursue(thread)

    def pursue(self, thread: LoadedThread) -> None:
        """Start a turn soon, if the goal calls for one. No other server can cut in meanwhile."""
        if thread.services.can_have_goal and not thread.services.cancelled:
            at_work = ExitStack()
            if thread.claim.held:
                at_work.enter_context(thread.claim.kept())
            self._server.spawn(self._pursue, thread.id, thread.log, at_work)

    async def _pursue(self, thread_id: str, log: Log, at_work: ExitStack) -> None:
        # A server that is at work on the thread will find the goal when its turn ends.
        with at_work, suppress(ThreadBusyError):
            # Requests that came first go first: one of them may revert, compact or pause.
            async with self._queues.of(thread_id):
                await log.database.caught_up()
                goal = read_goal(log)
                if goal and goal.should_run and self._loaded.is_open(thread_id):
                    async with self._loaded.claimed(thread_id) as thread:
                        await _start_turn(thread)

    async def _view(self, thread_id: str) -> View:
        view = await find_view(self._server, self._loaded, check_id(thread_id))
        if view is None:
            raise RpcError(f"thread not found: {thread_id}")
        if view.loaded and view.loaded.services.ephemeral:
            raise RpcError(f"ephemeral thread does not support goals: {thread_id}")
        return view


async def _start_turn(thread: LoadedThread) -> None:
    tracker, settings = thread.services.goal_tracker, thread.settings
    if thread.active or settings.mode == "plan" or not (goal := tracker.goal):
        return
    try:
        config = thread.config()
        if not goal.should_run or "goals" in features_off(settings, config):
            return
        masks = await thread.services.secrets.look_for([goal.objective], settings, config)
        record = reminder(goal, tracker.progress.idle_turns, masks)
        await thread.submit(settings, Submission([], [record]), NO_OPTIONS, lambda active: None)
        tracker.is_unattended = True
    except RpcError as error:
        tracker.stop("blocked", f"its next turn could not start. {error}")


def _edited(goal: Goal | None, params: ThreadGoalSetParams) -> Goal:
    if goal is None and params.objective is None:
        raise RpcError(f"thread {params.thread_id} has no goal, so an objective is needed")
    changes = params.model_dump(include={"objective", "status"}, exclude_none=True, by_alias=False)
    if "token_budget" in params.model_fields_set:
        changes["token_budget"] = params.token_budget
    return (goal or Goal()).changed(**changes, held=False, reason=None)
