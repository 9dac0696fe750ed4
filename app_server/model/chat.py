"""Chat Completions, as an adapter: a Responses request goes in, and Responses events come out.

The messages have the one shape that every chat template takes: a single system message, first;
no two user or assistant messages in a row; and each call's result straight after the call.
"""

from typing import Any

from app_server.model.dialects import Dialect
from app_server.model.events import Event, Prompt
from app_server.model.faults import ReportedError
from app_server.model.parsing import arguments_of, texts
from app_server.model.payloads import Json, decode, encode, string, table, tables
from app_server.model.reader import ResponseReader

_CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}


def chat_request(members: Json, prompt: Prompt, dialect: Dialect) -> bytes:
    """The body that asks what these Responses members and this prompt's input would."""
    schema = table(members.get("text")).get("format")
    request = {
        "model": members["model"],
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": [_nested(tool, "function") for tool in members.get("tools", [])],
        "tool_choice": members.get("tool_choice"),
        "reasoning_effort": table(members.get("reasoning")).get("effort"),
        "service_tier": members.get("service_tier"),
        "response_format": schema and _nested(schema, "json_schema"),
        "messages": _messages(prompt, dialect),
    }
    return encode({k: value for k, value in request.items() if value and k not in dialect.omit})


def _nested(flat: Json, kind: str) -> Json:
    inner = {name: value for name, value in flat.items() if name != "type" and value is not False}
    return {"type": kind, kind: inner}


def _messages(prompt: Prompt, dialect: Dialect) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": prompt.instructions}]
    for item in map(decode, filter(None, prompt.input)):
        match item["type"], item.get("role"):
            case "message", "developer" if len(messages) == 1:
                _extend(messages[0], "content", "\n\n".join(texts(item["content"])))
            case "message", "assistant":
                _extend(_speaker(messages, "assistant"), "content", item["content"])
            case "message", _:
                _add_user_parts(messages, item["content"])
            case "reasoning", _ if "content" in item:
                thought = "".join(texts(item["content"]))
                _extend(_speaker(messages, "assistant"), "reasoning_content", thought)
            case "function_call", _:
                function = {"name": item["name"], "arguments": item["arguments"]}
                call = {"id": item["call_id"], "type": "function", "function": function}
                _speaker(messages, "assistant").setdefault("tool_calls", []).append(call)
                if dialect.reasoned_calls:
                    messages[-1].setdefault("reasoning_content", " ")
            case "function_call_output", _:
                _add_result(messages, item["call_id"], item["output"])
    return messages


def _speaker(messages: list[Json], role: str) -> Json:
    if messages[-1]["role"] != role:
        messages.append({"role": role, "content": ""})
    return messages[-1]


def _extend(message: Json, member: str, text: str) -> None:
    message[member] = "\n\n".join(filter(None, (message.get(member), text)))


def _add_user_parts(messages: list[Json], parts: list[Json]) -> None:
    """Content stays a plain string, which is all that some servers take, until an image comes."""
    message = _speaker(messages, "user")
    for part in parts:
        content = message["content"]
        if "text" in part and isinstance(content, str):
            _extend(message, "content", part["text"])
            continue
        if isinstance(content, str):
            message["content"] = [{"type": "text", "text": content}] if content else []
        message["content"].append(
            {"type": "text", "text": part["text"]}
            if "text" in part
            else {"type": "image_url", "image_url": {"url": part["image_url"]}}
        )


def _add_result(messages: list[Json], call_id: str, output: str | list[Json]) -> None:
    """A result holds only text, so its images follow in a user message."""
    images = [part for part in tables(output) if "image_url" in part]
    text = "\n".join(filter(None, texts(output))) or ("The image follows." if images else "")
    place = len(messages) - (messages[-1]["role"] == "user")
    messages.insert(place, {"role": "tool", "tool_call_id": call_id, "content": text})
    if images:
        _add_user_parts(messages, images)


class ChatReader(ResponseReader):
    def __init__(self, provider: str) -> None:
        super().__init__(provider)
        self._calls: list[Json] = []
        self._calls_by_index: dict[str, Json] = {}
        self._thinking = False
        self._finish_reason = ""
        self._counts: Any = None

    def feed(self, event: Json) -> list[Event]:
        if event.get("error"):
            raise ReportedError(event)
        self._counts = event.get("usage") or self._counts
        events: list[Json] = []
        for choice in tables(event.get("choices"))[:1]:
            if choice.get("error") or choice.get("finish_reason") == "error":
                raise ReportedError(choice)
            self._finish_reason = string(choice.get("finish_reason")) or self._finish_reason
            events = self._translate(table(choice.get("delta") or choice.get("message")))
        return self._pass_on(events)

    def feed_whole(self, response: Json) -> list[Event]:
        if "choices" not in response:
            raise ReportedError(response)
        return self.feed(response) + self.close(marked=True)

    def close(self, marked: bool) -> list[Event]:
        """Usage follows the finish reason, so only the stream's end completes the response."""
        if not (self._finish_reason or (marked and (self._slots or self._calls))):
            return []
        response: Json = {"usage": self._counts}
        if reason := _CUT_SHORT.get(self._finish_reason):
            response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
            return self._pass_on([{"type": "response.incomplete", "response": response}])
        # What was said comes before what is called.
        said = [{"type": slot.kind} for slot in self._slots if not slot.finished]
        done = [{"type": "response.output_item.done", "item": item} for item in said + self._calls]
        return self._pass_on([*done, {"type": "response.completed", "response": response}])

    def _pass_on(self, events: list[Json]) -> list[Event]:
        return [result for event in events for result in ResponseReader.feed(self, event)]

    def _translate(self, delta: Json) -> list[Json]:
        events: list[Json] = []
        if thought := string(delta.get("reasoning_content") or delta.get("reasoning")):
            self._thinking = True
            events.append({"type": "response.reasoning_text.delta", "delta": thought})
        if text := "".join(texts(delta.get("content") or delta.get("refusal"))):
            if self._thinking:
                self._thinking = False
                events.append({"type": "response.output_item.done", "item": {"type": "reasoning"}})
            events.append({"type": "response.output_text.delta", "delta": text})
        for piece in tables(delta.get("tool_calls")):
            self._add_to_call(piece)
        return events

    def _add_to_call(self, piece: Json) -> None:
        """Pieces of a call share an index, but some servers give none, or the same one to all."""
        index, call_id = str(piece.get("index")), string(piece.get("id"))
        function = table(piece.get("function"))
        name = string(function.get("name"))
        call = self._calls_by_index.get(index)
        if call is None or (name and call["name"] and _starts_anew(call, call_id, function)):
            call = {"type": "function_call", "call_id": "", "name": "", "arguments": ""}
            self._calls_by_index[index] = call
            self._calls.append(call)
        call["call_id"] = call["call_id"] or call_id
        call["name"] = call["name"] or name
        call["arguments"] += arguments_of(function)


def _starts_anew(call: Json, call_id: str, function: Json) -> bool:
    if call_id and call["call_id"]:
        return bool(call_id != call["call_id"])
    return bool(arguments_of(function)) and decode(call["arguments"]) is not None
