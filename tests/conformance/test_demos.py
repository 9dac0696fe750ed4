"""`treadle app-server --scenario NAME`: the real server, with no model, key or config."""

import subprocess

from protocol.conformance.checks import words
from protocol.conformance.demos import DEMOS, Demo

QUESTION = "item/tool/requestUserInput"
PLAN_MODE = {"mode": "plan", "settings": {"model": "gpt-5.5"}}


def start(rig, name):
    (rig.home / "config.toml").unlink()
    rig.start("--scenario", name).decide("accept")
    return rig.thread()


def test_echo_follows_the_directives_in_a_message(rig):
    thread = start(rig, "echo")
    assert thread.run("Hello there").text == "You said: Hello there"

    turn = thread.run("think: Hm\nsay: First\\nline\nwrite: a.txt one\\ntwo\nrun: cat a.txt")
    *steps, answer = map(words, turn.items()[1:])
    assert steps == ["reasoning", "First\nline", "fileChange", "commandExecution"]
    assert "one\ntwo" in answer

    thread.run("Please:\n*** Begin Patch\n*** Update File: a.txt\n@@\n-two\n+2\n*** End Patch")
    assert rig.read("a.txt") == "one\n2\n"
    assert thread.run("recall: Hello there").text == "Hello there\n\nYou said: Hello there"
    turn = thread.run("search: looms\nmany: 2\ncall: teleport {}\nsay: End")
    assert list(map(words, turn.items()[1:])) == ["webSearch", "Message 1", "Message 2", "End"]
    turn = thread.run("propose: 1. Dig", collaborationMode=PLAN_MODE)
    assert turn.item("plan")["text"].strip() == "1. Dig"

    turn = thread.begin("hang:")
    turn.wait("item/agentMessage/delta")
    turn.interrupt()
    assert rig.model.traffic == []


def test_a_fixed_demo_plays_whatever_the_message(rig):
    thread = start(rig, "hello")
    assert {thread.run(text).text for text in ("Hi", "fail: no")} == {
        "Hello from the **scripted** model."
    }


def test_every_fixed_demo_shows_what_its_name_says(rig):
    shown = {
        "hello": "+reasoning",
        "command": "item/commandExecution/outputDelta",
        "approval": "item/commandExecution/requestApproval",
        "patch": "turn/diff/updated",
        "plan": "turn/plan/updated",
        "question": QUESTION,
        "retry": "error",
        "failure": "error",
    }
    assert {*shown, "echo", "slow"} == set(DEMOS)
    rig.server.decide("accept")
    rig.server.answers[QUESTION] = {"answers": {"answer": {"answers": ["Red"]}}}
    for name, label in shown.items():
        rig.model.always(Demo(DEMOS[name]))
        mode = PLAN_MODE if name == "question" else None
        status = "failed" if name == "failure" else "completed"
        assert label in rig.thread().run(status=status, collaborationMode=mode).outline
    rig.model.always(Demo(DEMOS["slow"]))
    turn = rig.thread().begin()
    turn.wait("item/agentMessage/delta", delta="word2 ")
    turn.interrupt()


def test_an_unknown_demo_lists_the_choices(treadle):
    command = [treadle, "app-server", "--scenario", "nope"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 2
    assert "choose from echo, hello" in done.stderr
