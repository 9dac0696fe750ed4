"""The back ends that this machine might have, and what to tell a user who lacks the best one."""

import os
import sys
from collections.abc import Callable
from typing import Literal, NamedTuple

from app_server.processes.programs import find_program
from app_server.sandbox import seccomp

_INSTALL = {
    "apt": "sudo apt install bubblewrap",
    "dnf": "sudo dnf install bubblewrap",
    "pacman": "sudo pacman -S bubblewrap",
    "zypper": "sudo zypper install bubblewrap",
    "apk": "sudo apk add bubblewrap",
}
_APPARMOR = """AppArmor lets only programs with a profile make user namespaces. To give it one:
  sudo apt install bubblewrap apparmor-profiles
  sudo install -m644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"""
_SWITCHED_OFF = """User namespaces are switched off. To switch them on for good:
  echo {0} | sudo tee /etc/sysctl.d/60-user-namespaces.conf
  sudo sysctl --system"""
_CONTAINER = """This container forbids user namespaces. These options allow them, and weaken it:
  --security-opt seccomp=unconfined --security-opt apparmor=unconfined \\
  --security-opt systempaths=unconfined
If the container is all the sandbox that you need, use sandbox_mode = "danger-full-access"."""
_UNKNOWN = "Check that `bwrap --unshare-user --ro-bind / / true` works for your user."
_WEAKER = (
    'Or set sandbox_fallback = "weaker": commands can then write the workspace, but its `.git` is '
    "only checked after each of them, and they have no network."
)


class Backend(NamedTuple):
    name: Literal["bubblewrap", "seatbelt", "landlock", "none"]
    problem: str = ""  # Why it is not a better one.
    bwrap: str = ""
    proc: bool = True
    supervises: bool = False  # Whether a keeper can answer system calls, which Unix sockets need.

    def diagnosis(self, *, weaker: bool = False) -> str:
        """What the user loses with this back end, and the fix. Empty if nothing is lost."""
        if self.name in ("bubblewrap", "seatbelt"):
            return ""
        if self.name == "none":
            loss = "There is no sandbox, so every command needs approval."
        elif weaker:
            loss = "Commands run in the weaker sandbox, where `.git` is not protected."
        else:
            loss = "Commands run read-only under Landlock, and each that writes needs approval."
        lines = [f"{self.problem}. {loss}"]
        if sys.platform == "linux" and seccomp.supported():
            lines += [remedy(_read, find_program), "Then restart the server."]
        return "\n".join(lines + [_WEAKER] * (self.name == "landlock" and not weaker))


def candidates() -> list[Backend]:
    """The back ends to try, best first."""
    if sys.platform == "darwin":
        return [Backend("seatbelt"), Backend("none")]
    if sys.platform != "linux" or not seccomp.supported():
        return [Backend("none", f"No sandbox is built for {sys.platform} on {os.uname().machine}")]
    if not (bwrap := find_program("bwrap")):
        missing = "bubblewrap (`bwrap`) is in none of the system's folders on PATH"
        return [Backend("landlock", missing), Backend("none")]
    kinds = [(proc, supervises) for supervises in (True, False) for proc in (True, False)]
    best = [Backend("bubblewrap", "", bwrap, proc, supervises) for proc, supervises in kinds]
    return [*best, Backend("landlock"), Backend("none")]


def remedy(read: Callable[[str], str | None], find: Callable[[str], str | None]) -> str:
    """Why bubblewrap cannot work, and the commands that mend it. `read` gives a file's text."""
    steps = []
    if not find("bwrap"):
        command = next((line for name, line in _INSTALL.items() if find(name)), None)
        steps.append(f"Install it:\n  {command}" if command else "Install the bubblewrap package.")
    # A container shows the host's settings, but cannot change them.
    if any(read(marker) is not None for marker in ("/.dockerenv", "/run/.containerenv")):
        if find("bwrap") or "Seccomp:\t2" in (read("/proc/self/status") or ""):
            steps.append(_CONTAINER)
    elif read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
        steps.append(_APPARMOR)
    elif read("/proc/sys/kernel/unprivileged_userns_clone") == "0":
        steps.append(_SWITCHED_OFF.format("kernel.unprivileged_userns_clone=1"))
    elif read("/proc/sys/user/max_user_namespaces") == "0":
        steps.append(_SWITCHED_OFF.format("user.max_user_namespaces=15000"))
    return "\n".join(steps) or _UNKNOWN


def _read(path: str) -> str | None:
    try:
        with open(path) as file:
            return file.read().strip()
    except OSError:
        return None
