"""A server that listens on a socket, for any test that connects to one."""

import re

from protocol.conformance.expect import eventually


def listen(rig, url, *arguments):
    """Start a server, and return it with the address that it has bound."""
    server = rig.spawn("--listen", url, *arguments)

    def announced():
        assert server.process.poll() is None, server.stderr
        return re.search(r"listening on (\S+).*\n", server.stderr)

    return server, eventually(announced, "the server to listen")[1]
