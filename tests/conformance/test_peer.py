"""The peer passes the core level, which shows that those rules are the protocol's and not ours."""

import subprocess

import pytest

from tests import programs


@pytest.mark.big
def test_the_peer_passes_every_core_scenario(treadle):
    options = ["--level", "core", "--schema", programs.peer_schema(), "--jobs", "2"]
    kit = [treadle, "conformance", *options, "--", programs.peer(), "app-server"]
    done = subprocess.run([*programs.loopback_only(), *kit], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
