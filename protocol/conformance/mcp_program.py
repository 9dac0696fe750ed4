"""A small MCP server on stdio that can misbehave. It runs as a script: `mcp_program.py FOLDER`.

FOLDER/plan.json, read afresh for each message, says what it lists and which faults it has. A call's
arguments say what the call does. Its process id and all that it receives go to FOLDER/log.jsonl.
"""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from queue import Queue
from typing import Any

Json = dict[str, Any]


class Program:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # It ends with the scenario's folders, in case the server under test does not end it.
        self._linger = ["sh", "-c", 'while [ -d "$0" ]; do sleep 1; done', str(folder)]
        self._writing = threading.Lock()
        self._answers: dict[str, Queue[Json]] = {}

    @property
    def plan(self) -> Json:
        plan: Json = json.loads((self._folder / "plan.json").read_text())
        return plan

    def run(self) -> None:
        self._log({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})
        if complaint := self.plan.get("crash"):
            sys.exit(complaint)
        if self.plan.get("noise"):
            self._write('hello\n\n{"not": "a message"}\n[1, 2')
            print("chatter " * 20_000, file=sys.stderr, flush=True)
        if self.plan.get("stubborn"):
            daemon = subprocess.Popen(
                self._linger, stdin=subprocess.DEVNULL, start_new_session=True
            )
            self._log({"pid": daemon.pid})
        for line in sys.stdin:
            message = json.loads(line)
            self._log(message)
            if "method" not in message:
                self._answers[message["id"]].put(message)
            elif "id" in message:
                threading.Thread(target=self._answer, args=(message,), daemon=True).start()
        if self.plan.get("stubborn"):
            os.execvp("sh", self._linger)

    def _answer(self, request: Json) -> None:
        params = request.get("params") or {}
        try:
            self._send(id=request["id"], result=self._result(request["method"], params))
        except LookupError as error:
            code = -32601 if error.args == (request["method"],) else -32602
            self._send(id=request["id"], error={"code": code, "message": f"No such thing: {error}"})
        if params.get("arguments", {}).get("exit") == "after":
            os._exit(0)

    def _result(self, method: str, params: Json) -> Json:
        while method == self.plan.get("stall"):
            time.sleep(0.02)
        texts: dict[str, str] = self.plan.get("resources", {})
        match method:
            case "initialize":
                return self._introduction(params["protocolVersion"])
            case "tools/list":
                return self._page(int(params.get("cursor") or 0))
            case "tools/call":
                return self._call(params)
            case "resources/list":
                return {"resources": [{"uri": uri, "name": uri} for uri in texts]}
            case "resources/templates/list":
                return {"resourceTemplates": []}
            case "resources/read":
                return {"contents": [{"uri": params["uri"], "text": texts[params["uri"]]}]}
        raise LookupError(method)

    def _introduction(self, version: str) -> Json:
        plan = self.plan
        capabilities: Json = {"tools": {"listChanged": True}}
        return {
            "protocolVersion": version,
            "capabilities": capabilities | ({"resources": {}} if "resources" in plan else {}),
            "serverInfo": {"name": "fixture", "version": "1.0"},
            **({"instructions": plan["instructions"]} if "instructions" in plan else {}),
        }

    def _page(self, start: int) -> Json:
        plan = self.plan
        end = start + plan.get("page_size", len(plan["tools"]))
        page = {"tools": plan["tools"][start:end]}
        if end < len(plan["tools"]):
            return page | {"nextCursor": str(end)}
        return page | ({"nextCursor": str(start)} if plan.get("endless") else {})

    def _call(self, params: Json) -> Json:
        arguments = params.get("arguments", {})
        if arguments.get("exit") == "before":
            os._exit(3)
        if arguments.get("changed"):
            self._send(method="notifications/tools/list_changed")
        for step, text in enumerate(arguments.get("progress", []), 1):
            report = {"progressToken": params["_meta"]["progressToken"], "progress": step}
            self._send(method="notifications/progress", params=report | {"message": text})
        while arguments.get("until") and not Path(arguments["until"]).exists():
            time.sleep(0.02)
        text = f"ran {params['name']}"
        if question := arguments.get("elicit"):
            name = f"question-{threading.get_ident()}"
            self._answers[name] = Queue()
            self._send(id=name, method="elicitation/create", params=question)
            self._log({"asked": name})
            text = json.dumps(self._answers[name].get().get("result"), sort_keys=True)
        result: Json = arguments.get("result", {"content": [{"type": "text", "text": text}]})
        return self.plan.get("result") or result

    def _send(self, **members: object) -> None:
        self._write(json.dumps({"jsonrpc": "2.0", **members}))

    def _write(self, line: str) -> None:
        with self._writing:
            print(line, flush=True)

    def _log(self, entry: Json) -> None:
        with (self._folder / "log.jsonl").open("ab", buffering=0) as log:
            log.write(json.dumps(entry).encode() + b"\n")


if __name__ == "__main__":
    Program(Path(sys.argv[1])).run()
