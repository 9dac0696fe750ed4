"""Whatever happens to a thread, each of its requests extends the one before."""

import itertools
import random

import pytest

from protocol.conformance.replies import Hold, call, cut, http_error, patch, run, say, think
from tests.agent.histories import assert_extends, assert_valid
from tests.repeats import first_or_all

STEPS = 30
SANDBOXES = [{"type": "readOnly"}, {"type": "workspaceWrite"}, {"type": "dangerFullAccess"}]
# The dates in these zones always differ.
ZONES = ["AAA+12", "BBB-13"]


class Player:
    def __init__(self, rig, chance):
        self.rig, self.chance = rig, chance
        self.thread = rig.thread(approvalPolicy="never")
        self.count = 0

    def text(self):
        self.count += 1
        return f"text {self.count} é\u2028"

    def turn(self):
        work = [
            lambda: [think(self.text()), run("echo hi")],
            lambda: [say(self.text()), run("echo a"), run("ls")],
            lambda: patch(f"*** Add File: file{self.count}.txt\n+{self.chance.random()}"),
            lambda: call("no_such_tool", "{broken"),
            lambda: [think(self.text()), cut()],
        ]
        replies = [self.chance.choice(work)() for _ in range(self.chance.randrange(3))]
        self.rig.model.script(*replies, [think(self.text()), say(self.text())])
        self.thread.run(self.text())

    def held_turn(self):
        hold = Hold()
        self.rig.model.script([think(self.text()), say("So far", hold, "never")])
        turn = self.thread.begin(self.text())
        turn.wait("item/agentMessage/delta")
        return turn

    def steer(self):
        turn = self.held_turn()
        turn.steer(self.text())
        turn.finish()

    def interrupt_stream(self):
        self.held_turn().interrupt()

    def interrupt_command(self):
        self.rig.model.script(run("sleep 60"))
        turn = self.thread.begin(self.text())
        turn.wait_item("commandExecution")
        turn.steer(self.text())
        turn.interrupt()

    def fail(self):
        self.rig.model.script(http_error(403, "Not today"))
        self.thread.run(self.text(), status="failed")

    def change_settings(self):
        folder = self.rig.write(f"{self.chance.choice('ab')}/keep", "").parent
        changes = [
            {"cwd": folder},
            {"sandboxPolicy": self.chance.choice(SANDBOXES)},
            {"effort": self.chance.choice(["low", "high"])},
            {"collaborationMode": self.mode()},
        ]
        self.thread.run(self.text(), **self.chance.choice(changes))

    def mode(self):
        return {"mode": self.chance.choice(["plan", "default"]), "settings": {"model": "gpt-5.5"}}

    def change_files(self):
        self.rig.write("AGENTS.md", self.chance.choice(["", self.text()]))
        skill = f"---\nname: tidy\ndescription: Tidies {self.count}\n---\nTidy up."
        self.rig.write(".agents/skills/tidy/SKILL.md", skill)
        self.rig.configure(developer_instructions=self.chance.choice([None, self.text()]))

    def restart(self):
        kill = self.chance.random() < 0.5
        if kill:
            self.held_turn()
        self.rig.env["TZ"] = self.chance.choice(ZONES)
        self.rig.restart(kill=kill)
        self.thread = self.rig.resume(self.thread)

    def fork(self):
        self.thread = self.thread.fork()


@pytest.mark.parametrize("seed", first_or_all(range(6)))
def test_each_request_extends_the_last(rig, seed):
    chance = random.Random(seed)
    player = Player(rig, chance)
    moves = [player.turn, player.steer, player.interrupt_stream, player.interrupt_command]
    moves += [player.fail, player.change_settings, player.change_files, player.restart, player.fork]
    player.turn()
    for move in chance.choices(moves, k=STEPS):
        move()
    player.turn()

    requests = rig.model.requests
    assert len(requests) > STEPS // 2
    for earlier, request in itertools.pairwise(requests):
        assert_valid(request)
        assert_extends(request, earlier)


def test_a_new_date_is_appended(rig):
    rig.env["TZ"] = ZONES[0]
    thread = rig.thread()
    thread.run()
    rig.env["TZ"] = ZONES[1]
    rig.restart()
    rig.resume(thread).run()

    first, second = rig.model.requests
    assert_extends(second, first)
    contexts = [text for text in second.messages("user") if "<current_date>" in text]
    assert len(set(contexts)) == len(contexts) == 2
