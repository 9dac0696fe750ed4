"""docs/compatibility.md, held against the method table and against the peer's own schema."""

import json
import re
from pathlib import Path

import pytest

from protocol.methods import CLIENT_REQUESTS, SERVER_NOTIFICATIONS, SERVER_REQUESTS
from tests import programs

PAGE = (Path(__file__).parents[2] / "docs" / "compatibility.md").read_text()
KINDS = {
    "ClientRequest": (CLIENT_REQUESTS, "Requests that are served", "Requests that are not served"),
    "ServerRequest": (SERVER_REQUESTS, "Requests that are sent", "Requests that are never sent"),
    "ServerNotification": (
        SERVER_NOTIFICATIONS,
        "Notifications that are sent",
        "Notifications that are never sent",
    ),
}


def rows(heading):
    """For each row of the table under a heading, the code spans of each cell."""
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")][2:]
    return [[re.findall(r"`([^`]+)`", cell) for cell in line.split("|")[1:-1]] for line in lines]


def named(heading):
    return sorted(name for row in rows(heading) for name in row[1])


def peers_methods(kind):
    """The stable methods of a kind, each with the names of its params."""
    schema = json.loads((programs.peer_schema(experimental=False) / f"{kind}.json").read_text())
    methods = {}
    for each in schema["oneOf"]:
        members = each["properties"]
        reference = re.search(r"definitions/(\w+)", json.dumps(members.get("params")))
        params = schema["definitions"][reference[1]] if reference else {}
        methods[members["method"]["enum"][0]] = set(params.get("properties", {}))
    return methods


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_lists_the_method_table(kind):
    table, present, absent = KINDS[kind]
    assert named(present) == sorted(name for name in table if not table[name].extension)
    assert named(absent)
    assert set(named(absent)).isdisjoint(table)


def test_what_is_not_served_is_not_found(rig):
    for name in named("Requests that are not served"):
        assert rig.server.refusal(name)["code"] == -32601


@pytest.mark.big
def test_the_page_accounts_for_all_of_the_peers_stable_protocol():
    for kind, (table, _, absent) in KINDS.items():
        assert named(absent) == sorted(peers_methods(kind).keys() - table.keys())
    ignored = {}
    for name, theirs in peers_methods("ClientRequest").items():
        if name in CLIENT_REQUESTS:
            fields = CLIENT_REQUESTS[name].params.model_fields
            if unread := theirs - {field.alias or key for key, field in fields.items()}:
                ignored[name] = sorted(unread)
    assert {row[0][0]: row[1] for row in rows("Params that are ignored")} == ignored
