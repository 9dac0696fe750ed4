"""The names of the peer's config keys and params, found in the installed peer itself.

It publishes no schema for its config. But its parser needs a list of each table's keys and a count
of them for its error messages, and both are in the program's data.
"""

import json
import mmap
import re
import struct
import subprocess
from itertools import pairwise

from protocol.conformance.rig import Rig
from tests import programs

_PROXY = (
    "enabled proxy_url enable_socks5 transparent_tcp socks_url enable_socks5_udp "
    "allow_upstream_proxy dangerously_allow_non_loopback_proxy dangerously_allow_all_unix_sockets "
    "mode domains unix_sockets allow_local_binding"
)
# For each table: the type that reads it, the keys that it starts with, and how many more names
# than keys it has. A number in the type's place is the count, where the program does not say it.
CONFIG_TABLES = {
    "": ("ConfigToml", "model daybreak", 0),
    "profiles.*.": ("ConfigProfile", "model service_tier model_provider", 0),
    "mcp_servers.*.": ("RawMcpServerConfig", "command args env env_vars cwd http_headers", 0),
    "mcp_servers.*.tools.*.": (2, "approval_mode output_token_limit", 0),
    "model_providers.*.": ("ModelProviderInfo", "name base_url model_catalog_url", 0),
    "model_providers.*.capabilities.": (
        "ModelProviderCapabilities",
        "cyber_access_programs external_web_access",
        0,
    ),
    "permissions.*.": ("PermissionProfileToml", "description extends", 0),
    "permissions.*.network.": ("NetworkToml", f"{_PROXY} mitm", 0),
    "features.network_proxy.": ("NetworkProxyConfigToml", f"{_PROXY} credential_broker", 0),
    "projects.*.": ("ProjectConfig", "trust_level base_url", 0),
    "skills.": (4, "bundled include_instructions", 0),
    "tools.": ("ToolsToml", "web_search experimental_request_user_input", 0),
    "tools.web_search.": ("WebSearchToolConfig", "context_size allowed_domains", 0),
}
_FIRST_REQUIREMENTS = (
    "config_server allowed_login_methods allowed_chatgpt_workspaces cli_auth_credentials_store"
)
REQUIREMENT_TABLES = {
    "": ("ConfigRequirementsToml", _FIRST_REQUIREMENTS, 2),
    "network_proxy.": ("RawNetworkRequirementsToml", "enabled http_port", 0),
    "rules.prefix_rules.": ("RequirementsExecPolicyPrefixRuleToml", "canonical_matching", 0),
}
# `config/read` shows every key of these, once the table is there.
SHOWN_TABLES = (
    "agents",
    "auto_review",
    "goals",
    "sandbox_workspace_write",
    "shell_environment_policy",
)


def config_keys():
    """Dotted, with `*` for a name that the user chooses. A profile's count as top-level ones."""
    keys = {key.removeprefix("profiles.*.") for key in _keys_of(CONFIG_TABLES)}
    with Rig([*programs.loopback_only(), str(programs.peer()), "app-server"]) as rig:
        rig.configure({table: {} for table in SHOWN_TABLES})
        shown = rig.server.request("config/read")["config"]
        keys |= {f"{table}.{key}" for table in SHOWN_TABLES for key in shown[table]}
        command = [*programs.loopback_only(), programs.peer(), "features", "list"]
        features = subprocess.check_output(command, env=rig.env, text=True).splitlines()
    return keys | {f"features.{line.split()[0]}" for line in features if " removed " not in line}


def requirement_keys():
    return _keys_of(REQUIREMENT_TABLES)


def params(methods):
    """The params of these requests, as `METHOD.PARAM`, and those inside them too."""
    schema = json.loads((programs.peer_schema() / "ClientRequest.json").read_text())

    def members(node, above):
        if not isinstance(node, dict):
            return
        if (name := node.get("$ref", "").rpartition("/")[2]) and name != "ResponseItem":
            yield from members(schema["definitions"][name], above)
        for part in (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())):
            yield from members(part, above)
        yield from members(node.get("items"), above)
        for name, inner in node.get("properties", {}).items():
            yield f"{above}.{name}"
            yield from members(inner, f"{above}.{name}")

    requests = {x["properties"]["method"]["enum"][0]: x["properties"] for x in schema["oneOf"]}
    served = requests.keys() & methods
    return {key for name in served for key in members(requests[name].get("params"), name)}


def _keys_of(tables):
    with open(programs.peer(), "rb") as file:
        program = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    texts, pointers = _section(program, ".rodata"), _section(program, ".data.rel.ro")
    names = " ".join(["", *_names(texts, pointers), ""])
    counts = dict(re.findall(rb"struct (\w+) with (\d+) element", texts[1]))
    keys = set()
    for prefix, (kind, start, extra) in tables.items():
        count = (kind if isinstance(kind, int) else int(counts[kind.encode()])) + extra
        found = names[names.index(f" {start} ") :].split(maxsplit=count)[:count]
        keys |= {prefix + name for name in found}
    return keys


def _section(program, wanted):
    """The address and the bytes of a section of a 64-bit ELF file."""
    start, _, _, _, _, size, count, titles = struct.unpack_from("<QIHHHHHH", program, 0x28)
    headers = [struct.unpack_from("<IIQQQQ", program, start + size * at) for at in range(count)]
    for title, _, _, address, offset, length in headers:
        at = headers[titles][4] + title
        if program[at : program.find(b"\0", at)] == wanted.encode():
            return address, program[offset : offset + length]
    raise LookupError(wanted)


def _names(texts, pointers):
    """Each name that a pair of an address and a length points to, in order."""
    (base, data), words = texts, memoryview(pointers[1]).cast("Q")
    for address, length in pairwise(words):
        at = address - base
        if 0 < length < 80 and at >= 0 and re.fullmatch(rb"[\w-]+", data[at : at + length]):
            yield data[at : at + length].decode()
