import random
import tomllib

import pytest

from app_server.config.keys import join_key, look_up
from app_server.config.write import apply_edit, rewrite
from protocol.config import ConfigEdit
from tests.repeats import first_or_all

OWN = """\
# My settings
model = "old"  # the usual one

[mcp_servers.docs]  # for lookups
command = "docs"
# off on Fridays
enabled = false
"""


def write(server, key, value, strategy="replace", **more):
    params = {"keyPath": key, "value": value, "mergeStrategy": strategy, **more}
    return server.reply_to(server.post("config/value/write", **params)).data


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_write_keeps_comments_other_keys_and_the_shared_file(rig, line_end):
    own = rig.write(rig.home / "treadle/config.toml", OWN.replace("\n", line_end))
    shared = rig.read(rig.home / "config.toml")
    result = write(rig.server, "model", "new", filePath=rig.home / "config.toml")["result"]
    write(rig.server, "mcp_servers.docs", {"command": "other", "enabled": False})
    expected = OWN.replace('"old"', '"new"').replace('"docs"', '"other"')
    assert rig.read(own) == expected.replace("\n", line_end)
    assert (result["filePath"], own.stat().st_mode & 0o777) == (str(own), 0o600)
    assert rig.read(rig.home / "config.toml") == shared


def test_a_linked_config_stays_linked(rig):
    real = rig.write(rig.outside / "dotfile.toml", OWN)
    (rig.home / "treadle").mkdir()
    (rig.home / "treadle/config.toml").symlink_to(real)
    write(rig.server, "model", "new")
    assert rig.read(real) == OWN.replace('"old"', '"new"')


def test_a_broken_file_is_left_alone(rig):
    own = rig.write(rig.home / "treadle/config.toml", 'a = 1\nmodel="m"x')
    assert f"{own}:2" in write(rig.server, "model", "new")["error"]["message"]
    assert rig.read(own) == 'a = 1\nmodel="m"x'


@pytest.mark.parametrize(
    ("key", "value"), [("a..b", 1), ("a", [None]), ("a", "x" * (1 << 20))], ids=range(3)
)
def test_what_toml_cannot_hold_is_refused(rig, key, value):
    error = write(rig.server, key, value)["error"]
    assert error["data"] == {"config_write_error_code": "configValidationError"}


def test_removing_a_key_that_the_shared_file_sets_says_so(rig):
    rig.configure(model="shared")
    result = write(rig.server, "model", None)["result"]
    assert result["status"] == "okOverridden"
    assert result["overriddenMetadata"]["effectiveValue"] == "shared"


def test_two_servers_lose_none_of_each_others_writes(rig):
    servers = [rig.start(), rig.start()]
    edit = {"value": True, "mergeStrategy": "replace"}
    posted = [
        (server, server.post("config/value/write", keyPath=f"t.s{index}-{number}", **edit))
        for number in range(15)
        for index, server in enumerate(servers)
    ]
    assert all("result" in server.reply_to(request).data for server, request in posted)
    assert len(rig.server.request("config/read")["config"]["t"]) == 30


def test_switching_one_skill_keeps_the_shared_files_switches(rig):
    rig.configure(skills={"config": [{"name": "a", "enabled": False}]})
    rig.server.request("skills/config/write", name="b", enabled=False)
    switches = rig.server.request("config/read")["config"]["skills"]["config"]
    assert switches == [{"name": "a", "enabled": False}, {"name": "b", "enabled": False}]


def test_credentials_are_hidden_and_survive_being_written_back(rig):
    text = '[mcp_servers.env]\nurl = "http://localhost"\nhttp_headers.Key = "sk-secret"\n'
    own = rig.write(rig.home / "treadle/config.toml", text)
    rig.configure_provider(experimental_bearer_token="sk-secret")
    rig.configure(shell_environment_policy={"set": {"GH_TOKEN": "sk-secret"}})
    result = rig.server.request("config/read", includeLayers=True)
    assert "sk-secret" not in str(result)
    servers = result["config"]["mcp_servers"]
    assert servers == {"env": {"url": "http://localhost", "http_headers": {"Key": "(hidden)"}}}
    assert write(rig.server, "mcp_servers", servers)["result"]["status"] == "ok"
    assert rig.read(own) == text


@pytest.mark.parametrize(
    "start",
    first_or_all(
        [
            "",
            "a = {b = {c = 1}}\n",
            "a.b.c = 1\na.c = 2\n",
            "[a.b]\nc = 1\n[b]\na = 1\n[a.c]\nb = 2\n",
        ]
    ),
)
def test_random_edits_can_be_made_in_any_layout(start):
    values = [None, 1, 'x"\n', [1], [{"a": 1}], {"a": 2}, {"b": {"c": 3}, "c": 4}]
    for seed in range(100):
        chance, text = random.Random(seed), "# top\n\n" + start
        for _ in range(4):
            key = chance.choices(["a", "b", "c", "d.e"], k=chance.randint(1, 3))
            value = chance.choice(values)
            edit = ConfigEdit(key_path=join_key(key), value=value, merge_strategy="replace")
            wanted = apply_edit(tomllib.loads(text), edit)
            text = rewrite(text, wanted)
            assert tomllib.loads(text) == wanted
            assert look_up(wanted, key) == value
            assert "# top" in text
