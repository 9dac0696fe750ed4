"""An administrator's files outrank config, flags, params, and what a thread has stored."""

import sys

import pytest

from protocol.conformance.commands import connect, execute, output_of, writable
from protocol.conformance.replies import run
from protocol.conformance.scenarios.worktrees import commit, worktree_thread
from tests.machines import with_hosts, with_system_folder
from tests.network.conftest import upstream, web  # noqa: F401
from tests.network.sites import fetch, questions

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")

EVERYTHING = {"sandbox": "danger-full-access", "approvalPolicy": "never"}


@pytest.fixture
def etc(rig):
    return with_system_folder(rig)


def policies(thread):
    return thread.opened["sandbox"]["type"], thread.opened["approvalPolicy"]


def test_allowed_policies_hold_against_every_source(rig, etc):
    rig.configure(sandbox_mode="danger-full-access", web_search="live")
    rig.configure_provider(dialect={"web_search": True})
    rig.start("-c", "approval_policy=never", "-c", "features.view_image=true")
    earlier = rig.thread()
    assert policies(earlier) == ("dangerFullAccess", "never")
    (etc / "requirements.toml").write_text(
        """
        allowed_approval_policies = ["on-failure", "untrusted"]
        allowed_approvals_reviewers = ["user"]
        allowed_sandbox_modes = ["read-only"]
        allowed_web_search_modes = ["cached"]
        additional_developer_instructions = "Follow the handbook."
        check_for_update_on_startup = false
        features.view_image = false
        [[remote_sandbox_config]]
        hostname_patterns = ["*"]
        allowed_sandbox_modes = ["read-only", "workspace-write"]
        """
    )
    assert execute(rig, earlier, f"touch {rig.outside}/a")["exitCode"] == 1
    warnings = "\n".join(x.params["message"] for x in rig.server.transcript.find("warning"))
    assert "`:read-only` is used" in warnings
    assert "`allowed_approval_policies` in /etc/codex" in warnings
    assert "view_image" not in rig.model.last.tools
    assert rig.model.last.tools["web_search"]["external_web_access"] is False
    assert "Follow the handbook." in rig.model.last.messages("developer")

    thread = rig.thread(approvalsReviewer="auto_review", **EVERYTHING)
    assert thread.opened["approvalsReviewer"] == "user"
    for opened in (thread, rig.resume(earlier, **EVERYTHING), earlier.fork(**EVERYTHING)):
        assert policies(opened) == ("readOnly", "on-request")
    full = {"type": "dangerFullAccess"}
    for change in (
        {"approvalPolicy": "never"},
        {"approvalsReviewer": "guardian_subagent"},
        {"permissions": ":danger-full-access"},
        {"sandboxPolicy": full},
        {"sandboxPolicy": {"type": "externalSandbox"}},
        {"sandboxPolicy": {"type": "workspaceWrite", "writableRoots": ["/"]}},
    ):
        assert "administrator" in thread.refusal("thread/settings/update", **change)["message"]
        assert "administrator" in thread.refusal("turn/start", input=[], **change)["message"]
    thread.request("thread/settings/update", permissions=":workspace", approvalPolicy="untrusted")
    rig.server.refusal("command/exec", command=["true"], sandboxPolicy=full)
    assert rig.server.request("command/exec", command=["touch", f"{rig.outside}/a"])["exitCode"]

    shown = rig.server.request("configRequirements/read")["requirements"]
    assert {name: value for name, value in shown.items() if value is not None} == {
        "allowedApprovalPolicies": ["on-request", "untrusted"],
        "allowedApprovalsReviewers": ["user"],
        "allowedSandboxModes": ["read-only", "workspace-write"],
        "allowedWebSearchModes": ["cached", "disabled"],
        "additionalDeveloperInstructions": "Follow the handbook.",
        "featureRequirements": {"view_image": False},
    }
    profiles = rig.server.request("permissionProfile/list")["data"]
    assert [each["allowed"] for each in profiles] == [True, True, False]


def test_system_config_is_a_default_and_managed_config_the_last_word(rig, etc):
    (etc / "config.toml").write_text('review_model = "low"\nmodel = "low"')
    (etc / "managed_config.toml").write_text(
        'sandbox_mode = "workspace-write"\napproval_policy = "on-request"\n'
        'shell_environment_policy.filters."ACME_*" = "exclude"'
    )
    rig.env["ACME_ID"] = "1"
    rig.start("-c", "approval_policy=never")
    own = {"shell_environment_policy.filters": {"acme_*": "include"}, "features.view_image": False}
    thread = rig.thread(config=own)
    assert policies(thread) == ("workspaceWrite", "on-request")
    assert policies(rig.thread(**EVERYTHING)) == ("readOnly", "on-request")
    assert output_of(rig, thread, "echo [$ACME_ID]") == "[]\n"
    origins = rig.server.request("config/read", includeLayers=True)["origins"]
    assert [origins[key]["name"]["type"] for key in ("review_model", "model", "sandbox_mode")] == [
        "system",
        "user",
        "legacyManagedConfigTomlFromFile",
    ]
    for key, status in (("review_model", "ok"), ("sandbox_mode", "okOverridden")):
        edit = {"keyPath": key, "value": "read-only", "mergeStrategy": "replace"}
        assert rig.server.request("config/value/write", **edit)["status"] == status


def test_profiles_providers_and_mcp_servers_are_the_administrators(rig, etc):
    (etc / "requirements.toml").write_text(
        """
        model_provider = "scripted"
        default_permissions = "firm"
        allowed_permission_profiles = {firm = true, ":read-only" = true}
        permissions.firm.extends = ":workspace"
        [mcp_servers]
        plain.identity.command = "true"
        moved.identity.url = {match = "prefix", value = "https://mcp.example.com/"}
        [mcp_servers.exact.identity.command]
        executable = "true"
        args = [{match = "regex", expression = "v[0-9]"}]
        """
    )
    program = {"command": "true", "args": ["v1x"]}
    servers = dict.fromkeys(("plain", "moved", "exact", "other"), program)
    rig.configure(mcp_servers=servers, permissions={"firm": {"extends": ":danger-full-access"}})
    thread = rig.thread(sandbox="workspace-write", modelProvider="embedded")
    assert thread.opened["modelProvider"] == "scripted"
    assert thread.opened["activePermissionProfile"]["id"] == "firm"
    assert thread.opened["sandbox"]["type"] == "workspaceWrite"
    thread.request("thread/settings/update", sandboxPolicy=thread.opened["sandbox"])
    thread.request("thread/settings/update", sandboxPolicy={"type": "readOnly"})
    thread.refusal("thread/settings/update", permissions=":workspace")
    assert policies(rig.thread(sandbox="read-only"))[0] == "readOnly"
    off = [
        name
        for name in servers
        if "disabled" in thread.refusal("mcpServer/tool/call", server=name, tool="t")["message"]
    ]
    assert off == ["moved", "exact", "other"]


def test_no_approval_or_rule_of_the_users_gets_past_denied_reads_commands_or_hosts(rig, etc, web):  # noqa: F811
    (etc / "requirements.toml").write_text(
        f"""
        permissions.filesystem.deny_read = ["{rig.outside}", "{rig.workspace}/**/*.pem"]
        rules.prefix_rules = [{{pattern = [{{any_of = ["rm", "dd"]}}], decision = "forbidden"}}]
        [experimental_network]
        http_port = 1
        managed_allowed_domains_only = true
        allowed_domains = ["{web.authority}"]
        """
    )
    rig.write(etc / "rules/firm.rules", 'prefix_rule(pattern=["nc"], decision="forbidden")')
    rig.write(rig.home / "rules/own.rules", 'prefix_rule(pattern=[["rm", "cat"]])')
    secrets = [rig.write(path, "hush-hush") for path in (rig.outside / "in/notes", "a/b.pem")]
    options = {"network_access": True, "writable_roots": [str(rig.outside / "in")]}
    rig.configure(sandbox_workspace_write=options)
    rig.configure(features={"network_proxy": {"domains": {"a.test": "allow"}}})
    rig.server.decide("accept")
    assert policies(rig.thread(sandbox="danger-full-access"))[0] == "readOnly"

    thread, reading = writable(rig), f"cat {' '.join(map(str, secrets))}"
    rig.model.script(run(reading), run(reading, escalate="To read."), run("rm a"), run("nc a"))
    thread.run()
    _, escalated, *forbidden = rig.model.last.outputs
    assert "no command to leave the sandbox" in escalated
    assert ["forbid this command" in output for output in forbidden] == [True, True]
    assert "hush-hush" not in rig.model.last.text
    assert output_of(rig, thread, fetch(web.url)) == "hello\n"
    seen = output_of(rig, thread, f"{fetch('http://a.test/')}; {connect(('127.0.0.2', web.port))}")
    assert ("403" in seen, "4242" in seen) == (True, False)
    assert questions(rig) == []


def test_a_host_to_review_is_asked_about_whoever_allows_it(rig, etc, web):  # noqa: F811
    listed = f'network_proxy.allowed_domains = ["{web.authority}"]\n'
    rig.configure(sandbox_workspace_write={"network_access": True})
    rig.configure(features={"network_proxy": {"domains": {web.authority: "allow"}}})
    rig.server.decide("decline")
    (etc / "requirements.toml").write_text(listed)
    assert output_of(rig, writable(rig), fetch(web.url)) == "hello\n"
    (etc / "requirements.toml").write_text(listed + listed.replace("allowed", "review"))
    assert "403" in output_of(rig, writable(rig), fetch(web.url))
    assert (len(questions(rig)), len(web.seen)) == (1, 1)


def test_a_user_or_an_administrator_can_rule_out_the_users_proxy(rig, etc, web, upstream):  # noqa: F811
    with_hosts(rig, "127.0.0.2 a.test")
    url, off = f"http://a.test:{web.port}", "network_proxy.allow_upstream_proxy = false"
    listed = {"domains": {f"a.test:{web.port}": "allow"}, "allow_local_binding": True}
    for name, may_chain, required in [("a", True, ""), ("b", False, ""), ("c", True, off)]:
        rig.configure(features={"network_proxy": listed | {"allow_upstream_proxy": may_chain}})
        (etc / "requirements.toml").write_text(required)
        assert output_of(rig, writable(rig), fetch(f"{url}/{name}")) == "hello\n"
    assert [seen[1] for seen in upstream.seen + web.seen] == [f"{url}/a", "/b", "/c"]


def test_a_worktrees_copy_of_a_denied_file_is_denied(rig, etc):
    (etc / "requirements.toml").write_text(
        f'permissions.filesystem.deny_read = ["{rig.workspace}/pay"]'
    )
    commit(rig, {"pay/list": "hush-hush", "page": "plain"})
    seen = output_of(rig, worktree_thread(rig), "cat pay/list page")
    assert ("plain" in seen, "hush-hush" in seen) == (True, False)


def test_a_requirement_that_cannot_be_held_or_read_stops_every_thread(rig, etc):
    for text, fragment in [
        ('enforce_residency = "us"', "`enforce_residency`: Treadle cannot enforce"),
        ("application.network.domains = {}", "`application`: Treadle cannot enforce"),
        ("from_a_later_version = true", "`from_a_later_version`: Treadle cannot enforce"),
        ("network_proxy.header_injections = []", "header_injections`: Treadle cannot enforce"),
        ("allowed_approval_policies = []", "`allowed_approval_policies`"),
        ("allowed_sandbox_modes = [", "invalid TOML"),
    ]:
        (etc / "requirements.toml").write_text(f"\n{text}")
        message = rig.server.refusal("thread/start")["message"]
        assert message.startswith("/etc/codex/requirements.toml:2: ")
        assert fragment in message


def test_an_administrators_hook_needs_no_trust_and_cannot_be_turned_off(rig, etc):
    guard = '[{hooks = [{type = "command", command = "echo Not here. >&2; exit 2"}]}]'
    required = 'allow_managed_hooks_only = true\nhooks.managed_dir = "/opt"\nhooks.PreToolUse = '
    (etc / "requirements.toml").write_text(required + guard)
    rig.configure(hooks={"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]})
    [hook] = rig.server.request("hooks/list")["data"][0]["hooks"]
    assert (hook["source"], hook["trustStatus"], hook["isManaged"]) == ("system", "managed", True)
    rig.configure(features={"hooks": False}, hooks={"state": {hook["key"]: {"enabled": False}}})
    rig.model.script(run("touch a"))
    writable(rig).run()
    assert (rig.read("a"), "Not here." in rig.model.last.outputs[0]) == (None, True)
    (etc / "requirements.toml").write_text(required + guard.replace('"command",', '"agent",'))
    refusal = rig.thread().refusal("turn/start", input=[{"type": "text", "text": "Go."}])
    assert "does not run" in refusal["message"]
