"""Keys that are misspelt or misplaced bring a warning, and Codex's own do not."""

import tomllib

import pytest

from app_server.config.keys import nest
from app_server.config.schema import Config
from app_server.config.slips import find_slips
from tests.config.test_sorted_keys import HARMLESS


def slips(values):
    return {".".join(key): why for key, why in find_slips(Config.model_validate(values), values)}


@pytest.mark.parametrize(
    ("text", "key", "advice"),
    [
        ('aproval_policy = "untrusted"', "aproval_policy", "`approval_policy`"),
        ('sandbox-mode = "read-only"', "sandbox-mode", "`sandbox_mode`"),
        ('sandboxMode = "read-only"', "sandboxMode", "`sandbox_mode`"),
        ('[mcp_server.x]\ncommand = "x"', "mcp_server", "`mcp_servers`"),
        ('[mcp_servers.x]\ncomand = "x"', "mcp_servers.x.comand", "`command`"),
        ('[projects."/p"]\nsandbox_mode = "read-only"', "projects./p.sandbox_mode", "above"),
        ('[tui]\napproval_policy = "untrusted"', "tui.approval_policy", "above"),
    ],
)
def test_a_slip_is_named_with_its_remedy(text, key, advice):
    [(found, why)] = slips(tomllib.loads(text)).items()
    assert (found, advice in why) == (key, True)


def test_names_of_the_users_own_are_no_slips():
    text = """
    [mcp_servers.model]
    command = "x"
    env.model = "y"
    [agents.model]
    description = "z"
    """
    assert slips(tomllib.loads(text)) == {}


def test_no_key_that_is_known_to_be_harmless_is_a_slip():
    for key in HARMLESS["config"]:
        *tables, name = key.split(".")
        if tables[:1] != ["approval_policy"]:  # Its table is not valid while it is empty.
            read = Config.model_validate(nest(tables, {}) if tables else {})
            assert list(find_slips(read, nest([*tables, name], "x"))) == [], key


def test_a_thread_is_warned_with_the_file_and_line(rig, command):
    path = rig.write(rig.home / "treadle/config.toml", '\nsandbox_mod = "read-only"\n')
    assert f"warning: {path}:2: `sandbox_mod`: unknown" in command("exec", "Go.").stderr
