"""Runs a server and spoils its output in one way: corrupting_proxy.py FAULT SERVER COMMAND..."""

import json
import subprocess
import sys


def is_item(message, stage, kind):
    return message.get("method") == f"item/{stage}" and message["params"]["item"]["type"] == kind


def is_method(name):
    return lambda message: message.get("method") == name


def drop(applies):
    return lambda messages: (message for message in messages if not applies(message))


def double(applies):
    return lambda messages: (m for m in messages for _ in range(2 if applies(m) else 1))


def change(applies, edit):
    def spoil(messages):
        for message in messages:
            if applies(message):
                edit(message["params"])
            yield message

    return spoil


def delay(applies, until):
    def spoil(messages):
        held = []
        for message in messages:
            if applies(message):
                held.append(message)
                continue
            yield message
            if until(message):
                yield from held
                held.clear()

    return spoil


def print_a_banner(messages):
    yield "Welcome!"
    yield from messages


def fall_silent_at_the_turns_end(messages):
    for message in messages:
        if message.get("method") == "turn/completed":
            return
        yield message


FAULTS = {
    "banner": print_a_banner,
    "missing-field": change(is_method("item/completed"), lambda p: p.pop("completedAtMs")),
    "doubled-reply": double(lambda message: "thread" in message.get("result", {})),
    "dropped-reply": drop(lambda message: "userAgent" in message.get("result", {})),
    "dropped-turn-end": fall_silent_at_the_turns_end,
    "doubled-turn-end": double(is_method("turn/completed")),
    "second-turn-id": change(is_method("turn/started"), lambda p: p["turn"].update(id="other")),
    "swapped-order": delay(
        lambda message: is_item(message, "started", "userMessage"), is_method("item/completed")
    ),
    "dropped-completion": drop(lambda message: is_item(message, "completed", "agentMessage")),
    "wrong-text": change(is_method("item/agentMessage/delta"), lambda p: p.update(delta="?")),
    "wrong-output": change(
        is_method("item/commandExecution/outputDelta"), lambda p: p.update(delta="?")
    ),
    "never-resolved": drop(is_method("serverRequest/resolved")),
    "late-reply": delay(lambda m: "turn" in m.get("result", {}), is_method("turn/started")),
    "raw-separators": lambda messages: (json.dumps(m, ensure_ascii=False) for m in messages),
}

if __name__ == "__main__":
    with subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE) as server:
        for message in FAULTS[sys.argv[1]](map(json.loads, server.stdout)):
            line = message if isinstance(message, str) else json.dumps(message)
            sys.stdout.buffer.write(line.encode() + b"\n")
            sys.stdout.buffer.flush()
        server.terminate()
