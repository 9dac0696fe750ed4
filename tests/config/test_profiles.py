"""Permission profiles in the forms that people write them, on real commands and file tools."""

import tomllib

import pytest

from app_server.sandbox.denials import Denial, find_denied
from protocol.conformance.commands import execute, output_of
from protocol.conformance.replies import call, patch, run
from protocol.conformance.scenarios.worktrees import commit, top, worktree_thread
from tests.network.conftest import upstream  # noqa: F401
from tests.network.sites import fetch, questions

COMMIT = "touch a && git add a && git -c user.name=A -c user.email=a@example.com commit -qm first"


def choose(rig, profile):
    rig.configure(default_permissions="p", permissions={"p": tomllib.loads(profile)})


def written(rig, thread, *paths):
    """Those of the paths that a command can write."""
    script = "; ".join(f"(echo x >> {path}) 2>/dev/null && echo {path}" for path in paths)
    return output_of(rig, thread, f"{script}; echo").split()


def test_git_can_be_opened_without_its_hooks_in_a_repository_and_its_worktree(rig):
    rig.configure(approval_policy="on-failure")
    choose(rig, 'extends = ":workspace"\nfilesystem.":workspace_roots".".git" = "write"')
    rig.write(".git/hooks/pre-push", "")
    thread = rig.thread()
    assert thread.opened["approvalPolicy"] == "on-request"
    assert rig.server.request("config/read")["config"]["approval_policy"] == "on-request"
    assert execute(rig, thread, COMMIT)["exitCode"] == 0
    assert written(rig, thread, ".git/config", ".git/hooks/pre-push", ".git/x") == [".git/x"]

    thread.request("thread/settings/update", sandboxPolicy={"type": "readOnly"})
    assert written(rig, thread, ".git/x") == []

    rig.git("worktree", "add", "-q", str(tree := rig.root / "tree"))
    linked = rig.thread(cwd=tree)
    assert execute(rig, linked, COMMIT.replace(" a ", " b "))["exitCode"] == 0
    assert written(rig, linked, ".git") == []
    assert questions(rig) == []

    # A `.git` that only claims to be a worktree's opens nothing.
    rig.write(rig.outside / ".git", f"gitdir: {rig.workspace}/.git/worktrees/tree")
    assert written(rig, rig.thread(cwd=rig.outside), f"{rig.workspace}/.git/y") == []


def test_denied_and_read_only_paths_hold_for_commands_and_file_tools_and_outlast_the_profile(rig):
    choose(
        rig,
        f"""
        [filesystem]
        glob_scan_max_depth = 1
        ":root" = "read"
        ":slash_tmp" = "write"
        "{rig.outside}" = "deny"
        [filesystem.":project_roots"]
        "." = "write"
        docs = "read"
        unmade = "read"
        planted = "read"
        "private/**" = "none"
        "**/*.{{pem,key}}" = "deny"
        """,
    )
    secrets = ["a/b/c.pem", "private/notes", rig.outside / "notes"]
    for path in secrets:
        rig.write(path, "hush-hush")
    rig.write("docs/page", "plain")
    (rig.workspace / "planted").symlink_to(rig.outside / "notes")
    reading = f"cat docs/page planted {' '.join(map(str, secrets))}"
    thread = rig.thread(approvalPolicy="never")
    assert "plain" in output_of(rig, thread, reading)
    assert written(rig, thread, "docs/page", "a/b/c.pem", "a/b/d", "/tmp/e") == ["a/b/d", "/tmp/e"]
    execute(rig, thread, "touch unmade")
    assert rig.read("unmade") is None

    reads = [call("read", {"path": str(path)}) for path in secrets]
    rig.model.script(reads, patch("*** Add File: new.key\n+x"), patch("*** Add File: docs/b\n+x"))
    thread.run()
    assert ["not allow reading" in x for x in rig.model.last.outputs[-5:-2]] == [True] * 3
    assert (rig.read("new.key"), rig.read("docs/b")) == (None, None)
    seen = rig.server.request("command/exec", command=["sh", "-c", reading], cwd=rig.workspace)
    assert seen["stdout"] == "plain"

    rig.configure(default_permissions=None, permissions=None)
    rig.restart()
    thread = rig.resume(thread, sandbox="read-only")
    assert "plain" in output_of(rig, thread, reading)
    assert "hush-hush" not in rig.model.last.text


def test_a_profile_can_show_only_the_system_and_open_only_a_folder(rig):
    choose(
        rig,
        """
        filesystem.":minimal" = "read"
        filesystem.":slash_tmp" = "write"
        filesystem.":workspace_roots" = {"." = "read", build = "write", link = "write"}
        """,
    )
    rig.write("build/old", "plain")
    rig.write(rig.outside / "notes", "hush-hush")
    (rig.workspace / "link").symlink_to(rig.outside)
    thread = rig.thread()
    seen = output_of(rig, thread, f"cat build/old {rig.outside}/notes; ls /dev/host-tmp/")
    assert ("plain" in seen, "hush-hush" in seen, seen.count("No such file")) == (True, False, 2)
    assert written(rig, thread, "a", "build/a", "link/a", "/tmp/a") == ["build/a", "/tmp/a"]


def test_from_a_threads_own_worktree_the_checkout_is_no_more_open(rig):
    choose(
        rig,
        f"""
        extends = ":workspace"
        [filesystem]
        ":workspace_roots" = {{".git" = "write", "*.pem" = "deny"}}
        "{rig.workspace}" = {{pay = "deny", docs = "read", "x/*.key" = "deny"}}
        "{rig.workspace.parent}/*/*.crt" = "deny"
        """,
    )
    secrets = ["a.pem", "pay/list", "x/a.key", "a.crt"]
    commit(rig, dict.fromkeys(secrets, "hush-hush") | {"docs/page": "plain"})
    thread = worktree_thread(rig, sandbox=None, runtimeWorkspaceRoots=[rig.workspace])
    assert all((top(thread) / name).exists() for name in secrets)
    rig.model.script([call("read", {"path": name}) for name in secrets])
    thread.run()
    reading = f"cat {' '.join(secrets)} {rig.workspace}/a.pem {rig.workspace}/docs/page"
    assert "plain" in output_of(rig, thread, reading)
    assert "hush-hush" not in rig.model.last.text
    paths = ["b", "docs/page", f"{rig.workspace}/b", f"{rig.workspace}/.git/b"]
    assert written(rig, thread, *paths) == ["b"]


def test_a_denial_holds_in_older_threads_beside_a_sandbox_mode_and_against_any_approval(rig):
    rig.write("a.pem", "hush-hush")
    rig.write(rig.home / "rules/own.rules", 'prefix_rule(pattern=["cat"], decision="allow")')
    choose(rig, 'extends = ":workspace"')
    older = rig.thread()
    older.run()
    choose(rig, 'filesystem.":workspace_roots"."*.pem" = "deny"')
    rig.configure(sandbox_mode="workspace-write")
    rig.restart().decide("accept")
    for thread in (rig.resume(older), rig.thread()):
        leaving = [run(f"{program} a.pem", escalate="To read.") for program in ("cat", "head")]
        rig.model.script(run("cat a.pem"), *leaving)
        thread.run()
        assert "hush-hush" not in rig.model.last.text
        assert ["leave the sandbox" in x for x in rig.model.last.outputs] == [False, True, True]
    assert "No command can be approved to leave" in rig.model.last.text
    unconfined = rig.thread(sandbox="danger-full-access")
    assert output_of(rig, unconfined, "cat a.pem") == "hush-hush"


def test_a_profile_that_turns_the_network_off_closes_its_listed_hosts(rig, upstream):  # noqa: F811
    listed = 'extends = ":workspace"\nnetwork.domains."a.test" = "allow"\n'
    outputs = []
    for keys in ("enabled = true", "enabled = false"):
        choose(rig, f"{listed}network.{keys}")
        outputs.append(output_of(rig, rig.thread(approvalPolicy="never"), fetch("http://a.test/")))
    assert (outputs[0], "403" in outputs[1]) == ("hello\n", True)


@pytest.mark.parametrize(
    ("glob", "denied"),
    [
        ("*.env", ["a.env"]),
        ("**/*.env", ["a.env", "x/b.env", "x/y/.env"]),
        ("*/[a-c].*", ["x/b.env"]),
        ("x/[!b]*", ["x/y"]),
        ("?/y/**", ["x/y"]),
        ("{x,z}", ["x"]),
        ("x/b.env", ["x/b.env"]),
    ],
)
def test_a_glob_covers_the_paths_that_are_found_for_it(disk, glob, denied):
    top = disk.root / "odd [name]"
    files = [str(disk.write(top / name, "")) for name in ("a.env", "x/b.env", "x/y/.env", "x.envy")]
    denial, found = Denial.of(str(top), glob), [f"{top}/{name}" for name in denied]
    assert find_denied([denial]) == found
    inside = [path for path in files if any(f"{path}/".startswith(f"{x}/") for x in found)]
    assert [path for path in files if denial.covers(path)] == inside
