"""The one task that every real model and server is given, and what must come of it."""

import json
import subprocess

from tests.embedded import TASK

NOTE = "The spare key is under the blue flowerpot."


def read_the_note(rig, treadle, *arguments):
    """Runs the task with `treadle exec`. Returns each request's token usage, and stderr."""
    rig.write("notes.txt", f"{NOTE}\n")
    command = [treadle, "exec", "--notifications", *arguments, TASK]
    done = subprocess.run(
        command, cwd=rig.workspace, env=rig.env, input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr + done.stdout[-3000:]
    messages = [json.loads(line) for line in done.stdout.splitlines()]

    def sent(method, member):
        return [each["params"][member] for each in messages if each.get("method") == method]

    items = sent("item/completed", "item")
    outputs = [item["aggregatedOutput"] for item in items if item["type"] == "commandExecution"]
    assert outputs[:1] == [f"{NOTE}\n"], items
    assert "blue flowerpot" in items[-1]["text"]
    return sent("thread/tokenUsage/updated", "tokenUsage"), done.stderr


def assert_second_request_was_cached(usages):
    first, second = (usage["last"] for usage in usages[:2])
    # llama.cpp always works out a prompt's last token anew.
    assert second["cachedInputTokens"] >= first["inputTokens"] - 1 > 100
