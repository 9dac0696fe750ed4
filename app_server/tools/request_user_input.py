"""The model's way to put a few questions to the user without ending its turn."""

from pydantic import Field

from app_server.audience import AskError
from app_server.errors import ToolError
from app_server.model.items import Frozen
from app_server.tools.base import Tool, ToolContext, ToolResult, text_result
from app_server.tools.masking import fit_text
from protocol.asides import Answered, AnsweredQuestion
from protocol.client_tools import (
    Answer,
    Question,
    QuestionOption,
    ToolRequestUserInputParams,
    ToolRequestUserInputResponse,
)

_NO_ANSWER = Answer(answers=[])


class _Question(Frozen):
    id: str
    header: str = Field(description="A word or two.")
    question: str
    options: list[QuestionOption] | None = Field(None, description="2-4, the best one first.")


class _Arguments(Frozen):
    questions: list[_Question] = Field(min_length=1)


async def _run(context: ToolContext, call_id: str, arguments: _Arguments) -> ToolResult:
    # Outside plan mode clients do not expect it, and an unattended one would never answer.
    if context.settings.mode != "plan":
        raise ToolError("request_user_input works only in plan mode. Ask in a message instead.")
    questions = [Question(**dict(question)) for question in arguments.questions]
    if len({question.id for question in questions}) < len(questions):
        raise ToolError("Each question needs an id of its own.")
    turn = context.turn
    params = ToolRequestUserInputParams(
        thread_id=turn.thread.id, turn_id=turn.id, item_id=call_id, questions=questions
    )
    try:
        reply = await turn.ask(params, ToolRequestUserInputResponse)
    except AskError as error:
        raise ToolError(f"The user could not be asked ({error}). Ask in a message.") from None
    answered = [
        AnsweredQuestion(question=x.question, answers=reply.answers.get(x.id, _NO_ANSWER).answers)
        for x in questions
    ]
    turn.thread.items.add_aside(turn.id, Answered(questions=answered))
    return text_result(await fit_text(context, reply.to_json().decode()))


REQUEST_USER_INPUT = Tool(
    "request_user_input",
    "question",
    "In plan mode only: ask the user one to three questions that the code cannot answer. "
    "They can always write an answer of their own.",
    _Arguments,
    _run,
    offered=lambda dialect: not dialect.lean,
)
