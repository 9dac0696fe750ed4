"""Installs the programs that `big` tests need, once per machine, outside the checkout.

Every install holds a lock and is marked complete only at its end, so that parallel test workers
share one copy and an interrupted install is done again.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import pytest

from benchmarks.peer import LOOPBACK_ONLY, installed_peer

CACHE = Path.home() / ".cache" / "treadle-tests"


def cached(name, install, *key):
    """The folder that `install(folder)` fills. A different `key` gets a different folder."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:8]}"
    complete = folder.with_name(f"{folder.name}.complete")
    with _lock(folder.name):
        if not (complete.exists() and folder.exists()):
            complete.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            complete.touch()
    return folder


def conda(name, *packages):
    """The `bin` folder of an environment with these conda-forge packages, such as `nvim=0.12.2`."""

    def install(folder):
        if not shutil.which("micromamba"):
            pytest.fail(f"Install micromamba, through which this test gets {', '.join(packages)}.")
        channel = ["--override-channels", "--channel", "conda-forge"]
        with _lock("micromamba"):
            _run("micromamba", "create", "--yes", "--prefix", folder, *channel, *packages)

    return cached(name, install, *packages) / "bin"


def node():
    """The `bin` folder of Node 22 and its npm."""
    return conda("node", "nodejs=22")


def uv():
    """The `bin` folder of uv."""
    return conda("uv", "uv")


def npm(name, *packages, optional=False):
    """A folder whose `node_modules` has these packages, and their `optional` dependencies if so."""

    def install(folder):
        folder.mkdir()
        (folder / "package.json").write_text('{"private": true}\n')
        options = [
            *["--omit=optional"] * (not optional),
            "--no-audit",
            "--no-fund",
            "--prefix",
            folder,
        ]
        _run("npm", "install", *options, *packages, env=os.environ | {"PATH": path_with(node())})

    return cached(name, install, *packages, *["optional"] * optional)


def apt(program, *packages):
    """The path of `program`, installing these Debian packages if it is not on PATH."""
    with _lock("apt"):
        if not shutil.which(program):
            if not shutil.which("apt-get"):
                pytest.fail(f"Install {program}, which this test needs.")
            root = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
            apt_get = [*root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
            _run(*apt_get, "update")
            _run(*apt_get, "install", "--yes", "--no-install-recommends", *(packages or [program]))
    return shutil.which(program)


def path_with(*folders):
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])


def loopback_only():
    """`LOOPBACK_ONLY`, with what it needs installed."""
    apt("ip", "iproute2")
    return LOOPBACK_ONLY


def peer():
    return installed_peer() or pytest.fail("The peer is not installed: run scripts/test --all.")


def peer_schema(experimental=True):
    """A folder with the JSON Schema that the peer generates."""

    def generate(folder):
        home = folder / "home"
        home.mkdir(parents=True)
        command = [peer(), "app-server", "generate-json-schema", "--out", folder]
        command += ["--experimental"] if experimental else []
        _run(*loopback_only(), *command, env=os.environ | {"CODEX_HOME": str(home)})
        shutil.rmtree(home)

    name = "peer-schema" if experimental else "peer-stable-schema"
    return cached(name, generate, version("openai-codex-cli-bin"))


@contextmanager
def _lock(name):
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _run(*command, env=None):
    print("Running", *command, file=sys.stderr)
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")
        pytest.fail(f"{command[0]} ended with status {done.returncode}:\n{output[-4000:]}")
