"""What is imported before the first reply, and before the first delta."""

import re

from protocol.conformance.replies import Hold, say

BEFORE_A_TURN = {"pydantic", "pydantic_core", "httpx", "sqlite3"}
ON_FIRST_USE = {"mcp", "pygls", "tree_sitter", "websockets", "authlib", "yaml", "tomlkit", "numpy"}
ON_FIRST_USE |= {
    "PIL",
    "watchfiles",
    "jsonschema",
    "frizbee",
    "rich",
    "click.core",
    "soupsieve.css_parser",
    "genai_prices",
    "app_server.model.wires.chat",
    "app_server.model.wires.anthropic",
}


def imported(log):
    """The log also names a package whose import was refused, but then none of its modules."""
    return set(re.findall(r"^import time:.*\| +([\w.]+)", log, re.MULTILINE))


def test_heavy_packages_wait_until_they_are_needed(rig):
    rig.env["PYTHONPROFILEIMPORTTIME"] = "1"
    server = rig.spawn()
    server.refusal("thread/list")
    assert "anyio" in imported(server.stderr)
    assert imported(server.stderr) & (BEFORE_A_TURN | ON_FIRST_USE) == set()

    server.initialize()
    logs = []
    rig.model.when(lambda request: logs.append(server.stderr), [])
    rig.thread().run()
    assert imported(logs[0]) & (BEFORE_A_TURN | ON_FIRST_USE) == BEFORE_A_TURN


def test_model_data_is_loaded_only_after_the_first_answer(rig):
    rig.env["PYTHONPROFILEIMPORTTIME"] = "1"
    rig.model.script(say("Hel", hold := Hold(), "lo"))
    turn = rig.thread(model="kimi-k3").begin()
    turn.wait("item/agentMessage/delta")
    assert imported(rig.server.stderr) & ON_FIRST_USE == set()

    hold.release()
    usage = turn.finish().sent("thread/tokenUsage/updated")[0]["tokenUsage"]
    assert usage["modelContextWindow"] == 1_048_576
    assert "genai_prices" in imported(rig.server.stderr)


def test_a_module_in_the_workspace_is_never_imported(rig):
    rig.write("httpx.py", "raise SystemExit('imported from the workspace')")
    rig.env["PYTHONPATH"] = "."

    assert rig.thread().run().text == "Done."
