"""Packages that are hard-linked from the user's cache."""

import os

import pytest

from protocol.conformance.commands import execute, writable
from protocol.conformance.replies import patch

pytestmark = pytest.mark.shared_server

LAYOUTS = {
    "venv": (".venv/pyvenv.cfg", ".venv/lib/python3/site-packages"),
    "conda": (
        ".pixi/envs/default/conda-meta/history",
        ".pixi/envs/default/lib/python3/site-packages",
    ),
    "pnpm": ("node_modules/.pnpm/lock.yaml", "node_modules/.pnpm"),
}


def install(rig, folder, name):
    cached = rig.write(rig.outside / name, "old\n")
    cached.chmod(0o755)
    (rig.workspace / folder / name).mkdir(parents=True)
    os.link(cached, rig.workspace / folder / name / "code")
    return cached, f"{folder}/{name}/code"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_does_not_reach_the_cache(rig, layout):
    marker, folder = LAYOUTS[layout]
    rig.write(marker, "")
    thread = writable(rig)
    cached, path = install(rig, folder, "first")
    execute(rig, thread, f"echo more >>{path}")
    assert (cached.read_text(), rig.read(path)) == ("old\n", "old\nmore\n")
    assert os.access(rig.workspace / path, os.X_OK)

    cached, path = install(rig, folder, "later")
    rig.model.script(patch(f"*** Update File: {path}\n@@\n-old\n+new"))
    thread.run()
    assert (cached.read_text(), rig.read(path)) == ("old\n", "new\n")
