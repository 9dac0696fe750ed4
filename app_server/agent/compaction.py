"""Replacing the model's history with a shorter one. The editor's view keeps everything.

The new input is the provider's compacted list or the model's summary, then the context as it now
stands, the plan, and the request in progress.
"""

from typing import Literal

from app_server.agent.context import missing_context, new_head, update_context
from app_server.agent.environment import Environment
from app_server.agent.history import BYTES_PER_TOKEN, Record, Reset
from app_server.agent.inquiry import Inquiry, ask_model
from app_server.agent.prompts import prompt, tagged
from app_server.agent.remedies import SizeTest
from app_server.agent.trimming import earlier_work, is_large, shrunk, without_extras
from app_server.agent.turn import AgentTurn, window_exceeded
from app_server.ids import new_id
from app_server.model.endpoint import Endpoint
from app_server.model.events import Event, Finished, ModelError, Retrying, Usage
from app_server.model.items import Call, Message, ModelItem, message
from protocol.items import ContextCompactionItem
from protocol.turns import TurnPlanUpdatedNotification

MAX_TRIES = 10
NO_SUMMARY = "The model wrote no summary, so only a list of the latest steps was kept."


def token_limit(turn: AgentTurn) -> int:
    """The size at which to compact. What is left of the window must hold the longest answer."""
    dialect = turn.endpoint.dialect
    ceiling = int(dialect.window * (0.8 if dialect.lean else 0.9))
    ceiling = min(ceiling, dialect.window - (dialect.answer_tokens or 0))
    return min(turn.spec.config.model_auto_compact_token_limit or ceiling, ceiling)


async def compact(turn: AgentTurn, trigger: Literal["manual", "auto"] = "auto") -> None:
    if not turn.has_hooks:
        await _compact(turn)
        return
    from app_server.agent.hooked.turns import around_compaction

    async with around_compaction(turn, trigger):
        await _compact(turn)


async def _compact(turn: AgentTurn) -> None:
    with turn.scope.item(ContextCompactionItem(id=new_id())):
        reset = await ask_model(turn, _ShorterHistory(turn))
        history, conversation = turn.history, turn.conversation
        head = await new_head(turn)
        records = reset.records
        told = {x.topic: x for x in records if x.topic}
        records += await missing_context(turn, head, told, await Environment(turn).begin(told))
        records += _plan(turn)
        records += _request_in_progress(turn, records)
        history.reset(Reset(records=records, provider=reset.provider))
        history.set_head(head)
        conversation.measure(Usage(input=history.tokens()))
        conversation.usage.save(turn.scope.id, turn.endpoint.dialect.window)
        turn.report_usage()


class _ShorterHistory(Inquiry[Reset]):
    kind = "foreground_compaction"

    def __init__(self, turn: AgentTurn) -> None:
        self._turn = turn
        self._records = turn.history.records  # Those to be shortened, less any that do not fit.
        self._tries = 1
        self._size = SizeTest(turn)

    async def attempt(self, endpoint: Endpoint) -> Reset:
        turn, records = self._turn, self._records
        self._size.endpoint = endpoint
        await turn.conversation.log.database.caught_up()
        items = [record.item for record in records]
        if compacted := await endpoint.compact(turn.prompt(items)):
            # The list keeps some messages as they were. Knowing them saves sending them twice.
            known = {x.item.text: x for x in records if x.topic and isinstance(x.item, Message)}
            kept = [_recognised(item, known) for item in compacted]
            return Reset(records=kept, provider=endpoint.target.provider)
        if not (summary := await _summarize(turn, endpoint, items)):
            turn.scope.thread.warn(NO_SUMMARY)
            summary = _latest_steps(records, _allowance(turn))
        record = Record(item=message("user", prompt("summary", summary=summary)), topic="summary")
        return Reset(records=[record, *_earlier_requests(turn)])

    async def adapt(self) -> None:
        await update_context(self._turn)

    async def shorten(self, error: ModelError) -> None:
        self._records, self._tries = shrunk(self._records), self._tries + 1
        if not self._records or self._tries > MAX_TRIES:
            reason = "Not even a small part of the conversation fits the model's window."
            raise window_exceeded(reason) from error

    async def doubt_size(self, error: ModelError) -> None:
        if await self._size.explains(error):
            await self.shorten(error)

    async def repair(self, error: ModelError) -> None:
        """A refusal that we cannot read may mean "too long" as well."""
        if (plain := without_extras(self._records)) != self._records:
            self._records = plain
        elif self._tries < MAX_TRIES and is_large(earlier_work(plain, self._turn.scope.id)):
            self._records, self._tries = shrunk(plain), self._tries + 1
        else:
            raise error


def _recognised(item: ModelItem, known: dict[str, Record]) -> Record:
    earlier = known.get(item.text) if isinstance(item, Message) else None
    return earlier.model_copy(update={"item": item}) if earlier else Record(item=item)


async def _summarize(turn: AgentTurn, endpoint: Endpoint, items: list[ModelItem]) -> str:
    """The request is the last one plus a message, tools and all, so that it hits the cache."""
    words = min(1500, token_limit(turn) // 16)
    question = message("user", turn.spec.config.compact_prompt or prompt("summarize", words=words))
    request = turn.prompt([*items, question])
    said: list[str] = []

    async def take(event: Event) -> None:
        if isinstance(event, Finished) and isinstance(event.item, Message):
            said.append(event.item.text)
        elif isinstance(event, Finished) and isinstance(event.item, Call):
            said.clear()  # Those words led up to a call: they are no summary.
        elif isinstance(event, Retrying):
            said.clear()
            turn.report_retry(event)

    await endpoint.respond(request, take)
    if not "".join(said).strip():
        await endpoint.respond(request._replace(tool_choice="none"), take)
    return "\n\n".join(said).strip()


def _allowance(turn: AgentTurn) -> int:
    """How many characters of old messages may be kept word for word."""
    return min(20_000, token_limit(turn) * BYTES_PER_TOKEN // 10)


def _earlier_requests(turn: AgentTurn) -> list[Record]:
    """The user's own words outlast a poor summary. The latest that fit are kept."""
    room = _allowance(turn)
    kept: list[Record] = []
    for record in reversed(turn.history.records):
        text = record.item.text if isinstance(record.item, Message) else ""
        if record.topic == "request" and record.turn != turn.scope.id and text:
            text = prompt("earlier_request", text=text)
        elif record.topic != "earlier request":
            continue
        if len(text) <= room:
            room -= len(text)
            kept.insert(0, Record(item=message("user", text), topic="earlier request"))
    return kept


def _latest_steps(records: list[Record], room: int) -> str:
    steps = []
    for record in records:
        item = record.item
        if isinstance(item, Call):
            steps.append(f"You called {item.name}: {item.arguments[:200]}")
        elif isinstance(item, Message) and (item.role == "assistant" or record.topic == "summary"):
            steps.append(f"You wrote: {item.text}")
    return "\n".join(steps)[-room:]


def _plan(turn: AgentTurn) -> list[Record]:
    entry = turn.history.log.latest("plan")
    steps = turn.history.log.parse(entry, TurnPlanUpdatedNotification).plan if entry else []
    states = {"inProgress": "in_progress"}  # As the tool spells them.
    text = "\n".join(f"- [{states.get(each.status, each.status)}] {each.step}" for each in steps)
    return [Record(item=message("user", tagged("plan", text)), topic="plan")] if steps else []


def _request_in_progress(turn: AgentTurn, kept: list[Record]) -> list[Record]:
    requests = [record for record in turn.history.records if record.turn == turn.scope.id]
    if not requests:
        return []
    said = {x.item.text for x in kept if x.turn == turn.scope.id and isinstance(x.item, Message)}
    missing = [x for x in requests if not (isinstance(x.item, Message) and x.item.text in said)]
    return [*missing, Record(item=message("user", prompt("carry_on")), topic="carry on")]
