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
import time
from importlib import import_module

# Python reads these as it starts, so a fork cannot take other values.
READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_")
LOADED_LATE = (
    *("anyio._backends._asyncio", "anyio._core._signals", "dotenv", "httpcore"),
    *("genai_prices.data", "genai_prices.data_snapshot", "yaml", "tree_sitter", "tree_sitter_bash"),
)
NOT_LOADED = ("app_server.__main__", "app_server.model.embedded.", "protocol.conformance")


class WarmStarts:
    """Stands in for `subprocess.Popen`, to which it leaves every other command."""

    def __init__(self, executable):
        self._executable = executable
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._parent = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)

    def __call__(self, command, *, cwd, env, stdin, stdout, stderr, **options):
        """Stdin and stdout are both `PIPE`, or else all three streams are one terminal."""
        if command[0] != self._executable or _read_at_start(env) != _read_at_start(os.environ):
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            return subprocess.Popen(command, cwd=cwd, env=env, **streams, **options)
        order = json.dumps([command, str(cwd), env], default=str).encode()
        if stdin == subprocess.PIPE:
            (stdin, to_stdin), (from_stdout, stdout) = os.pipe(), os.pipe()
            theirs = [stdin, stdout, os.dup(stderr.fileno())]
            ours = os.fdopen(to_stdin, "wb"), os.fdopen(from_stdout, "rb")
        else:
            theirs, ours = [os.dup(each) for each in (stdin, stdout, stderr)], (None, None)
        news, to_news = os.pipe()
        socket.send_fds(self._line, [order], [*theirs, to_news])
        for descriptor in (*theirs, to_news):
            os.close(descriptor)
        return Forked(*ours, news)

    def close(self):
        self._line.close()
        self._parent.wait()


class Forked:
    """As much of `Popen` as tests use. `news` gives the process id, and later the exit status."""

    def __init__(self, stdin, stdout, news):
        self.stdin, self.stdout = stdin, stdout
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
        if self.poll() is None:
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
    running = {}  # By a descriptor that is readable once a server has ended: its id and `news`.
    with socket.socket(fileno=os.dup(0)) as line:
        while ready := select.select([line, *running], [], [])[0]:
            for ended in running.keys() & ready:
                _report_end(*running.pop(ended))
                os.close(ended)
            if line not in ready:
                continue
            order, descriptors, _, _ = socket.recv_fds(line, 1 << 20, 4)
            if not order:
                break
            *streams, news = descriptors
            if (pid := os.fork()) == 0:
                for descriptor in (*running, *(each for _, each in running.values())):
                    os.close(descriptor)
                return *json.loads(order), streams, news
            running[os.pidfd_open(pid)] = pid, news
            for descriptor in streams:
                os.close(descriptor)
    os._exit(0)


def _report_end(pid, news):
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with contextlib.suppress(BrokenPipeError):
        os.write(news, b"%d\n" % status)
    os.close(news)


def _become_server(command, cwd, env, streams, news):
    for target, descriptor in enumerate(streams):
        os.dup2(descriptor, target)
        os.close(descriptor)
    os.setpgid(0, 0)
    os.write(news, b"%d\n" % os.getpid())
    os.close(news)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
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
    _become_server(*_await_order())
    # Taking the interpreter apart would copy all the memory that it shares with its parent.
    os._exit(_run_entry_point())
