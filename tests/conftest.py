"""Fixtures for black-box tests: the real server process on a scripted model."""

import gc
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryFile

import pytest

from protocol.conformance.invariants import check_rig
from protocol.conformance.rig import Rig
from protocol.conformance.schemas import OwnTypes, SchemaFolder
from tests import programs
from tests.disk import Disk
from tests.machines import USERS, run_as
from tests.repeats import first_or_all
from tests.shared_servers import SharedServers
from tests.warm_starts import WarmStarts

PASSED = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption(
        "--cold-starts", action="store_true", help="run the executable for each server"
    )
    parser.addoption(
        "--peer-schema", action="store_true", help="check transcripts against the peer's schema too"
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The providers' SDKs make very many objects, which every search for garbage would visit."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def shares_server(test):
    marks = {mark.name for mark in test.iter_markers()}
    if "command" in test.fixturenames or test.config.getoption("--cold-starts"):
        return False
    return "shared_server" in marks and not marks & {"own_server", "big"}


@pytest.fixture(scope="session")
def treadle():
    """The path of the `treadle` executable, with the sandbox that it prefers installed."""
    if sys.platform == "linux":
        programs.apt("bwrap", "bubblewrap")
    return str(Path(sys.executable).with_name("treadle"))


@pytest.fixture(scope="session")
def schemas(request):
    if request.config.getoption("--peer-schema"):
        return [OwnTypes(), SchemaFolder(programs.peer_schema())]
    return [OwnTypes()]


@pytest.fixture(scope="session")
def server_launcher(request, treadle):
    """What starts a rig's servers. Elsewhere than on Linux, a fork is not safe to go on with."""
    is_worth_it = len(request.session.items) > 40
    if request.config.getoption("--cold-starts") or sys.platform != "linux" or not is_worth_it:
        yield subprocess.Popen
    else:
        with closing(WarmStarts(treadle)) as warm_starts:
            yield warm_starts


@pytest.fixture(scope="session")
def shared_servers(treadle, server_launcher):
    with closing(SharedServers([treadle, "app-server"], server_launcher)) as servers:
        yield servers


@pytest.fixture
def rig(request, treadle, schemas, server_launcher, shared_servers):
    """Scratch folders and a scripted model. Its servers' transcripts are checked at the end."""
    test = request.node
    if shares_server(test):
        provided = shared_servers.lend(lambda: test.stash.get(PASSED, False))
    else:
        provided = Rig([treadle, "app-server"], server_launcher)
    with provided as rig:
        yield rig
        rig.close()
        if violations := check_rig(rig, schemas):
            pytest.fail("\n\n".join(map(str, violations)), pytrace=False)


@pytest.fixture
def command(rig, treadle, server_launcher):
    """Runs `treadle` with these arguments to its end, as `subprocess.run` would."""

    def run(*arguments, input="", cwd=rig.workspace):
        words = [treadle, *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with TemporaryFile("w+") as errors:
            process = server_launcher(words, cwd=cwd, env=rig.env, stderr=errors, **pipes)
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(input.encode())
            with process.stdout:
                output = process.stdout.read().decode()
            status = process.wait()
            errors.seek(0)
            return subprocess.CompletedProcess(words, status, output, errors.read())

    return run


@pytest.fixture
def model(rig):
    return rig.model


@pytest.fixture
def disk(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path.resolve() / "user"))
    return Disk(tmp_path.resolve())


@pytest.fixture(params=first_or_all(USERS))
def user(request, rig):
    """The server runs as this user, who owns all that the test wrote before starting it."""
    run_as(rig, request.param)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.when == "call":
        item.stash[PASSED] = report.passed
    if report.failed and report.when == "call" and (rig := item.funcargs.get("rig")):
        for server in rig.servers:
            report.sections.append(("end of the transcript", server.transcript.around(before=30)))
            report.sections.append(("server's stderr", server.stderr))
    return report
