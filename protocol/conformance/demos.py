"""Scripted models for trying a client on the real server: `treadle app-server --scenario NAME`.

A demo is a list of directives, one to a line, such as `run: ls`. `echo` takes them from the user's
message, and every other demo plays fixed ones. The place in the list is read from each request's
own history, so a demo holds across threads, steering, restarts and forks.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from .exchange import ModelRequest, is_output, text_of
from .expect import Json
from .model import ScriptedModel
from .replies import Hold, Reply, call, cut, fail, patch, run, say, search, think

DEMOS = {
    "echo": None,
    "hello": "think: A greeting is in order.\nsay: Hello from the **scripted** model.",
    "command": "run: echo hello && pwd",
    "approval": "escalate: echo approved",
    "patch": "write: treadle-demo.txt Hello from the scripted model.",
    "plan": "plan: Read the code; Make the change; Run the tests",
    "question": "ask: Which colour? | Red | Blue",
    "slow": "slow:",
    "retry": "retry:\nsay: The second try went through.",
    "failure": "fail: The scripted model refuses this request.",
}

SLOW_TEXT = " ".join(f"word{number}" for number in range(1, 201))
SLOW_PACE = 0.1


@contextmanager
def serve_demo(name: str) -> Iterator[list[str]]:
    """Serve a demo, and yield the `-c` values that lead to it. ValueError for an unknown name."""
    if name not in DEMOS:
        raise ValueError(f"there is no scenario {name!r}; choose from {', '.join(DEMOS)}")
    with ScriptedModel(record=False) as model:
        model.always(Demo(DEMOS[name]))
        yield model.overrides


class Demo:
    """A reply for `ScriptedModel.always`. With no script, it follows the user's message."""

    def __init__(self, script: str | None = None) -> None:
        self._script = script
        self._dropped: set[int] = set()  # the requests that `retry:` has cut once

    def __call__(self, request: ModelRequest) -> Reply:
        history = request.input[::-1]
        since = list(takewhile(lambda item: not _is_from_user(item), history))
        message = "".join(map(text_of, history[len(since) :][:1]))
        directives = _parse(self._script or message)
        if not directives:
            return _say(f"You said: {message}")
        outputs = [text_of(item) for item in since if is_output(item)]
        calls, steps = 0, []
        for verb, argument in directives:
            if calls == len(outputs):
                steps.append(self._step(verb, argument, request))
            calls += verb in CALLS
        return steps or _say(f"The last tool said:\n\n````\n{outputs[0].strip()}\n````")

    def _step(self, verb: str, argument: str, request: ModelRequest) -> Reply:
        if verb == "retry":
            first = hash(request.raw) not in self._dropped
            self._dropped.add(hash(request.raw))
            return say("This try will be cut", cut()) if first else []
        if verb == "recall":
            found = [text for text in map(text_of, request.input) if argument in text]
            return _say("\n\n".join(text for text in found if "recall:" not in text) or "Nothing.")
        return (SPEECH | CALLS)[verb](argument)


def _is_from_user(item: Json) -> bool:
    """A server's own notes to the model also have the user's role, but they are whole tags."""
    note = re.fullmatch(r"<(\w+)[^>]*>.*</\1>\s*", text_of(item), re.DOTALL)
    return item.get("role") == "user" and not note


def _parse(script: str) -> list[tuple[str, str]]:
    verbs = "|".join([*SPEECH, *CALLS, "retry", "recall"])
    pattern = rf"(\*\*\* Begin Patch\n(?s:.*?)\*\*\* End Patch)|^({verbs}):[ \t]*(.*)$"
    found = re.findall(pattern, script, re.MULTILINE)
    return [("patch", block) if block else (verb, rest.strip()) for block, verb, rest in found]


def _lines(argument: str) -> str:
    return argument.replace("\\n", "\n")


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _say(text: str, pace: float = 0) -> Reply:
    return say(*_words(text), pace=pace)


def _write(argument: str) -> Reply:
    path, _, text = argument.partition(" ")
    return patch("\n+".join([f"*** Add File: {path}", *_lines(text).split("\n")]))


def _plan(argument: str) -> Reply:
    states = iter(["completed", "in_progress"])
    steps = [{"step": s.strip(), "status": next(states, "pending")} for s in argument.split(";")]
    return call("update_plan", {"plan": steps})


def _ask(argument: str) -> Reply:
    question, *labels = (part.strip() for part in argument.split("|"))
    options = [{"label": label, "description": f"Choose {label}"} for label in labels]
    asked = {"id": "answer", "header": "Question", "question": question, "options": options}
    return call("request_user_input", {"questions": [asked]})


def _call(argument: str) -> Reply:
    name, _, arguments = argument.partition(" ")
    return call(name, arguments or "{}")


def _many(argument: str) -> Reply:
    return [say(f"Message {n + 1}") for n in range(int(argument) if argument.isdecimal() else 100)]


# These stay within one response.
SPEECH: dict[str, Callable[[str], Reply]] = {
    "say": lambda text: _say(_lines(text)),
    "slow": lambda text: _say(_lines(text) or SLOW_TEXT, SLOW_PACE),
    "hang": lambda text: say(_lines(text) or "Waiting to be stopped.", Hold()),
    "think": lambda text: think(_words(_lines(text))),
    "search": search,
    "propose": lambda text: _say(f"<proposed_plan>\n{_lines(text)}\n</proposed_plan>"),
    "many": _many,
    "fail": lambda text: fail("invalid_prompt", text or "The scripted model failed on request."),
}
# Each of these ends a response with one tool call.
CALLS: dict[str, Callable[[str], Reply]] = {
    "run": run,
    "escalate": lambda command: run(command, escalate="The demo asks for approval."),
    "patch": lambda body: patch(_lines(body) if "\n" not in body else body),
    "write": _write,
    "plan": _plan,
    "ask": _ask,
    "call": _call,
}
