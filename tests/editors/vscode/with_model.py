"""Runs a command beside a scripted model, whose URL is in TREADLE_TEST_MODEL_URL.

The model follows the directives in each message, as the `echo` scenario does, and knows a few
sentences besides. It runs here, not in pytest, because it has to be in the browser's namespace.
"""

import logging
import os
import subprocess
import sys

from protocol.conformance.demos import Demo
from protocol.conformance.model import ScriptedModel
from protocol.conformance.replies import http, http_error, patch, run, say, think, usage
from tests.mcp import protected
from tests.model.issuer import Issuer

FIX = """\
*** Update File: cart.py
@@
     def add(self, price: float, quantity: int = 1) -> None:
+        if quantity < 1:
+            raise ValueError("quantity must be at least 1")
         self.prices += [price] * quantity
@@
-        taxed = self.subtotal() * (1 + tax)
-        return taxed - self.discount
+        discounted = max(0, self.subtotal() - self.discount)
+        return discounted * (1 + tax)
"""
CHECK = "python3 -B -m unittest checks"
TASK = [
    [think("**Looking at how totals are made**\n\nThe cart comes first."), run("cat cart.py")],
    [run(CHECK)],
    [say("The discount is taken off after tax, so the customer pays tax on it."), patch(FIX)],
    [run(CHECK)],
    [
        say(
            "Fixed, and the test passes.\n\n"
            "- `cart.py:23` now takes the discount off **before** tax\n"
            "- `add` refuses a quantity below one"
        ),
        usage(31_400, 60, cached=29_800),
    ],
]


def describe_message(request):
    images = [part for part in request.input[-1]["content"] if part["type"] == "input_image"]
    return say(f"{len(images)} image\n\n````\n" + "\n".join(request.messages("user")) + "\n````")


def serve_sign_in(model):
    issuer = Issuer(model)

    def agree(request):
        return http(issuer.browse(issuer.url + request.target).status_code, {})

    model.always(agree, "/api/accounts/authorize")


def serve_second_provider(model):
    """Whoever has its key is shown other models."""
    listing = {"data": [{"id": "zebra-large"}, {"id": "zebra-small"}]}
    model.when(
        lambda request: request.headers.get("authorization") == "Bearer second",
        http(200, listing),
        "/v1/models",
    )
    model.when(
        "What does it cost?",
        lambda request: [
            say(f"{request.body['model']}, {request.headers.get('authorization')}"),
            usage(32_000, 1_000),
        ],
    )


def serve(model):
    serve_sign_in(model)
    serve_second_provider(model)
    model.always(Demo())
    # The check of a provider posts an empty request, to see whether the route is there.
    model.when(lambda request: not request.body, http_error(400, "No input."))
    model.when(
        lambda request: "Discounts come out wrong" in "".join(request.messages("user")[-1:]),
        lambda request: TASK[len(request.outputs)],
    )
    model.when(
        lambda request: "You said: Refuse all that follows." in request.text,
        http_error(400, "Refused."),
    )
    model.when("What did you get?", describe_message)
    model.when("Which key?", lambda request: say(request.headers.get("authorization", "No key")))
    model.when(
        "Which settings?",
        lambda request: say(f"{request.body['model']} at {request.body['reasoning']['effort']}"),
    )
    model.when("The provider is busy.", http_error(429, "Slow down.", None, {"retry-after": "30"}))


if __name__ == "__main__":
    logging.disable(logging.INFO)  # The `mcp` package would log each session among the results.
    with ScriptedModel(record=False) as scripted, protected.serving() as issuer:
        serve(scripted)
        environment = os.environ | {
            "TREADLE_TEST_MODEL_URL": scripted.url,
            "TREADLE_TEST_PROTECTED_MCP_URL": issuer.url,
        }
        sys.exit(subprocess.run(sys.argv[1:], env=environment).returncode)
