import os
import subprocess

import pytest

from app_server.config.load import ConfigError
from app_server.config.permissions import default_approval, default_permissions, permissions_for
from app_server.config.trust import accepted_rules, project_root, project_trust
from app_server.model.events import ModelError
from app_server.model.providers import find_provider
from protocol.policy import DangerFullAccess, ReadOnly, WorkspaceWrite


def default_policies(config, cwd):
    return default_approval(config, cwd), *default_permissions(config, cwd)[:2]


def failure(action, *arguments):
    with pytest.raises(ConfigError) as caught:
        action(*arguments)
    return caught.value.message


def test_each_layer_overrides_those_below(disk):
    disk.write("home/config.toml", 'model = "shared"\nreview_model = "kept"\nunknown = 1')
    assert disk.config.model == "shared"
    disk.write("home/treadle/config.toml", 'model = "ours"')
    assert disk.config.model == "ours"
    profile = 'model = "ours"\nprofile = "p"\nprofiles.p.model = "table"'
    disk.trust(more=profile)
    assert disk.config.model == "table"
    disk.write("home/p.config.toml", 'model = "file"')
    assert disk.config.model == "file"
    disk.write("repo/.codex/config.toml", 'model = "project"')
    disk.trust(accept=True, more=profile)
    assert disk.config.model == "project"
    disk.server.overrides = ["model=first", "model=flag"]
    assert disk.config.model == "flag"
    config = disk.load({"model": "thread", "review_model": None, "skills.config": []}).config
    assert (config.model, config.review_model) == ("thread", "kept")


def test_unchanged_files_give_the_same_object(disk):
    disk.write("home/config.toml", 'model = "a"')
    assert disk.load({"a.b": 1}).config is disk.load({"a.b": 1}).config


@pytest.mark.parametrize(
    ("text", "line", "fragment"),
    [
        ('# one\nmodel="m"x\n', 2, "invalid TOML"),
        ("a = 1\nb = [\n", 2, "invalid TOML"),
        ('\n\nsandbox_mode = "sk-secret"', 3, "`sandbox_mode`: Input should be 'read-only'"),
        ('\napproval_policy = "sk-secret"', 2, "'untrusted', 'on-request' or 'never'"),
        ('[mcp_servers.a]\ncommand = "x"\nargs = ["sk-secret", 1]', 3, "`mcp_servers.a.args`"),
        ('profile = "p"\n[profiles.p]\nmodel = 3', 3, "`model`"),
        ("model =\xa0'm'", 1, "the line has a no-break space"),
        ("model = “m”", 1, "the line has a left double quotation mark"),
        ('project_root_markers = ["\\u0000"]', 1, "`project_root_markers`"),
        ('profile = "absent"', 1, "[profiles.absent]"),
        ('profile = "../x"', 1, "name of a profile"),
        ('[features.network_proxy]\nmode = "limited"', 2, "proxy.mode`: Treadle cannot enforce"),
        ("features.rollout_budget.limit_tokens = 9", 1, "rollout_budget`: Treadle cannot enforce"),
        ('experimental_thread_store.type = "in_memory"', 1, "store`: Treadle cannot enforce"),
    ],
)
def test_an_error_names_file_line_and_cause_but_no_value(disk, text, line, fragment):
    path = disk.write("home/config.toml", text)
    message = failure(disk.load)
    assert message.startswith(f"{path}:{line}: ")
    assert fragment in message
    assert "sk-secret" not in message


def test_placeholders_that_codex_accepts_mean_that_a_key_is_not_set(disk):
    disk.write(
        "home/config.toml",
        """model_auto_compact_token_limit = 0
        model_context_window = -1
        openai_base_url = ""
        project_doc_fallback_filenames = ["", "TEAM.md"]
        skills.config = [{path = "", enabled = false}]
        mcp_servers.s = {startup_timeout_sec = 0, startup_timeout_ms = 0, tool_timeout_sec = 0}
        model_providers.unused = {base_url = "${ENDPOINT}/v1", stream_idle_timeout_ms = 0}
        """,
    )
    config, server = disk.config, disk.config.mcp_servers["s"]
    unset = config.model_auto_compact_token_limit, config.model_context_window
    assert (*unset, config.openai_base_url, config.skills.config[0].path) == (None,) * 4
    assert config.project_doc_fallback_filenames == ["TEAM.md"]
    assert (server.startup_timeout, server.tool_timeout_sec) == (30, 300)
    with pytest.raises(ModelError, match=r"`model_providers\.unused\.base_url` must be a URL"):
        find_provider(config, "unused")


def test_the_lower_of_codexs_two_limits_on_sub_agents_holds(disk):
    newer = "features.multi_agent_v2.max_concurrent_threads_per_session"
    limits = [disk.load({newer: threads}).config.most_sub_agents for threads in (None, 3, 99)]
    assert limits == [6, 2, 6]


def test_errors_outside_files_name_their_source(disk):
    assert failure(disk.load, {"model": 1}).startswith("the thread's config: `model`")
    disk.server.overrides = ["web_search=7"]
    assert failure(disk.load).startswith("-c: `web_search`")
    disk.server.overrides = ["oops"]
    assert failure(disk.load) == "-c oops: expected key=value"


def test_files_that_cannot_be_config_are_refused(disk):
    path = disk.write("home/config.toml", "a = " + "[" * 100_000)
    assert "nested too deeply" in failure(disk.load)
    path.write_text("#" * (2 << 20))
    assert "1 MiB" in failure(disk.load)
    path.unlink()
    os.mkfifo(path)
    assert "Not a regular file" in failure(disk.load)


def test_paths_are_relative_to_their_file(disk):
    text = 'model_instructions_file = "a.md"\nsandbox_workspace_write.writable_roots = ["~/x"]'
    disk.write("home/config.toml", text)
    assert disk.config.model_instructions_file == disk.home / "a.md"
    assert disk.config.sandbox_workspace_write.writable_roots == [disk.root / "user/x"]


def test_project_content_needs_both_trust_and_acceptance(disk):
    def in_force():
        return disk.config.model, [text for _, text in accepted_rules(disk.config, disk.repo)]

    disk.write("repo/.codex/config.toml", 'model = "project"')
    disk.write("repo/.codex/rules/a.rules", "rule")
    disk.trust()
    assert in_force() == (None, [])
    assert "are not in use" in disk.load().warnings[0]
    disk.trust("untrusted", accept=True)
    assert in_force() == (None, [])
    disk.trust(accept=True)
    assert in_force() == ("project", ["rule"])
    assert disk.load().warnings == []
    disk.write("repo/.codex/rules/b.rules", "added by a command")
    assert in_force() == (None, [])


def test_broken_config_in_an_unaccepted_project_harms_nothing(disk):
    disk.write("repo/.codex/config.toml", "not toml")
    assert disk.config.model is None


@pytest.mark.parametrize("sizes", [[600_000] * 3, [2 << 20]], ids=["together", "alone"])
def test_too_much_project_content_is_not_read(disk, sizes):
    for number, size in enumerate(sizes):
        disk.write(f"repo/.codex/rules/{number}.rules", "#" * size)
    disk.trust()
    assert accepted_rules(disk.config, disk.repo) == []
    assert "larger than 1 MiB" in disk.load().warnings[0]


def test_a_project_cannot_redirect_requests_or_grant_trust(disk):
    text = 'model_provider = "x"\n[projects."/"]\ntrust_level = "trusted"'
    disk.write("repo/.codex/config.toml", text)
    disk.trust(accept=True)
    assert disk.config.model_provider is None
    assert list(disk.config.projects) == [str(disk.repo)]
    assert "cannot set model_provider, projects" in disk.load().warnings[0]


def test_a_projects_instructions_file_cannot_become_a_link(disk):
    disk.write("repo/.codex/config.toml", 'model_instructions_file = "../prompt.md"')
    disk.trust(accept=True)
    assert disk.config.model_instructions_file == disk.repo / "prompt.md"
    disk.link("repo/prompt.md", "home/auth.json")
    assert "not a link" in failure(disk.load)


def test_trust_covers_a_project_and_stops_at_its_edges(disk):
    for folder in ("repo/src/deep", "repo/vendor/.git", "other"):
        (disk.root / folder).mkdir(parents=True)
    disk.link("repo/escape", "other")
    disk.link("alias", "repo")
    disk.trust()
    assert project_root(disk.config, disk.root / "alias/src/deep") == disk.repo
    folders = ("repo/src/deep", "alias", "repo/vendor", "repo/escape")
    trust = [project_trust(disk.config, disk.root / folder) for folder in folders]
    assert trust == ["trusted", "trusted", None, None]


def test_a_worktree_shares_its_repositorys_trust_but_a_claim_to_be_one_does_not(disk):
    git = ["git", "-C", disk.repo, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in ("init", "commit --allow-empty -m first", "worktree add ../tree"):
        subprocess.run([*git, *command.split()], check=True, capture_output=True)
    disk.write("forged/.git", (disk.root / "tree/.git").read_text())
    disk.trust()
    assert project_trust(disk.config, disk.root / "tree") == "trusted"
    assert project_trust(disk.config, disk.root / "forged") is None


def test_default_policies_follow_trust(disk):
    assert default_policies(disk.config, disk.repo) == ("on-request", ReadOnly(), ":read-only")
    disk.trust()
    assert default_policies(disk.config, disk.repo) == (
        "on-request",
        WorkspaceWrite(),
        ":workspace",
    )
    disk.trust("untrusted")
    assert default_policies(disk.config, disk.repo) == ("untrusted", ReadOnly(), ":read-only")
    disk.trust(more='sandbox_mode = "danger-full-access"\napproval_policy = "never"')
    assert default_policies(disk.config, disk.repo) == ("never", DangerFullAccess(), None)


def test_a_higher_layers_profile_beats_a_lower_layers_mode(disk):
    disk.write("home/config.toml", 'sandbox_mode = "danger-full-access"')
    disk.server.overrides = ["default_permissions=:read-only"]
    assert default_policies(disk.config, disk.repo)[1] == ReadOnly()


def test_a_profile_adds_folders_and_network(disk):
    disk.write(
        "home/config.toml",
        """default_permissions = "web"
        permissions.base = {extends = ":workspace", workspace_roots = {"../lib" = true}}
        permissions.web = {extends = "base", network.enabled = true, filesystem."/data" = "write"}
        """,
    )
    policy = WorkspaceWrite(writable_roots=[f"{disk.root}/lib", "/data"], network_access=True)
    assert default_policies(disk.config, disk.repo) == ("on-request", policy, "web")


@pytest.mark.parametrize(
    ("table", "fragment"),
    [
        ('extends = ":workspace"\nfilesystem."~/*" = "read"', '`permissions.p.filesystem."~/*"`'),
        ('extends = ":workspace"\nfilesystem."/**/a" = "deny"', "the whole disk"),
        ('extends = ":workspace"\nfilesystem.":new" = "deny"', '`permissions.p.filesystem.":new"`'),
        ('filesystem.":workspace_roots"."../a" = "write"', "a path inside the folder"),
        ('extends = ":workspace"\nnetwork.mitm.hooks = {}', "`permissions.p.network.mitm`"),
        ('extends = ":workspace"\ncredentials = {}', "`permissions.p`: `credentials`"),
        (
            'extends = ":workspace"\nnetwork.domains.a = "ask"',
            "`permissions.p.network`: `domains.a`",
        ),
        ('extends = ":workspace"\nnetwork.mode = "limited"', "`permissions.p.network.mode`"),
        ('extends = ":danger-full-access"\nfilesystem."/a" = "deny"', "has no sandbox"),
        ("network.enabled = true", "no `extends`"),
        ('extends = "p"', "extends itself"),
        ('extends = "q"', "no permission profile `q`"),
    ],
)
def test_a_profile_that_cannot_be_enforced_is_refused_by_name(disk, table, fragment):
    disk.write("home/config.toml", f"[permissions.p]\n{table}")
    assert fragment in failure(permissions_for, disk.config, "p", disk.repo)
