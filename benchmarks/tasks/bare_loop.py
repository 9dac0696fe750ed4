"""The baseline: the loop that anyone would write, with `bash`, `read`, `edit` and `write`."""

import json
import sys

import httpx

from benchmarks.tasks.attempt import MAX_STEPS, Attempt, Endpoint
from benchmarks.tasks.workspace import run_confined
from protocol.conformance.expect import Json
from protocol.conformance.rig import Rig

LONGEST_OUTPUT = 8000
INSTRUCTIONS = (
    "You are a coding agent. Use the tools to do the user's task in the project at {}. "
    "That is the working directory, so use relative paths. Read a file before you edit it. "
    "When the task is done, answer briefly."
)
TOOLS = {
    "bash": ("Run a bash command and return its output.", ["command"]),
    "read": ("Read a file.", ["path"]),
    "edit": (
        "Replace old_string, which must occur exactly once in the file, with new_string.",
        ["path", "old_string", "new_string"],
    ),
    "write": ("Create or overwrite a file.", ["path", "content"]),
}
# The tools are a program of their own, so that all four run confined.
_TOOL_PROGRAM = """
import json, pathlib, subprocess, sys

def bash(command):
    code = subprocess.run(["bash", "-c", command]).returncode
    return f"Exit code: {code}"

def read(path):
    return pathlib.Path(path).read_text()

def edit(path, old_string, new_string):
    text = read(path)
    if (count := text.count(old_string)) != 1:
        return f"Error: old_string occurs {count} times in {path}, and must occur exactly once."
    write(path, text.replace(old_string, new_string))
    return f"Edited {path}."

def write(path, content):
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(path).write_text(content)
    return f"Wrote {path}."

try:
    tool = {each.__name__: each for each in (bash, read, edit, write)}[sys.argv[1]]
    print(tool(**json.load(sys.stdin)), end="")
except Exception as error:
    print(f"{type(error).__name__}: {error}", end="")
"""


def run_bare_loop(endpoint: Endpoint, rig: Rig, request: str) -> Attempt:
    messages: list[Json] = [
        {"role": "system", "content": INSTRUCTIONS.format(rig.workspace)},
        {"role": "user", "content": request},
    ]
    attempt = Attempt(transcript=messages)
    while attempt.steps < MAX_STEPS:
        response = _ask(endpoint, messages)
        attempt.steps += 1
        if response.is_error:
            messages.append({"error": response.text})
            break
        reply = response.json()
        attempt.input_tokens += reply["usage"]["prompt_tokens"]
        attempt.output_tokens += reply["usage"]["completion_tokens"]
        messages.append(message := reply["choices"][0]["message"])
        attempt.answer = message.get("content") or attempt.answer
        if not message.get("tool_calls"):
            break
        for call in message["tool_calls"]:
            output = _run_tool(rig, call["function"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return attempt


def _ask(endpoint: Endpoint, messages: list[Json]) -> httpx.Response:
    return httpx.post(
        f"{endpoint.url}/chat/completions",
        headers={"Authorization": f"Bearer {endpoint.key}"},
        json={"model": endpoint.model, "messages": messages, "tools": list(map(_spec, TOOLS))},
        timeout=None,
    )


def _spec(name: str) -> Json:
    description, arguments = TOOLS[name]
    properties = {argument: {"type": "string"} for argument in arguments}
    parameters = {"type": "object", "properties": properties, "required": arguments}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def _run_tool(rig: Rig, function: Json) -> str:
    try:
        json.loads(function["arguments"])
    except ValueError as error:
        function["arguments"] = "{}"  # The server would refuse a history that held them.
        return f"Error: the arguments are not valid JSON: {error}"
    command = [sys.executable, "-I", "-c", _TOOL_PROGRAM, function["name"]]
    return run_confined(rig, command, function["arguments"])[1][:LONGEST_OUTPUT]
