"""Random work by two threads, the user, git and SIGKILL, and then undo and redo.

Every line that anyone writes is unique, and says who wrote it. So whatever the files have become,
it can be told whose lines are missing, and whose are left.
"""

import gzip
import random
import re
from contextlib import suppress

import pytest

from protocol.conformance.replies import patch, run
from protocol.conformance.scenarios.undo import UNDO, restore, wait_for_release
from tests.repeats import first_or_all

FILES = ["a", "src/b", "src/c", "nested/d", ".env", "cache/e", "build/deep/f", "build/kept", "big"]
LIMIT = 20_000


class World:
    def __init__(self, rig, seed):
        self.rig, self.rng, self.count, self.turns = rig, random.Random(seed), 0, []
        self.written_to = {}
        rig.configure(checkpoints={"max_file_bytes": LIMIT})
        rig.write(".gitignore", ".env\ncache\nbuild\n")
        for name in FILES:
            rig.write(name, self.line("user") + "\n" * (2 * LIMIT if name == "big" else 3))
        rig.git("add", "--force", "a", "src", "build/kept")
        rig.git("commit", "--quiet", "-m", "Begin")
        rig.git("init", "--quiet", "--template=", "nested")
        rig.start(treadle=UNDO)
        self.threads = [rig.thread(sandbox="workspace-write", approvalPolicy="never") for _ in "ab"]
        for thread in self.threads:
            thread.run()  # Only a thread with a turn is stored.

    def line(self, author):
        self.count += 1
        return f"{author}-{self.count}"

    def lines(self):
        """Where each line is, also inside an archive."""
        found = {}
        for path in self.rig.workspace.rglob("*"):
            if path.is_file() and ".git" not in path.parts:
                data = path.read_bytes()
                with suppress(gzip.BadGzipFile):
                    data = gzip.decompress(data)
                for line in re.findall(r"\w+-\d+", data.decode(errors="replace")):
                    found.setdefault(line, set()).add(str(path.relative_to(self.rig.workspace)))
        return found

    def some_file(self):
        names = {name for places in self.lines().values() for name in places}
        return self.rng.choice(sorted(name for name in names if not name.endswith(".gz")))

    def script(self):
        name, new, line = self.some_file(), f"new{self.count}", self.line(f"turn{len(self.turns)}")
        self.written_to[line] = {name, new, f"made/{new}/x"}
        return self.rng.choice(
            [
                f"echo {line} >> {name}",
                f"sed -i '$a {line}' {name}",
                f"mkdir -p made/{new} && echo {line} > made/{new}/x",
                f"mv {name} {new} && echo {line} >> {new}",
                f"gzip {name}",
                f"cp {name} {new} && rm {name}",
                f"git status --short >/dev/null; git show HEAD:a > {new}; echo {line} >> {new}",
            ]
        )

    def save(self):
        """The user writes at the top of a file, where no turn does, or makes a new one."""
        name = self.some_file() if self.rng.random() < 0.7 else f"mine{self.count}"
        text = f"{self.line('user')}\n\n\n{self.rig.read(name) or ''}"
        if self.rng.random() < 0.5:
            self.rig.write(name, text)
        else:
            self.rig.write(f"{name}~", text).replace(self.rig.workspace / name)

    def git(self):
        self.rig.git("add", "--force", "--", ".", ":!nested", ":!build/deep")
        self.rig.git("commit", "--quiet", "--allow-empty", "-m", "More")

    def short_turn(self, thread=None):
        name, line = self.some_file(), self.line(f"turn{len(self.turns)}")
        self.written_to[line] = {name, f"moved{self.count}"}
        move = self.rng.choice(["", f"*** Move to: moved{self.count}\n"])
        edit = patch(f"*** Update File: {name}\n{move}@@\n+{line}")
        self.rig.model.script(self.rng.choice([edit, run(self.script()), run(self.script())]))
        self.turns.append((thread or self.rng.choice(self.threads)).run())

    def long_turn(self):
        rig, (ours, other) = self.rig, self.rng.sample(self.threads, 2)
        (rig.outside / "go").unlink(missing_ok=True)
        script = f"({self.script()}; {wait_for_release(rig)}; {self.script()}) 2>/dev/null"
        rig.model.script(run(script, yield_time_ms=60_000))
        self.turns.append(turn := ours.begin())
        turn.wait("item/commandExecution/outputDelta")
        for _ in range(2):
            self.rng.choice([self.save, self.save, lambda: self.short_turn(other)])()
        if self.rng.random() < 0.3:
            rig.restart(kill=True, treadle=UNDO)
            self.threads = [rig.resume(thread) for thread in self.threads]
        else:
            rig.write(rig.outside / "go", "")
            turn.finish()


@pytest.mark.parametrize("seed", first_or_all(range(4)))
def test_undo_loses_nothing_of_anyone_elses_and_lists_what_it_leaves(rig, seed):
    world = World(rig, seed)
    rng = world.rng
    for _ in range(8):
        rng.choice([world.short_turn, world.long_turn, world.long_turn, world.save, world.git])()
    order = list(enumerate(world.turns))[::-1]
    if seed % 2:
        rng.shuffle(order)
    at_the_end, left_by_others = world.lines(), set()
    for number, turn in order:
        own, before = f"turn{number}-", world.lines()
        outcome, after = restore(rig, turn), world.lines()
        assert {x for x in before.keys() - after.keys() if not x.startswith(own)} == set(), outcome
        listed = [*outcome.get("skipped", ()), *outcome.get("conflicts", ())]
        # A copy that a later turn made of a line is that turn's to take back or to list.
        copies = {x for x, places in after.items() if places <= left_by_others}
        left_by_others.update(listed)
        for line in (line for line in after.keys() - copies if line.startswith(own)):
            # Another turn may have moved it since, so it is listed where it was written.
            places = after[line] | world.written_to[line]
            assert any(f"{x}/".startswith(f"{y}/") for x in places for y in listed), (line, outcome)
    for _, turn in reversed(order):
        before = world.lines()
        restore(rig, turn, "redo")
        assert before.keys() <= world.lines().keys()
    assert world.lines() == at_the_end
