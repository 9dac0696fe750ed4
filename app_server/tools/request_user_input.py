"""The model's way to put a few questions to the user without ending its turn."""

from typing import Annotated

from pydantic import BaseModel, Field

from app_server.audience import AskError
from app_server.model.items import Call, FunctionSpec
from app_server.processes.capture import shorten
from app_server.tools.base import Tool, ToolError, TurnContext, parse_arguments
from protocol.client_tools import Question, ToolRequestUserInputParams, ToolRequestUserInputResponse

TEXT = {"type": "string"}
OPTION = {
    "type": "object",
    "properties": {"label": TEXT, "description": TEXT},
    "required": ["label", "description"],
}
QUESTION = {
    "type": "object",
    "properties": {
        "id": TEXT,
        "header": TEXT | {"description": "A word or two."},
        "question": TEXT,
        "options": {"type": "array", "items": OPTION, "description": "2-4, the best one first."},
    },
    "required": ["id", "header", "question", "options"],
}
SPEC = FunctionSpec(
    name="request_user_input",
    description=(
        "In plan mode only: ask the user one to three questions that the code cannot answer. "
        "They can always write an answer of their own."
    ),
    parameters={
        "type": "object",
        "properties": {"questions": {"type": "array", "items": QUESTION}},
        "required": ["questions"],
    },
)


class Arguments(BaseModel):
    questions: Annotated[list[Question], Field(min_length=1)]


async def _run(turn: TurnContext, call: Call) -> str:
    # Outside plan mode clients do not expect it, and an unattended one would never answer.
    if turn.settings.mode != "plan":
        raise ToolError("request_user_input works only in plan mode. Ask in a message instead.")
    questions = parse_arguments(call, Arguments).questions
    if len({question.id for question in questions}) < len(questions):
        raise ToolError("Each question needs an id of its own.")
    for question in questions:
        question.is_other, question.is_secret = True, False
    params = ToolRequestUserInputParams(
        thread_id=turn.thread.id, turn_id=turn.id, item_id=call.call_id, questions=questions
    )
    try:
        reply = await turn.ask(params, ToolRequestUserInputResponse)
    except AskError as error:
        raise ToolError(f"The user could not be asked ({error}). Ask in a message.") from None
    return shorten(reply.to_json().decode(), turn.endpoint.dialect.output_limit)


REQUEST_USER_INPUT = Tool(SPEC.name, lambda _: SPEC, _run)
