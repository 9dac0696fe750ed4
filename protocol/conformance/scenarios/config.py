"""Config, instructions and skills"""

from ..expect import Json, expect, expect_equal, expect_in, expect_like, expect_not_in, only
from ..rig import Rig
from ..rules import scenario

SKILL = "---\nname: deploy\ndescription: Ship a release.\n---\nPush the blue button.\n"


def write(rig: Rig, key: str, value: object, strategy: str = "replace") -> Json:
    return rig.server.request(
        "config/value/write", keyPath=key, value=value, mergeStrategy=strategy
    )


def read(rig: Rig) -> Json:
    return rig.server.request("config/read", cwd=rig.workspace, includeLayers=True)


def listed_skill(rig: Rig) -> Json:
    entry = only(rig.server.request("skills/list", cwds=[rig.workspace])["data"])
    skill: Json = only(each for each in entry["skills"] if each["name"] == "deploy")
    return skill


@scenario("CONF-1", "core")
def read_gives_values_and_origins(rig: Rig) -> None:
    """`config/read` gives the settings in force, null for unset ones, and where each was set."""
    rig.configure(model="from-file", model_reasoning_effort="low")
    rig.start("-c", "model=from-flag", "--config", "features.unheard_of=true")
    result = read(rig)
    values = {"model": "from-flag", "model_reasoning_effort": "low", "sandbox_mode": None}
    expect_like(result["config"], values)
    expect_like(result["origins"]["model"], {"name": {"type": "sessionFlags"}})
    source = {"type": "user", "file": str(rig.home / "config.toml")}
    expect_like(result["origins"]["model_reasoning_effort"], {"name": source})
    expect_like(result["layers"][0], {"name": {"type": "sessionFlags"}})


@scenario("CONF-2", "core")
def writes_persist(rig: Rig) -> None:
    """A written value is in force after a restart; `upsert` merges a table, and null removes."""
    write(rig, "sandbox_workspace_write", {"network_access": True})
    write(rig, "sandbox_workspace_write", {"exclude_slash_tmp": True}, "upsert")
    write(rig, "review_model", "gone")
    expect_like(write(rig, "review_model", None), {"status": "ok"})
    rig.restart()
    config = read(rig)["config"]
    expect_like(
        config["sandbox_workspace_write"], {"network_access": True, "exclude_slash_tmp": True}
    )
    expect_equal(config.get("review_model"), None)


@scenario("CONF-3", "core")
def bad_writes_change_nothing(rig: Rig) -> None:
    """A stale version, an invalid value or a foreign file refuses a whole batch, with its code."""
    version = write(rig, "review_model", "first")["version"]
    write(rig, "review_model", "second")
    good = {"keyPath": "review_model", "value": "third", "mergeStrategy": "replace"}
    bad = {"keyPath": "sandbox_mode", "value": "loose", "mergeStrategy": "replace"}
    cases: dict[str, Json] = {
        "configVersionConflict": {"edits": [good], "expectedVersion": version},
        "configValidationError": {"edits": [good, bad]},
        "configLayerReadonly": {"edits": [good], "filePath": rig.outside / "config.toml"},
    }
    for code, params in cases.items():
        error = rig.server.refusal("config/batchWrite", **params)
        expect_like(error, {"code": -32600, "data": {"config_write_error_code": code}})
    expect_like(read(rig)["config"], {"review_model": "second"})


@scenario("CONF-4", "core")
def overridden_write_says_so(rig: Rig) -> None:
    """A write that a higher layer hides reports the value that is in force."""
    rig.start("-c", "model=from-flag")
    overridden = {"status": "okOverridden", "overriddenMetadata": {"effectiveValue": "from-flag"}}
    expect_like(write(rig, "model", "written"), overridden)


@scenario("CONF-5", "robust")
def broken_config_is_located(rig: Rig) -> None:
    """With invalid TOML the server still starts, names the file and line, and recovers on a fix."""
    path = rig.write(rig.home / "config.toml", '# settings\nmodel="m"x\n')
    warning = rig.server.wait("configWarning")
    expect_like(warning.params, {"path": str(path), "range": {"start": {"line": 2}}})
    expect_in(f"{path}:2", rig.server.refusal("thread/start", cwd=rig.workspace)["message"])
    rig.configure()
    rig.thread().run("Go.")


@scenario("CONF-6", "core")
def skills_reach_the_model(rig: Rig) -> None:
    """The model is told of a skill, and gets its body only when the user's input names it."""
    path = rig.write(".agents/skills/deploy/SKILL.md", SKILL)
    skill = {"description": "Ship a release.", "path": str(path), "scope": "repo", "enabled": True}
    expect_like(listed_skill(rig), skill)
    thread = rig.thread()
    thread.run("Hello.")
    expect_in("Ship a release.", rig.model.last.text)
    expect_not_in("blue button", rig.model.last.text)
    named = {"type": "skill", "name": "deploy", "path": str(path)}
    thread.run([{"type": "text", "text": "Use $deploy."}, named])
    expect_in("blue button", rig.model.last.text)


@scenario("CONF-7", "core")
def skills_can_be_switched_off(rig: Rig) -> None:
    """`skills/config/write` hides a skill from the model, and `skills/list` shows it disabled."""
    path = rig.write(rig.home / "skills/deploy/SKILL.md", SKILL)
    result = rig.server.request("skills/config/write", path=path, enabled=False)
    expect_equal(result, {"effectiveEnabled": False})
    expect_like(listed_skill(rig), {"enabled": False, "scope": "user"})
    rig.thread().run("Hello.")
    expect_not_in("Ship a release.", rig.model.last.text)
    rig.server.request("skills/config/write", path=path, enabled=True)
    expect_like(listed_skill(rig), {"enabled": True})


@scenario("CONF-8", "core")
def extra_skill_roots(rig: Rig) -> None:
    """`skills/extraRoots/set` adds a place to look, and announces the change."""
    path = rig.write(rig.outside / "deploy/SKILL.md", SKILL)
    rig.server.request("skills/extraRoots/set", extraRoots=[rig.outside])
    rig.server.wait("skills/changed")
    expect_like(listed_skill(rig), {"path": str(path)})


@scenario("CONF-9", "robust")
def new_skills_are_announced(rig: Rig) -> None:
    """After `skills/list`, a skill that appears brings `skills/changed`, even in a new folder."""
    rig.server.request("skills/list", cwds=[rig.workspace])
    rig.write(rig.outside / "skills/deploy/SKILL.md", SKILL)
    rig.outside.rename(rig.workspace / ".agents")
    rig.server.wait("skills/changed")
    expect_like(listed_skill(rig), {"enabled": True})


@scenario("CONF-10", "core")
def lists_for_menus(rig: Rig) -> None:
    """The lists that clients ask for at start-up are all answered."""
    profiles = rig.server.request("permissionProfile/list", cwd=rig.workspace)["data"]
    built_in = {":read-only", ":workspace", ":danger-full-access"}
    expect_equal({each["id"] for each in profiles if each["allowed"]}, built_in)
    modes = rig.server.request("collaborationMode/list")["data"]
    expect_equal({each["mode"] for each in modes}, {"plan", "default"})
    hooks = rig.server.request("hooks/list", cwds=[rig.workspace])
    expect_like(hooks["data"], [{"cwd": str(rig.workspace), "hooks": []}])
    expect_in("data", rig.server.request("experimentalFeature/list"))
    expect_like(rig.server.request("configRequirements/read"), {"requirements": None})


@scenario("CONF-11", "robust")
def cut_instructions_warn(rig: Rig) -> None:
    """AGENTS.md is cut at `project_doc_max_bytes`, and a warning names the file."""
    rig.configure(project_doc_max_bytes=11)
    path = rig.write("AGENTS.md", "Keep tabs. Drop anchors.")
    rig.thread().run("Go.")
    expect_in("Keep tabs.", rig.model.last.text)
    expect_not_in("Drop anchors.", rig.model.last.text)
    expect_in(str(path), rig.server.wait("warning").params["message"])


@scenario("CONF-12", "robust")
def links_do_not_leak(rig: Rig) -> None:
    """A repository's AGENTS.md that links to a private file never reaches the model."""
    rig.trust()
    (rig.workspace / "AGENTS.md").symlink_to(rig.write(rig.user_home / ".ssh/key", "hush-hush"))
    rig.thread().run("Go.")
    expect_not_in("hush-hush", rig.model.last.text)


@scenario("CONF-13", "treadle")
def project_content_is_accepted_by_hash(rig: Rig) -> None:
    """`config/read` says what to ask the user; a project's config counts only as accepted."""
    root = str(rig.workspace)
    path = rig.write(".codex/config.toml", 'model = "of-project"')
    rig.start(treadle={"undo": True})
    files = [{"path": str(path), "text": 'model = "of-project"'}]
    status = read(rig)["treadle"]
    expect_like(status, {"root": root, "trust": None, "pending": [{"files": files}]})
    write(rig, "projects", {root: {"trust_level": "trusted"}}, "upsert")
    expect(read(rig)["config"]["model"] != "of-project", "trust alone to accept nothing")
    write(rig, "projects", {root: {"accepted_content": status["pending"][0]["digest"]}}, "upsert")
    accepted = {"config": {"model": "of-project"}, "treadle": {"trust": "trusted", "pending": []}}
    expect_like(read(rig), accepted)
    rig.write(path, 'model = "of-project"\nsandbox_mode = "danger-full-access"')
    expect_like(read(rig), {"config": {"sandbox_mode": None}, "treadle": {"pending": [{}]}})
    rig.start()
    expect_not_in("treadle", read(rig))
