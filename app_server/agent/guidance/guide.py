"""Starts a model off with the files that the user means, and steps in if it stops short."""

import json
from collections.abc import Iterable
from functools import partial

from app_server.agent.calls import run_calls
from app_server.agent.guidance import wording
from app_server.agent.guidance.progress import Progress, progress_of
from app_server.agent.guidance.rewriting import FENCE, ask_for_files
from app_server.agent.history import Record
from app_server.agent.outcomes import Outcomes
from app_server.agent.prompts import prompt
from app_server.agent.tool_context import policy_of, tool_context
from app_server.agent.turn import AgentTurn
from app_server.excerpts import shorten
from app_server.model.items import Call, CallOutput, Message, Text, message
from app_server.terminals.actions import only_reads
from app_server.tools.file_calls.names import MOST_CHOSEN, absent_files, small_text_files
from app_server.tools.files import EDIT, READ, WRITE
from app_server.tools.shell import SHELL
from protocol.policy import ReadOnly

FAILED_EDITS_BEFORE_REWRITING = 2
LONGEST_REPEATED = 600  # Characters of the request, in a reminder.


class Guide:
    """One for each turn. For each request it rewrites at most once, and reminds at most once."""

    def __init__(self, turn: AgentTurn) -> None:
        self._turn = turn
        self._outcomes = turn.outcomes = Outcomes()
        self._request = message("user", "")
        self._has_rewritten = self._has_reminded = False

    async def before_request(self) -> None:
        turn, record = self._turn, self._turn.history.topics.get("request")
        if not (record and isinstance(record.item, Message) and record.turn == turn.scope.id):
            return
        if record.item == self._request:
            return
        self._request, text = record.item, record.item.text
        self._has_rewritten = self._has_reminded = False
        self._outcomes.calls.clear()
        if READ in turn.spec.toolset.tools and READ.kind not in turn.spec.toolset.withheld:
            choose, names = partial(wording.named_files, text), wording.code_names(text)
            await self._read(await small_text_files(tool_context(turn), choose, names))

    async def calls_instead(self) -> list[Call]:
        """For a response that made none. Unless the user asked for a change, they only look."""
        answer = self._answer()
        if not answer or answer.rstrip().endswith("?") or self._progress().is_done:
            return []
        written = self._written_calls(answer)
        if not self._must_change():
            return self._record(call for call in written if _only_looks(*call))
        only_edits = all(name in (EDIT.name, WRITE.name) for name, _ in written)
        return self._record((only_edits and await self._rewrite()) or written)

    async def after_calls(self) -> None:
        progress = self._progress()
        is_stuck = progress.failed_edits >= FAILED_EDITS_BEFORE_REWRITING and not progress.is_done
        if is_stuck and self._must_change():
            await run_calls(self._turn, self._record(await self._rewrite()))

    def remind(self) -> bool:
        """Whether the model, which has answered, is asked to go on."""
        answer, progress = self._answer(), self._progress()
        if not answer or self._has_reminded or answer.rstrip().endswith("?"):
            return False
        if self._must_change() and not progress.is_done:
            reason = "remind_failed" if progress.has_failed else "remind_unchanged"
        elif wording.puts_off(answer, anywhere=not self._outcomes.calls):
            reason = "remind_announced"
        else:
            return False
        self._has_reminded = True
        text = prompt(reason, request=shorten(self._request.text, LONGEST_REPEATED))
        self._turn.history.append([Record(item=message("user", text), topic="notice")])
        return True

    def _may_step_in(self) -> bool:
        """Never after a refusal, once the user has spoken again, or where no action is expected."""
        turn, spec = self._turn, self._turn.latest_spec()
        if self._outcomes.any_refused or turn.conversation.inbox.needs_answer:
            return False
        has_tools = all(
            tool in spec.toolset.tools and tool.kind not in spec.toolset.withheld
            for tool in (READ, EDIT, WRITE)
        )
        return has_tools and spec.settings.mode != "plan" and spec.output_schema is None

    def _must_change(self) -> bool:
        may_write = not isinstance(policy_of(self._turn).settings.sandbox, ReadOnly)
        return may_write and self._may_step_in() and wording.asks_for_change(self._request.text)

    def _answer(self) -> str:
        last = self._turn.history.records[-1].item
        is_answer = isinstance(last, Message) and last.role == "assistant" and self._may_step_in()
        return last.text if isinstance(last, Message) and is_answer else ""

    def _progress(self) -> Progress:
        return progress_of(self._turn, self._outcomes.calls)

    def _written_calls(self, answer: str) -> list[tuple[str, str]]:
        """Not those that it may only be quoting, or that it has already made."""
        tools = [spec.name for spec in tool_context(self._turn).offered if spec.type == "function"]
        given = (
            part.text
            for item in self._turn.history.items()
            if isinstance(item, CallOutput) or (isinstance(item, Message) and item.role == "user")
            for part in item.content
            if isinstance(part, Text)
        )
        known = {call for text in given for call in wording.written_calls(text, tools)}
        known |= {(call.name, call.arguments) for call, _ in self._outcomes.calls}
        return [x for x in dict.fromkeys(wording.written_calls(answer, tools)) if x not in known]

    async def _rewrite(self) -> list[tuple[str, str]]:
        """The `write` calls that come of asking for the files whole.

        That question offers files for changing, so it is not put if one of them may be off limits.
        """
        turn, request, context = self._turn, self._request.text, tool_context(self._turn)
        if self._has_rewritten or wording.protects_something(request):
            return []
        self._has_rewritten = True
        stale = [path for path, text in self._progress().files.items() if not text]
        await self._read(stale[:MOST_CHOSEN])
        known = self._progress().files
        files = {path: text for path, text in known.items() if text and FENCE not in text}
        names = {path.rpartition("/")[2] for path in known}
        new = absent_files(context, [x for x in wording.file_names(request) if x not in names])
        is_small = sum(map(len, files.values())) <= context.dialect.output_limit // 2
        texts: dict[str, str] = {}
        if (files or new) and is_small and self._must_change():
            turn.report_usage()
            with turn.conversation.inbox.until_the_user_speaks():
                texts = await ask_for_files(turn, request, files, new)
        return [(WRITE.name, _json(path=path, content=text)) for path, text in texts.items()]

    async def _read(self, paths: Iterable[str]) -> None:
        await run_calls(self._turn, self._record((READ.name, _json(path=x)) for x in paths))

    def _record(self, wanted: Iterable[tuple[str, str]]) -> list[Call]:
        history = self._turn.history
        calls = [Call(call_id=history.unique_id(""), name=x, arguments=y) for x, y in wanted]
        history.append([Record(item=call) for call in calls])
        return calls


def _only_looks(name: str, arguments: str) -> bool:
    command = json.loads(arguments).get("command") if name == SHELL.name else None
    return name == READ.name or (isinstance(command, str) and only_reads(command))


def _json(**arguments: str) -> str:
    return json.dumps(arguments, ensure_ascii=False)
