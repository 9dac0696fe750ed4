"""One request to the model, with its stream turned into items and history.

However the stream ends, the history stays valid: calls join it only with a finished response, and
reasoning only together with the item that it led to.
"""

from contextlib import ExitStack
from typing import NamedTuple

import anyio

from app_server.agent.history import Record
from app_server.agent.prompts import prompt as prompt_text
from app_server.agent.streamed_items import Presenter, Streamed
from app_server.agent.trimming import is_blank, plain
from app_server.agent.turn import AgentTurn
from app_server.model.endpoint import Endpoint
from app_server.model.events import Delta, Event, Finished, Paused, ReasoningDropped, Started, Usage
from app_server.model.items import Call, Message, ModelItem, Reasoning, message
from protocol.asides import Abandoned

# One read may bring hundreds of events. Other threads must not wait for them all.
EVENTS_PER_PAUSE = 64
DROPPED = (
    "The provider kept some of the model's earlier reasoning from it ({reason}). The thread goes "
    "on, but the model may have to work things out again."
)


class Response(NamedTuple):
    calls: list[Call]
    usage: Usage
    spoke: bool
    paused: bool  # The model has more to do, although it made no call.


async def request_response(
    turn: AgentTurn, endpoint: Endpoint, present: Presenter
) -> Response | None:
    """None if the user steered the turn meanwhile."""
    history, conversation = turn.history, turn.conversation
    _complete_input(turn)
    prompt = turn.prompt(history.items(), turn.spec.output_schema)
    estimate, history.sent = history.tokens(), len(history.records)
    stream = _Stream(turn, present)
    try:
        with conversation.inbox.until_the_user_speaks():
            try:
                usage = await endpoint.respond(prompt, stream.take)
            except anyio.get_cancelled_exc_class():
                conversation.usage.miss_request()
                raise
            calls = stream.finish()
            if usage is None:  # The provider does not count, so our estimate stands in.
                usage = Usage(input=estimate, output=history.tokens() - estimate)
                conversation.usage.add(usage)
            conversation.measure(usage)
            return Response(calls, usage, stream.spoke, stream.paused)
    finally:
        stream.abandon(keep_text=True)
    return None


def _complete_input(turn: AgentTurn) -> None:
    """Store what this request needs at its end, so that the next one has it in the same place."""
    history, items = turn.history, turn.history.items()
    last = next((x for x in reversed(items) if x.type != "configuration"), None)
    if isinstance(last, Message) and last.role == "assistant" and not turn.endpoint.dialect.prefill:
        history.append([Record(item=message("user", prompt_text("go_on")), topic="carry on")])
    updates = turn.missing_configuration(items, turn.spec.output_schema)
    history.append([Record(item=update, topic="configuration") for update in updates])


class _Stream:
    def __init__(self, turn: AgentTurn, present: Presenter) -> None:
        self._turn = turn
        self._present = present
        self._open: dict[str, Streamed] = {}
        self._attempt: list[Streamed] = []  # All that this attempt has shown, finished or not.
        self._held: list[ModelItem] = []
        self._events = 0
        self.spoke = self.paused = False

    async def take(self, event: Event) -> None:
        if isinstance(event, Delta):
            self._open[event.key].add(event)
            self._turn.scope.store_progress_soon()
        elif isinstance(event, Started):
            self._open[event.key] = self._present(self._turn, event)
            self._attempt.append(self._open[event.key])
        elif isinstance(event, Finished):
            self._take_item(event)
        elif isinstance(event, Paused):
            self.paused = True
        elif isinstance(event, ReasoningDropped):
            self._turn.scope.thread.warn_once(DROPPED.format(reason=event.reason))
        else:
            self._start_again()
            self._turn.report_retry(event)
        self._events += 1
        if self._events % EVENTS_PER_PAUSE == 0:
            await self._turn.scope.drain()
            await anyio.lowlevel.checkpoint()

    def finish(self) -> list[Call]:
        while self._held and isinstance(self._held[-1], Reasoning):
            self._held.pop()
        history = self._turn.history
        self._held = [
            item.model_copy(update={"call_id": history.unique_id(item.call_id)})
            if isinstance(item, Call)
            else item
            for item in self._held
        ]
        calls = [item for item in self._held if isinstance(item, Call)]
        self._release()
        return calls

    def abandon(self, *, keep_text: bool) -> None:
        """Complete what is open. The model keeps the words that the user has already read."""
        unfinished, self._open = self._open.values(), {}
        with ExitStack() as closing:
            for each in reversed(unfinished):
                closing.callback(each.close)
            said = [plain(item) for item in self._held if isinstance(item, Message)]
            said += [message("assistant", text) for x in unfinished if (text := x.partial_text())]
            self._held = [*said] if keep_text else []
            self._release()

    def _start_again(self) -> None:
        self.abandon(keep_text=False)
        shown, self._attempt = [x for each in self._attempt for x in each.item_ids], []
        if shown:
            scope = self._turn.scope
            scope.thread.items.add_aside(scope.id, Abandoned(item_ids=shown))

    def _take_item(self, event: Finished) -> None:
        self._open[event.key].finish(event.item)
        if event.item.type == "opaque" and (thread := self._turn.scope.thread).has_goal:
            raw = event.item.raw  # The provider has run a tool of its own, such as a web search.
            thread.goal_tracker.progress.count_step(repr(raw.get("action") or raw.get("input")))
        self.spoke |= isinstance(event.item, Message) and bool(event.item.text.strip())
        if not is_blank(event.item):
            self._held.append(event.item)
        # A message is stored before it is shown as complete, unless that would put it out of order.
        last = self._held[-1] if self._held else None
        if isinstance(last, Message) and not any(isinstance(x, Call) for x in self._held):
            self._release()
        self._open.pop(event.key).close()

    def _release(self) -> None:
        items, self._held = self._held, []
        self._turn.history.append([Record(item=item) for item in items])
