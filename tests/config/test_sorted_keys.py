"""Every config key, requirement and param of the peer's is obeyed, harmless or refused.

A key is sorted as obeyed by declaring it in one of our types, and then our code must read it. The
refused ones are in the tables that refuse them, and the harmless ones in `harmless_keys.toml`.
"""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import get_args, get_origin

import pytest
from pydantic import BaseModel

import app_server
from app_server.config import managed, refusals
from app_server.config.permissions import PermissionProfile
from app_server.config.requirements import Requirements
from app_server.config.sandbox import NetworkKeys
from app_server.config.schema import Config, Features
from app_server.handlers.refusals import REFUSED
from protocol.methods import CLIENT_REQUESTS
from tests.config import peer_keys

HARMLESS = {
    kind: {key for keys in reasons.values() for key in keys.split()}
    for kind, reasons in tomllib.loads(
        Path(__file__).with_name("harmless_keys.toml").read_text()
    ).items()
}
# These are read before there is a typed value, or handed on whole. Each has the text that does so.
READ_OTHERWISE = {
    "profile": '.get("profile")',
    "hooks": 'layer.values.get("hooks")',
    "features.hooks": '("hooks", "codex_hooks")',
    "profiles": '["profiles", name]',
    **{f"features.{name}": "if not getattr(self, name)" for name in Features.model_fields},
    "experimental_network": '["experimental_network"]',
    "feature_requirements": '"feature_requirements")',
    "initialize.clientInfo": '"clientInfo"',
    "initialize.capabilities.experimentalApi": '"experimentalApi"',
    "initialize.capabilities.optOutNotificationMethods": '"optOutNotificationMethods"',
    "thread/metadata/update.gitInfo.originUrl": "params.git_info.model_dump(",
}


@cache
def source():
    return "\n".join(x.read_text() for x in Path(app_server.__file__).parent.rglob("*.py"))


@cache
def attributes_read():
    return set(re.findall(r"(?<=[\w\])])\.(\w+)", source()))


def declared(kind, above=""):
    """Each dotted key that a type takes, with its field's name. `*` is a name of the user's."""
    if get_origin(kind) is dict:
        return declared(get_args(kind)[1], f"{above}*.")
    found = {}
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            key = above + (field.alias or name)
            found |= {key: name} | declared(field.annotation, f"{key}.")
    for member in get_args(kind):
        found |= declared(member, above)
    return found


def config_fields():
    profile = declared(PermissionProfile, "permissions.*.")
    return declared(Config) | profile | declared(NetworkKeys, "permissions.*.network.")


def param_fields():
    served = (declared(row.params, f"{name}.") for name, row in CLIENT_REQUESTS.items())
    return {key: name for fields in served for key, name in fields.items()}


def is_read(key, fields):
    if key in READ_OTHERWISE:
        return READ_OTHERWISE[key] in source()
    return key in fields and fields[key] in attributes_read()


def is_among(key, sorted_keys):
    """A table's sort holds for all in it. A param's name after `*.` holds for every request."""
    parts = key.split(".")
    tops = (parts[: depth + 1] for depth in range(len(parts)))
    return any(sorted_keys & {".".join(top), ".".join(["*", *top[1:]])} for top in tops)


def unsorted(keys, fields, others):
    """A table that we do not declare is sorted if each of its keys is."""
    tables = {key.rpartition(".")[0] for key in keys} - fields.keys()
    return sorted(x for x in keys - tables if not (is_read(x, fields) or is_among(x, others)))


def test_a_key_that_we_declare_is_read_and_is_not_called_harmless():
    fields = config_fields()
    unread = {key for key in fields if not is_read(key, fields)}
    assert unread ^ (HARMLESS["config"] & fields.keys()) == set()
    fields = declared(Requirements)
    # A granular policy is compared whole.
    unread = {key for key in fields if not is_read(key, fields) and ".granular." not in key}
    assert unread == HARMLESS["requirements"]


def test_the_sorting_can_fail():
    fields = {"model": "model", "declared": "a_field_that_nothing_reads"}
    keys = {"model", "declared", "new", "tui", "tui.theme"}
    assert unsorted(keys, fields, {"tui"}) == ["declared", "new"]


@pytest.mark.big
def test_every_config_key_of_the_peers_is_sorted():
    keys, others = peer_keys.config_keys(), HARMLESS["config"] | refusals.REFUSED.keys()
    # A profile refuses whatever it does not know.
    others |= {
        "permissions.*.credentials",
        "permissions.*.network.mitm",
        "permissions.*.network.mode",
    }
    assert unsorted(keys, config_fields(), others) == []
    assert others - keys - config_fields().keys() == set()


@pytest.mark.big
def test_every_requirement_of_the_peers_is_sorted():
    in_network = {f"network_proxy.{x}" for x in (*managed.HARMLESS_IN_NETWORK, "header_injections")}
    others = HARMLESS["requirements"] | managed.HARMLESS | managed.REFUSED.keys() | in_network
    keys = peer_keys.requirement_keys()
    assert unsorted(keys, declared(Requirements), others) == []
    assert others - keys == set()


@pytest.mark.big
def test_every_param_of_a_request_that_we_serve_is_sorted():
    refused = {f"{method}.{row.param}" for method, rows in REFUSED.items() for row in rows}
    others = HARMLESS["params"] | refused
    assert unsorted(peer_keys.params(CLIENT_REQUESTS.keys()), param_fields(), others) == []
