"""Ways to start the server that this machine would not choose by itself."""

import os
import shutil
import sys
from pathlib import Path

from tests import programs

NOBODY = "65534"
USERS = ["root", "ordinary user"] if os.geteuid() == 0 else ["ordinary user", "root"]  # Ours first.

# Makes the kernel seem to lack Landlock, for the program that it then becomes.
WITHOUT_LANDLOCK = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def break_bubblewrap(rig):
    """As where user namespaces are forbidden."""
    stub = rig.write(rig.root / "bin/bwrap", "#!/bin/sh\necho 'no namespaces' >&2\nexit 1\n")
    stub.chmod(0o755)
    real = os.path.realpath(shutil.which("bwrap"))
    rig.command[:0] = [real, "--dev-bind", "/", "/", "--ro-bind", str(stub), real]


def with_system_folder(rig):
    """Returns a scratch folder, which the server alone sees as `/etc/codex`."""
    folder = rig.root / "etc-codex"
    folder.mkdir()
    view = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/etc"]
    for entry in os.scandir("/etc"):
        if entry.is_symlink():
            view += ["--symlink", os.readlink(entry), entry.path]
        elif entry.name != "codex":
            view += ["--ro-bind", entry.path, entry.path]
    rig.command[:0] = [*view, "--ro-bind", str(folder), "/etc/codex"]
    return folder


def with_hosts(rig, lines):
    """The server alone finds these names, and so need not ask the network for them."""
    hosts = str(rig.write(rig.root / "hosts", f"127.0.0.1 localhost\n{lines}\n"))
    view = ["--dev-bind", "/", "/", "--ro-bind", hosts, os.path.realpath("/etc/hosts")]
    rig.command[:0] = [shutil.which("bwrap"), *view]


def remove_every_sandbox(rig):
    break_bubblewrap(rig)
    rig.command[:0] = [sys.executable, "-c", WITHOUT_LANDLOCK]


def run_as(rig, user):
    """`user` is "root" or "ordinary user"."""
    if (user == "root") == (os.geteuid() == 0):
        return
    if user == "root":
        rig.command[:0] = ["unshare", "--map-root-user"]
        return
    # What the tests run may be in root's home, so that user gets a view with a way to it.
    programs.CACHE.mkdir(parents=True, exist_ok=True)
    pythons = Path(sys.base_prefix), Path(sys.prefix)
    needed = sorted({*pythons, Path(__file__).parents[1], programs.CACHE, rig.root})
    closed = {above for path in needed for above in path.parents if not above.stat().st_mode & 1}
    view = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--cap-add", "ALL"]
    for folder in sorted(closed):
        view += ["--tmpfs", str(folder)]
    for path in needed:
        for above in reversed(path.parents):
            view += ["--dir", str(above)]
        view += ["--bind", str(path), str(path)]
    hand_over = ["sh", "-c", f'chown -R {NOBODY}:{NOBODY} "$0" && exec "$@"', str(rig.root)]
    become = ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups", "--inh-caps=-all"]
    rig.command[:0] = [*hand_over, *view, *become]
