import json
import subprocess

import pytest
from jsonschema import Draft202012Validator

from protocol.conformance.replies import patch, run
from protocol.methods import CLIENT_REQUESTS, SERVER_NOTIFICATIONS, SERVER_REQUESTS


@pytest.fixture(scope="module")
def generated(treadle, tmp_path_factory):
    out = tmp_path_factory.mktemp("generated") / "new"
    for generator in ("generate-json-schema", "generate-ts"):
        subprocess.run([treadle, "app-server", generator, "--out", out], check=True)
    return {path.name: path.read_text() for path in out.iterdir()}


def test_a_real_conversation_fits_the_generated_schema(rig, generated):
    rig.model.script(run("echo hi", escalate="Why."), patch("*** Add File: a\n+x"))
    rig.start(treadle={"review": True, "undo": True}).decide("accept")
    rig.thread().run("Go.")
    rig.server.request("config/read", cwd=rig.workspace, includeLayers=True)
    whole = json.loads(generated["protocol.schema.json"])
    Draft202012Validator.check_schema(whole)
    kinds = {
        kind: Draft202012Validator(json.loads(generated[f"{kind}.json"]))
        for kind in whole["methods"]
    }
    asked = {}
    for message in rig.server.transcript.messages:
        data, sender = message.data, message.sender.title()
        if "result" in data:
            response = asked[sender == "Client", data["id"]]["response"]
            Draft202012Validator(response | {"$defs": whole["$defs"]}).validate(data["result"])
        elif "id" in data:
            kinds[f"{sender}Request"].validate(data)
            row = whole["methods"][f"{sender}Request"][data["method"]]
            asked[sender == "Server", data["id"]] = row
        elif sender == "Server":
            kinds["ServerNotification"].validate(data)
    assert (True, 1) in asked
    assert not kinds["ClientRequest"].is_valid({"id": 1, "method": "turn/start", "params": {}})


def test_typescript_has_every_method_and_says_what_is_always_sent(generated):
    text = generated["index.ts"]
    for method in CLIENT_REQUESTS | SERVER_REQUESTS | SERVER_NOTIFICATIONS:
        assert f'  "{method}": ' in text
    for part in (
        '"treadle/turn/undo": { params: TurnUndoParams; response: TurnUndoResponse };',
        'export interface TextInput {\n  type: "text";\n  text: string;\n  text_elements?: ',
        "export interface TurnError {\n  message: string;\n  codexErrorInfo: ",
        "  layers?: ConfigLayer[] | null;",
    ):
        assert part in text
