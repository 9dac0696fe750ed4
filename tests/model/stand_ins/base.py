"""What all stand-ins share: a key, a script of answers in no API's form, and a list of refusals."""

import hashlib
import json
import re
from collections import deque
from dataclasses import dataclass, field

from protocol.conformance.model import ScriptedModel
from protocol.conformance.replies import SHELL_TOOLS, Hold, http, http_error


@dataclass
class Answer:
    """Each comes with reasoning. With `hold`, the stream stalls there after its text."""

    text: str = ""
    commands: list[str] = field(default_factory=list)
    calls: list[tuple[str, dict]] = field(default_factory=list)
    hold: Hold | None = None

    def all_calls(self, tools):
        shell = next((name for name in SHELL_TOOLS if name in tools), None)
        key = "cmd" if shell == "exec_command" else "command"
        return [*((shell, {key: command}) for command in self.commands), *self.calls]


class RefusalError(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def demand(condition, message, status=400):
    if not condition:
        raise RefusalError(message, status)


class StandIn:
    id: str
    wire: str
    route: str
    model: str  # The one that Treadle should choose.
    window: int  # What Treadle should come to know of it.
    base_path = "/v1"
    sees_images = True

    def __init__(self):
        self.server = ScriptedModel()
        self.key = f"key-of-{self.id}"
        self.url = f"http://127.0.0.1:{self.server.port}{self.base_path}"
        self.answers = deque()  # Each an `Answer`, or a function of the request that gives one.
        self.refusals = []
        self.returned = 0  # How many times its own reasoning came back intact.
        self.server.always(self.guarded(self._answer), f"{self.base_path}/{self.route}")
        listing = self.guarded(lambda request: http(200, self.listing(request)))
        self.server.always(listing, f"{self.base_path}/models")

    def __enter__(self):
        self.server.__enter__()
        return self

    def __exit__(self, *exception):
        self.server.__exit__()
        assert self.server.faults == []

    @property
    def variable(self):
        return f"{self.id.upper()}_API_KEY"

    @property
    def address(self):
        """The environment that sends this provider's requests here."""
        return {f"{self.id.upper()}_BASE_URL": self.url}

    @property
    def requests(self):
        return self.server.requests_to(f"/{self.route}")

    def seal(self, *content):
        """A signature that only this provider could have made, for this content."""
        digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        return f"sealed-by-{self.id}-{digest[:16]}"

    def guarded(self, respond):
        def reply(request):
            try:
                self.check_key(request)
                whole = request.raw.decode() + json.dumps(request.headers)
                owners = set(re.findall(r"(?:sealed-by|thought-of|key-of)-([a-z]+)", whole))
                demand(owners <= {self.id}, f"This belongs to another provider: {owners}")
                return respond(request)
            except RefusalError as refusal:
                self.refusals.append(str(refusal))
                return self.error(refusal.status, str(refusal))

        return reply

    def check_key(self, request):
        demand(request.headers.get("authorization") == f"Bearer {self.key}", "Wrong key.", 401)

    def error(self, status, message):
        return http_error(status, message)

    def listing(self, request):
        return {"data": [{"id": "an-older-model"}, {"id": self.model}]}

    def check(self, request):
        raise NotImplementedError

    def stream(self, request, answer):
        raise NotImplementedError

    def _answer(self, request):
        demand(request.body.get("model") == self.model, "`model` must be one that is listed.")
        self.check(request)
        answer = self.answers.popleft() if self.answers else Answer("Done.")
        return self.stream(request, answer(request) if callable(answer) else answer)
