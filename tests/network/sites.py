"""Web servers and a proxy on loopback, which stand for the network, and commands that call them."""

import http.server
import socket
import socketserver
import sys
import threading
from contextlib import contextmanager

from protocol.conformance.commands import APPROVAL, python


class _Site(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, dict(self.headers), body))
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")

    def do_POST(self):
        self.do_GET()

    def do_CONNECT(self):
        """As a proxy, it is itself the far end of every tunnel."""
        self.server.seen.append((self.command, self.path, dict(self.headers), b""))
        self.send_response(403 if self.path.startswith("banned.") else 200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def site(address="127.0.0.2"):
    """Commands send 127.0.0.1 to their own loopback, and any other address to the proxy."""
    with socketserver.ThreadingTCPServer((address, 0), _Site) as server:
        server.daemon_threads, server.seen = True, []
        server.port = server.server_address[1]
        server.authority = f"{address}:{server.port}"
        server.url = f"http://{server.authority}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def fetch(url, data=None, timeout=60):
    """Prints the body, or else the status and the body of the error."""
    return python(
        "import sys, urllib.request as r, urllib.error as e\n"
        f"try: print(r.urlopen({url!r}, {data!r}, {timeout}).read().decode())\n"
        "except e.HTTPError as error: sys.exit(f'{error.code} {error.read().decode()}')"
    )


def tunnel(host, port):
    return python(
        "import http.client as h, os\n"
        "c = h.HTTPConnection(os.environ['https_proxy'].removeprefix('http://'))\n"
        f"c.set_tunnel({host!r}, {port}); c.request('GET', '/inner')\n"
        "print(c.getresponse().read().decode())"
    )


def questions(rig):
    return [message.params for message in rig.server.transcript.find(APPROVAL)]


def free_port():
    """One below those that the kernel hands out, as a dev server's is."""
    for port in range(20000 + threading.get_native_id() % 9000, 32000):
        if not is_taken(port):
            return port
    raise AssertionError("no port is free")


def serve(port, address="127.0.0.1"):
    server = f"{sys.executable} -u -m http.server --bind {address} {port} >log 2>&1"
    waiting = "until grep -qs Serving log; do sleep 0.05; done"
    return f"rm -f log; echo page >index.html; {server} & {waiting}"


def is_taken(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
