"""What is tried when a provider refuses a thread's history, so that no thread fails for good.

A change that does not get the request accepted is taken back.
"""

from collections.abc import Callable, Sequence

import anyio

from app_server.agent.context import new_head
from app_server.agent.history import History, Record, Reset
from app_server.agent.trimming import earlier_work, is_large, without_extras, without_reasoning
from app_server.agent.turn import AgentTurn
from app_server.model.events import Event, ModelError, Retrying

Plainer = Callable[[Sequence[Record]], list[Record]]


class Repairs:
    """For one request, and the attempts at it."""

    def __init__(self, turn: AgentTurn) -> None:
        self._turn = turn
        self._tried: set[Plainer] = set()
        self._tried_present_settings = False
        self._on_trial: list[int] = []  # The positions of its entries in the log.

    async def try_present_settings(self, error: ModelError) -> bool:
        """Go on without the tools, efforts and output formats that only earlier turns asked for.

        They are repeated for the sake of the cache, so one that is refused would fail every turn.
        False if there are none.
        """
        if self._tried_present_settings or error.info != "badRequest":
            return False
        self._tried_present_settings = True
        turn, history = self._turn, self._turn.history
        head = history.head
        assert head is not None
        present = head.model_copy(update={"tools": (await new_head(turn)).tools})
        records = history.records
        if turn.endpoint.dialect.configuration_updates:
            configuration = turn.configuration(turn.spec.output_schema)
            present = present.model_copy(update={"configuration": configuration})
            records = [record for record in records if record.topic != "configuration"]
        if present != head:
            self._on_trial.append(history.set_head(present))
        if records != history.records:
            self._on_trial.append(history.reset(Reset(records=records, provider=head.provider)))
        return bool(self._on_trial)

    async def try_plainer(self, error: ModelError) -> bool:
        """Go on without what `error` may be about. False if there is nothing more to take out."""
        history = self._turn.history
        ways = [without_reasoning] if error.remedy == "drop reasoning" else []
        for plainer in (*ways, without_extras):
            if plainer not in self._tried and plainer(history.records) != history.records:
                self._tried.add(plainer)
                # An encrypted compaction goes too, so what it stood for must come back.
                whole = await History.load(history.log, provider=None)
                self._on_trial = [history.reset(Reset(records=plainer(whole.records)))]
                return True
        return False

    def begin_again(self) -> None:
        """The dialect or the history has changed, so what did not help before may help now."""
        self._tried.clear()
        self._tried_present_settings = False

    def conclude_trial(self, failure: BaseException | None) -> None:
        """A history that is now only too long was mended. Any other failure restores it."""
        positions, self._on_trial = self._on_trial, []
        too_long = isinstance(failure, ModelError) and failure.remedy == "compact"
        if positions and failure and not too_long:
            for position in positions:
                self._turn.conversation.log.remove(position)
            self._turn.conversation.forget_history()


class SizeTest:
    """Finds out whether a history fails for its size: there are too many wordings to know all."""

    def __init__(self, turn: AgentTurn) -> None:
        self._turn = turn
        self.endpoint = turn.endpoint  # That of the latest attempt, which counts what is spent.
        self._less_was_taken = False

    async def takes_less(self) -> bool:
        """Whether the history is large, and a request is accepted without it.

        That request is made once, and dropped as soon as an answer begins.
        """
        turn, records = self._turn, self._turn.history.records
        earlier = earlier_work(records, turn.scope.id)
        if not is_large(earlier):
            return False
        left_out = set(map(id, earlier))
        items = [record.item for record in records if id(record) not in left_out]
        prompt = turn.prompt(items, turn.spec.output_schema)._replace(render_cache=None)

        async def hang_up(event: Event) -> None:
            if isinstance(event, Retrying):
                raise event.cause
            answered.cancel()

        with anyio.CancelScope() as answered:
            try:
                await self.endpoint.respond(prompt, hang_up)
            except ModelError:
                return False
        return True

    async def explains(self, error: ModelError) -> bool:
        """Whether size explains a failure that may have passed. Raises `error` if less fails too.

        An outage may have ended just in time for the smaller request. So the first answer is False,
        for the whole history to be tried once more.
        """
        if self._less_was_taken:
            return True
        if not await self.takes_less():
            raise error
        self._less_was_taken = True
        return False
