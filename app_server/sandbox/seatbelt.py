"""The back end on macOS: a Seatbelt profile that denies all that it does not name.

Paths reach the profile as parameters, never as text, so no file name can change its meaning.
"""

from app_server.processes.child import Launch
from app_server.sandbox.access import Access, ancestors

PROGRAM = "/usr/bin/sandbox-exec"

BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow file-read-metadata sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"""
DEVICES = """\
(allow file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx") (subpath "/dev/fd"))
(allow file-write-data file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"""
# There are no network namespaces, so the loopback that a dev server needs is the host's own.
LOOPBACK = """\
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
INTERNET = """\
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.networkd")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.trustd.agent"))
"""
RULES = {
    "write": "(allow file-read* file-write* (subpath {0}))\n",
    "read": "(allow file-read* (subpath {0}))\n(deny file-write* (subpath {0}))\n",
    "hidden": "(deny file-read* file-write* (subpath {0}))\n",
}
PINNED = "(deny file-write-unlink (literal {0}))\n"


def wrap(launch: Launch, access: Access) -> Launch:
    # The last rule that matches decides, so folders come before what they hold.
    clauses = [(RULES[mode], path) for path, mode in sorted(access.rules.items())]
    # Renaming a folder above a guarded path would carry that path out from under its rule.
    above = {folder for path in access.rules for folder in (path, *ancestors(path))}
    clauses += [(PINNED, folder) for folder in sorted(above) if access.mode(folder) == "write"]
    files = "".join(rule.format(f'(param "P{at}")') for at, (rule, _) in enumerate(clauses))
    profile = BASE + files + DEVICES + (INTERNET if access.network else LOOPBACK)
    parameters = [f"-DP{at}={path}" for at, (_, path) in enumerate(clauses)]
    return launch._replace(argv=[PROGRAM, "-p", profile, *parameters, "--", *launch.argv])
