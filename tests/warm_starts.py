"""Starts servers and commands by forking a process that has already imported Treadle.

Importing takes longer than most tests do. Each test still gets a process of its own that runs the
real entry point, and shares nothing with another. With `--cold-starts`, as in `scripts/test --all`,
each starts the executable itself.
"""

import contextlib
import gc
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
from importlib import import_module

# Python reads these as it starts, so a fork cannot take other values.
READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
LOADED_LATE = ("anyio._backends._asyncio", "dotenv", "httpcore", "tree_sitter")
NOT_LOADED = ("app_server.__main__", "app_server.model.embedded.", "protocol.conformance")


class WarmStarts:
    """Stands in for `subprocess.Popen`, to which it leaves every other command."""

    def __init__(self, executable):
        self._executable = executable
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._parent = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)

    def __call__(self, command, *, cwd, env, stderr, **options):
        if command[0] != self._executable or _read_at_start(env) != _read_at_start(os.environ):
            return subprocess.Popen(command, cwd=cwd, env=env, stderr=stderr, **options)
        order = json.dumps([command, str(cwd), env], default=str).encode()
        (stdin, to_stdin), (from_stdout, stdout), (news, to_news) = os.pipe(), os.pipe(), os.pipe()
        socket.send_fds(self._line, [order], [stdin, stdout, stderr.fileno(), to_news])
        for descriptor in (stdin, stdout, to_news):
            os.close(descriptor)
        return Forked(to_stdin, from_stdout, news)

    def close(self):
        self._line.close()
        self._parent.wait()


class Forked:
    """As much of `Popen` as tests use. `news` gives the process id, and later the exit status."""

    def __init__(self, stdin, stdout, news):
        self.stdin, self.stdout = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")
        self._news = os.fdopen(news, "rb", buffering=0)
        self.pid, self.returncode = int(self._news.readline()), None

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._news], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired("treadle", timeout)
            with self._news:
                self.returncode = int(self._news.readline())
        return self.returncode

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


def _load():
    for name in ("app_server", "protocol"):
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            if not module.name.startswith(NOT_LOADED):
                import_module(module.name)
    for name in LOADED_LATE:
        import_module(name)
    kinds = [import_module("pydantic").BaseModel]
    for kind in kinds:
        kinds += kind.__subclasses__()
        if kind.__module__.startswith(("app_server.", "protocol.")):
            kind.model_rebuild()
    tools = import_module("app_server.tools.base")
    for tool in [each for each in gc.get_objects() if type(each) is tools.Tool]:
        tools.schema_of(tool.arguments)  # It keeps the result.
    gc.freeze()


def _await_order():
    """Returns in each new server, and exits in the process that they are forked from."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as line:
        while (received := socket.recv_fds(line, 1 << 20, 4))[0]:
            if os.fork() == 0:
                return json.loads(received[0]), received[1]
            for descriptor in received[1]:
                os.close(descriptor)
    os._exit(0)


def _become_server(command, cwd, env, streams, news):
    """The parent stays, only to report the exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    pid = os.fork()
    for target, descriptor in enumerate(streams):
        if pid == 0:
            os.dup2(descriptor, target)
        os.close(descriptor)
    if pid:
        os.write(news, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.setpgid(0, 0)
    os.write(news, b"%d\n" % os.getpid())
    os.close(news)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command


def _run_entry_point():
    try:
        return import_module("app_server.cli.main").main()
    except SystemExit as ending:
        if isinstance(ending.code, int):
            return ending.code
        raise
    finally:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()


if __name__ == "__main__":
    _load()
    order, (*streams, news) = _await_order()
    _become_server(*order, streams, news)
    # Taking the interpreter apart would copy all the memory that it shares with its parent.
    os._exit(_run_entry_point())
