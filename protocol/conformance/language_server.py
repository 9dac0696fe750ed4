"""A language server for scenarios. A line with `BAD` in it is an error, and `ODD` a warning.
A line `BREAKS name` makes an error in the file of that name beside it.

It runs as a script, inside the sandbox of the server under test, so it imports nothing of ours.
Its argument says how it behaves: `pull`, `push`, `crash` or `hang`.
"""

import json
import re
import sys
from typing import Any
from urllib.parse import urljoin


def main(manner: str) -> None:
    texts: dict[str, str] = {}
    while header := sys.stdin.buffer.readline():
        while sys.stdin.buffer.readline().strip():
            pass
        message = json.loads(sys.stdin.buffer.read(int(header.partition(b":")[2])))
        method, params = message.get("method"), message.get("params") or {}
        document = params.get("textDocument", {})
        if method == "initialize":
            capabilities = {} if manner == "push" else {"diagnosticProvider": True}
            _send(id=message["id"], result={"capabilities": capabilities})
        elif manner == "crash":
            sys.exit("out of cheese")
        elif manner == "hang":
            continue
        elif method in ("textDocument/didOpen", "textDocument/didChange"):
            uri = document["uri"]
            texts[uri] = params.get("contentChanges", [document])[0]["text"]
            if manner == "push":
                for each, items in _reports(uri, texts).items():
                    found = {"uri": each, "diagnostics": items}
                    _send(method="textDocument/publishDiagnostics", params=found)
        elif method == "textDocument/diagnostic":
            reports = _reports(document["uri"], texts)
            full = {each: {"kind": "full", "items": items} for each, items in reports.items()}
            _send(id=message["id"], result={**full.pop(document["uri"]), "relatedDocuments": full})
        elif method and "id" in message:
            _send(id=message["id"], error={"code": -32601, "message": "unknown method"})


def _reports(uri: str, texts: dict[str, str]) -> dict[str, list[dict[str, Any]]]:
    """The findings in that file, and in those that are broken by another."""
    names = re.findall(r"^BREAKS (.+)", "\n".join(texts.values()), re.M)
    broken = {urljoin(uri, name): _diagnose("BAD import") for name in names}
    return {**broken, uri: _diagnose(texts[uri]) + broken.get(uri, [])}


def _diagnose(text: str) -> list[dict[str, Any]]:
    return [
        {
            "range": {edge: {"line": number, "character": 0} for edge in ("start", "end")},
            "severity": 1 if "BAD" in line else 2,
            "message": f"found {line}",
        }
        for number, line in enumerate(text.split("\n"))
        if "BAD" in line or "ODD" in line
    ]


def _send(**members: object) -> None:
    body = json.dumps({"jsonrpc": "2.0", **members}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
