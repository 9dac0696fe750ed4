"""A client's input, as the items that the editor shows and the records that the model reads."""

from collections.abc import Iterable
from html import escape
from typing import NamedTuple

from anyio import to_thread

from app_server.agent.history import Record
from app_server.agent.skills import read_skill
from app_server.config.load import load_config
from app_server.ids import new_id
from app_server.model.items import Call, CallOutput, Image, Message, ModelItem, Part, Text, message
from app_server.model.parsing import parse_item
from app_server.secrets.masks import Masks
from app_server.services.server import ServerServices
from app_server.settings import Settings
from app_server.workspace.images import decode_image, image_or_note, read_image
from protocol.errors import INVALID_PARAMS, RpcError
from protocol.inputs import SkillInput, UserInput
from protocol.items import FunctionCallOutputItem, ThreadItem, UserMessageItem
from protocol.turns import AdditionalContext, TurnToolOutput, UserSubmission

MAX_CHARACTERS = 1024 * 1024


class Submission(NamedTuple):
    items: list[ThreadItem]
    records: list[Record]


def masked(records: Iterable[Record], masks: Masks) -> list[Record]:
    return [record.model_copy(update={"item": masks.in_item(record.item)}) for record in records]


async def read_submission(
    server: ServerServices,
    settings: Settings,
    params: UserSubmission,
    tool_output: TurnToolOutput | None = None,
) -> Submission:
    """Files are read now, so that a fault is the request's error and not the turn's."""
    _check_size(params)
    items: list[ThreadItem] = []
    attached: list[ModelItem] = [_context(*x) for x in (params.additional_context or {}).items()]
    attached += [_skill(server, settings, each) for each in params.input if each.type == "skill"]
    if tool_output:
        items.append(item := FunctionCallOutputItem(id=new_id(), **dict(tool_output)))
        attached += await _tool_exchange(item, settings.provider)
    records = [Record(item=each, topic="attachment") for each in attached]
    if params.input:
        client_id = params.client_user_message_id
        items.append(UserMessageItem(id=new_id(), client_id=client_id, content=params.input))
        parts = [part for each in params.input for part in await _parts(each, settings)]
        records.append(Record(item=Message(role="user", content=parts), topic="request"))
    return Submission(items, records)


def _check_size(params: UserSubmission) -> None:
    size = sum(len(each.text) for each in params.input if each.type == "text")
    if size > MAX_CHARACTERS:
        data = {
            "input_error_code": "input_too_large",
            "max_chars": MAX_CHARACTERS,
            "actual_chars": size,
        }
        reason = f"Input exceeds the maximum length of {MAX_CHARACTERS} characters."
        raise RpcError(reason, INVALID_PARAMS, data)


async def _parts(given: UserInput, settings: Settings) -> list[Part]:
    if given.type == "text":
        return [Text(text=given.text)]
    if given.type == "mention":
        return [Text(text=f"[@{given.name}]({given.path})")]
    if given.type == "skill":
        return [Text(text=f"[${given.name}]({given.path})")]
    if given.type == "image" and not given.url.startswith("data:image/"):
        if not given.url.startswith(("https://", "http://")):
            raise RpcError("An image's url must be a data:image/ or http(s) URL", INVALID_PARAMS)
        return [Image(url=given.url, detail=given.detail)]
    try:
        if given.type == "image":
            return await to_thread.run_sync(decode_image, given.url.partition(",")[2], given.detail)
        return await to_thread.run_sync(read_image, settings.cwd / given.path, given.detail)
    except OSError as error:
        name = "in a data URL" if given.type == "image" else given.path
        reason = f"Cannot attach the image {name}: {error.strerror}"
        raise RpcError(reason, INVALID_PARAMS) from None


def _skill(server: ServerServices, settings: Settings, wanted: SkillInput) -> Message:
    config = load_config(server, settings.cwd, settings.config)
    try:
        return message("user", read_skill(server, config, settings.cwd, wanted))
    except OSError as error:
        reason = f"Cannot use the skill {wanted.name}: {error.strerror}"
        raise RpcError(reason, INVALID_PARAMS) from None


def _context(source: str, context: AdditionalContext) -> Message:
    if context.kind == "application":
        return message("developer", context.value)
    opening = f'<untrusted_context source="{escape(source)}">'
    return message("user", f"{opening}\n{escape(context.value, quote=False)}\n</untrusted_context>")


async def _tool_exchange(item: FunctionCallOutputItem, provider: str) -> list[ModelItem]:
    """An output needs a call before it, so the model is shown one."""
    name = "".join(c if c.isascii() and c.isalnum() else "_" for c in item.name)[:64]
    if not name.strip("_"):
        raise RpcError("toolOutput.name must not be empty", INVALID_PARAMS)
    raw = {"type": "function_call_output", "call_id": item.id, "output": item.output}
    try:
        output = parse_item(raw, provider)
    except ValueError as error:
        raise RpcError(f"Invalid toolOutput: {error}", INVALID_PARAMS) from None
    assert isinstance(output, CallOutput)
    content = [part for given in output.content for part in await _fitted(given)]
    call = Call(call_id=item.id, name=name, arguments="{}")
    return [call, output.model_copy(update={"content": content})]


async def _fitted(part: Part) -> list[Part]:
    if isinstance(part, Image) and part.url.startswith("data:"):
        return await to_thread.run_sync(image_or_note, part.url.partition(",")[2], part.detail)
    return [part]
