"""Restrictions in a user's config and in a client's params are obeyed, or refused by name."""

import json

from protocol.conformance.commands import APPROVAL, assessment, execute, output_of, writable
from protocol.conformance.replies import run
from tests.config.test_profiles import written


def test_environment_filters_add_up_over_layers(rig):
    rig.env |= {"ACME_ID": "1", "BETA_ID": "2", "GAMMA_ID": "3", "OTHER": "4"}
    rig.configure(shell_environment_policy={"filters": {"ACME_*": "exclude", "BETA_*": "exclude"}})
    echo = "echo $ACME_ID$BETA_ID$GAMMA_ID$OTHER"
    assert output_of(rig, writable(rig), echo) == "34\n"
    more = {"shell_environment_policy.filters": {"BETA_*": "include", "*_id": "include"}}
    assert output_of(rig, rig.thread(config=more), echo) == "23\n"


def test_tools_context_and_tiers_can_be_turned_off(rig):
    rig.write(rig.home / "skills/release/SKILL.md", "---\ndescription: Cut a release\n---\n")
    rig.configure(web_search="live", service_tier="priority")
    rig.configure_provider(dialect={"web_search": True})
    marks = ["Cut a release", "<permissions instructions>", "<current_date>", "<cwd>"]
    rig.thread().run()
    before = rig.model.last
    assert all(mark in before.text for mark in marks)
    assert before.body["service_tier"] == "priority"

    off = {"enabled": False}
    rig.configure(
        tools={"view_image": False, "update_plan": off, "web_search": {"allowed_domains": ["a.b"]}},
        skills={"include_instructions": False},
        features={"fast_mode": False},
        include_permissions_instructions=False,
        include_environment_context_time=False,
        mcp_servers={"far": {"command": "false", "environment_id": "lab", "required": True}},
    )
    rig.configure_provider(capabilities={"external_web_access": False})
    rig.thread().run()
    after = rig.model.last
    assert before.tools.keys() - after.tools.keys() == {"view_image", "update_plan"}
    assert after.tools["web_search"] == {
        "type": "web_search",
        "external_web_access": False,
        "filters": {"allowed_domains": ["a.b"]},
    }
    assert [mark for mark in marks if mark in after.text] == ["<cwd>"]
    assert "service_tier" not in after.body
    assert "`far` is off" in rig.server.wait("warning").params["message"]

    rig.configure(web_search=None, tools={"web_search": False}, include_environment_context=False)
    rig.thread().run()
    assert ("web_search" in rig.model.last.tools, "<cwd>" in rig.model.last.text) == (False, False)
    assert rig.server.request("config/read")["config"]["tools"]["web_search"] is None


def test_the_judge_gets_the_users_policy_and_can_be_turned_off(rig):
    rig.configure(approvals_reviewer="auto_review", auto_review={"policy": "Never deploy."})
    rig.model.script(run("true", escalate="To deploy."), assessment("deny"))
    writable(rig).run()
    assert "Never deploy." in rig.model.requests[1].body["instructions"]
    rig.configure(features={"guardian_approval": False})
    rig.server.decide("decline")
    assert execute(rig, writable(rig), "true", escalate="To deploy.")["status"] == "declined"
    assert len(rig.server.transcript.find(APPROVAL)) == 1


def test_a_way_to_sign_in_that_is_ruled_out_is_neither_stored_nor_used(rig):
    rig.env["OPENAI_API_KEY"] = "sk-from-the-shell"
    rig.configure_provider(requires_openai_auth=True)

    def refusal(kind):
        return rig.server.refusal("account/login/start", type=kind, apiKey="sk-new")["message"]

    rig.configure(forced_login_method="chatgpt", forced_chatgpt_workspace_id="team")
    assert "`forced_login_method`" in refusal("apiKey")
    assert "`forced_chatgpt_workspace_id`" in refusal("chatgpt")
    assert "`forced_login_method`" in rig.thread().run(status="failed").error["message"]
    assert rig.model.requests == []

    rig.configure(forced_login_method="api", cli_auth_credentials_store="keyring")
    assert "`cli_auth_credentials_store`" in refusal("apiKey")
    rig.thread().run()
    rig.configure(mcp_oauth_credentials_store="keyring", mcp_servers={"s": {"url": rig.model.url}})
    assert "`mcp_oauth_cred" in rig.server.refusal("mcpServer/oauth/login", name="s")["message"]
    assert not (rig.home / "treadle/auth.json").exists()


def test_workspace_roots_that_leave_out_the_threads_folder_close_it(rig):
    paths = ["a", f"{rig.outside}/a"]
    thread = rig.thread(sandbox="workspace-write", runtimeWorkspaceRoots=[rig.outside])
    assert written(rig, thread, *paths) == paths[1:]
    local = {"environmentId": "local", "cwd": rig.workspace}
    thread.request("thread/settings/update", environments=[local | {"runtimeWorkspaceRoots": []}])
    assert written(rig, thread, *paths) == []
    thread.request("thread/settings/update", runtimeWorkspaceRoots=[rig.workspace])
    assert written(rig, thread, *paths) == paths[:1]


def test_a_param_is_refused_only_with_a_value_that_restricts(rig):
    thread = rig.thread(permissionProfile=None)
    reads = {"type": "workspaceWrite", "readOnlyAccess": {"type": "fullAccess"}}
    thread.run(sandboxPolicy=reads)
    rig.server.request("thread/list", originators=[])
    thread.request("mcpServerStatus/list", environmentId="local")
    for method, params in [
        ("turn/start", {"sandboxPolicy": reads | {"readOnlyAccess": {"type": "restricted"}}}),
        ("thread/start", {"permissionProfile": {"type": "managed"}}),
        ("thread/resume", {"history": [{"type": "message"}]}),
        ("thread/fork", {"experimentalDisablePredictionMcp": True}),
        ("thread/list", {"originators": ["other"]}),
        ("mcpServer/tool/call", {"environmentId": "lab"}),
    ]:
        error = thread.refusal(method, **params)
        assert f"cannot obey `{next(iter(params))}" in json.dumps(error)


def test_a_goal_has_at_most_the_configured_budget(rig):
    rig.configure(goals={"max_goal_token_budget": 500})
    thread, goal = rig.thread(), {"objective": "Ship it.", "status": "paused"}
    assert "at most 500" in thread.refusal("thread/goal/set", **goal, tokenBudget=501)["message"]
    assert thread.request("thread/goal/set", **goal)["goal"]["tokenBudget"] == 500
