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
(allow mach-lookup
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.SecurityServer")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.trustd.agent"))
"""
# The terminal that the server gives a command is made outside the sandbox, so it has no extension.
DEVICES = """\
(allow file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx") (subpath "/dev/fd"))
(allow file-write-data file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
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
  (global-name "com.apple.ocspd"))
"""
OWN_SOCKETS = """\
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local unix-socket (subpath {0})))
(allow network-outbound (remote unix-socket (subpath {0})))
"""
# Java binds loopback as an IPv4 address mapped into IPv6, which Seatbelt does not call localhost.
IPV4_ONLY = "-Djava.net.preferIPv4Stack=true"
RULES = {
    "write": "(allow file-read* file-write* (subpath {0}))\n",
    "read": "(allow file-read* (subpath {0}))\n(deny file-write* (subpath {0}))\n",
    "hidden": "(deny file-read* file-write* (subpath {0}))\n",
}
PINNED = "(deny file-write-unlink (literal {0}))\n"


def wrap(launch: Launch, access: Access) -> Launch:
    # The last rule that matches decides, so folders come before what they hold.
    clauses = [(RULES[mode], path) for path, mode in sorted(access.rules.items())]
    clauses += [(RULES["write"], f"{path}/tmp") for path in access.emptied]  # For Git LFS.
    # Renaming a folder above a guarded path would carry that path out from under its rule.
    pinned = access.rules.keys() - access.movable
    above = {folder for path in pinned for folder in (path, *ancestors(path))}
    clauses += [(PINNED, folder) for folder in sorted(above) if access.mode(folder) == "write"]
    clauses += [(OWN_SOCKETS, access.temp.tmpdir)] if access.temp else []
    files = "".join(rule.format(f'(param "P{at}")') for at, (rule, _) in enumerate(clauses))
    profile = BASE + files + DEVICES + (INTERNET if access.network else LOOPBACK)
    parameters = [f"-DP{at}={path}" for at, (_, path) in enumerate(clauses)]
    env = dict(launch.env)
    if not access.network:
        env["JAVA_TOOL_OPTIONS"] = f"{env.get('JAVA_TOOL_OPTIONS', '')} {IPV4_ONLY}".strip()
    argv = [PROGRAM, "-p", profile, *parameters, "--", *launch.argv]
    return launch._replace(argv=argv, env=env)
