"""Have a server record and partly undo two turns, and dump its store and checkpoints as text.

Run `python -m tests.store.write_checkpoints VERSION TREADLE` once for each new format of
checkpoints, where TREADLE is the executable that writes it. An old dump is never remade.
"""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from protocol.conformance.replies import patch, run, say
from protocol.conformance.rig import Rig
from protocol.conformance.scenarios.undo import UNDO, restore
from tests.store.write_format import dump_store

BEFORE = {"kept.txt": "one\n", "gone.txt": "old\n"}
AFTER = {"kept.txt": "two\n", "new/made.txt": "made\n"}


def fill(rig):
    for name, text in BEFORE.items():
        rig.write(name, text)
    rig.start(treadle=UNDO)
    thread = rig.thread(sandbox="workspace-write")
    edit = patch("*** Update File: kept.txt\n@@\n-one\n+two")
    command = run("rm gone.txt; mkdir new; echo made > new/made.txt")
    rig.model.script(edit, command, say("Done."), patch("*** Add File: undone.txt\n+undone"))
    thread.run("Change things.")
    restore(rig, thread.run("Add one more."))
    rig.server.close()


def dump_checkpoints(rig):
    """Input for `git fast-import`, with texts marked by their end, so that paths can be changed."""
    git = ["git", "--git-dir", rig.home / "treadle/checkpoints/store.git"]
    rest = subprocess.check_output([*git, "fast-export", "--all"], text=True)
    while found := re.search(r"^data (\d+)\n", rest, re.MULTILINE):
        end = found.end() + int(found[1])
        text = rest[found.end() : end].removesuffix("\n").replace(str(rig.root), "/gone")
        yield f"{rest[: found.start()]}data <<END\n{text}\nEND\n"
        rest = rest[end:]
    yield rest


def main(version, treadle):
    stem = Path(__file__).parent / f"formats/checkpoints-{version}"
    with Rig([treadle, "app-server"]) as rig:
        fill(rig)
        with stem.with_suffix(".git.txt").open("x", encoding="utf-8") as file:
            file.writelines(dump_checkpoints(rig))
        with closing(sqlite3.connect(rig.home / "treadle/threads.sqlite")) as connection:
            dump_store(connection, rig, stem.with_suffix(".sql"))


if __name__ == "__main__":
    main(*sys.argv[1:])
