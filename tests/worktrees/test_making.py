"""What a worktree starts with, what it shares with the project, and what it cannot reach."""

import subprocess

import pytest

from protocol.conformance.replies import patch, run, say
from protocol.conformance.scenarios.worktrees import (
    IN_WORKTREE,
    LINES,
    WORKTREES,
    ask,
    commit,
    do,
    listed,
    top,
    worktree_thread,
)
from tests import programs


def output(rig, thread, script):
    return do(rig, thread, script).items("commandExecution")[-1]["aggregatedOutput"]


def test_it_has_the_projects_trust_config_rules_and_caches_and_is_set_up_in_the_sandbox(rig):
    setup = f"mkdir deps; echo 1 > deps/lib; echo made >> lock; ! touch {rig.outside}/escaped"
    config = f'[worktrees]\ninclude = [".env", "link/*"]\nsetup = "{setup}"\n'
    commit(rig, {".codex/config.toml": config, "lock": "", ".gitignore": ".env*\ndeps\nlink\n"})
    rig.write(".env", "API_KEY=sk_live_0123456789abcdefghij\n")
    rig.write(".env.other", "")
    (rig.workspace / "link").symlink_to(rig.write(rig.outside / "private", "").parent)
    rule = f'prefix_rule(pattern=["whoami"], decision="forbidden", project="{rig.workspace}")\n'
    rig.write(rig.home / "treadle/rules/default.rules", rule)
    rig.trust()
    server = rig.start(treadle=WORKTREES | {"undo": True})
    [pending] = server.request("config/read", cwd=rig.workspace)["treadle"]["pending"]
    rig.configure(projects={str(rig.workspace): {"accepted_content": pending["digest"]}})
    do(rig, rig.thread(), "echo warm > $XDG_CACHE_HOME/mark")

    thread = rig.thread(**IN_WORKTREE)
    assert thread.opened["sandbox"]["type"] == "workspaceWrite"
    test_run = "mkdir .pytest_cache; echo '*' > .pytest_cache/.gitignore"
    shown = output(rig, thread, f"ls -A; cat .env $XDG_CACHE_HOME/mark; {test_run}").split()
    assert shown[:6] == [".codex", ".env", ".git", ".gitignore", "deps", "lock"]
    assert shown[7:] == ["warm"]
    assert "sk_live_" not in str(rig.model.last.body)
    assert not listed(rig)[0]["holdsWork"]

    rig.model.script(run("whoami"), patch("*** Add File: new\n+x"), run("echo 2 > deps/lib"))
    turn = thread.run()
    assert [item["exitCode"] for item in turn.items("commandExecution")] == [0]
    assert (listed(rig)[0]["changed"], listed(rig)[0]["ignored"]) == (
        [str(rig.workspace / "new")],
        [str(rig.workspace / "deps")],
    )
    branch = ask(rig, thread, "keep")["branch"]
    assert rig.git("diff", "--name-only", "main", branch) == "new\n"
    undone = thread.request("treadle/turn/undo", turnId=turn.id)
    assert str(top(thread) / "new") in undone["restored"]

    # A copied file that git no longer ignores stays off the branch, and does not count as kept.
    (top(thread) / ".gitignore").write_text("deps\n")
    (top(thread) / ".env").write_text("MINE=1\n")
    assert ask(rig, thread, "keep")["skipped"] == [".env"]
    assert ".env" in thread.refusal("treadle/worktree/discard")["message"]

    failing = {"worktrees.setup": f"touch {rig.outside}/escaped"}
    do(rig, worktree_thread(rig, sandbox="danger-full-access", config=failing), "true")
    assert "set-up command for this new worktree did not succeed" in str(rig.model.last.body)
    assert not (rig.outside / "escaped").exists()


def test_the_server_runs_no_hook_filter_or_monitor_and_follows_no_rewritten_pointer(rig):
    commit(rig, {"a": LINES, "b.x": LINES, ".gitattributes": "*.x filter=odd=name\n"})
    program = rig.write("program", f"#!/bin/sh\ntouch {rig.outside}/ran\ncat\n")
    program.chmod(0o755)
    for hook in ("post-checkout", "reference-transaction", "post-index-change", "post-commit"):
        rig.write(f".git/hooks/{hook}", program.read_text()).chmod(0o755)
    for key in ("core.fsmonitor", "filter.odd=name.clean", "filter.odd=name.smudge", "gpg.program"):
        rig.git("config", key, str(program))
    rig.git("config", "commit.gpgSign", "true")
    rig.write("b.x", LINES.upper())
    thread = worktree_thread(rig)
    (top(thread) / ".git").write_text(f"gitdir: {rig.outside}\n")
    for name in ("a", "b.x"):
        (top(thread) / name).write_text("changed\n")

    assert ask(rig, thread, "keep", branch="kept")["skipped"] == ["b.x"]
    assert listed(rig)[0]["holdsWork"]
    assert ask(rig, thread, "apply") == {"applied": ["a", "b.x"]}
    ask(rig, thread, "discard")
    assert list(rig.outside.iterdir()) == []


def test_it_can_commit_but_no_approval_lets_it_write_the_users_checkout(rig):
    commit(rig, {"a": LINES})
    thread = worktree_thread(rig, approvalPolicy="on-request")
    rig.model.script(
        patch(f"*** Add File: {rig.workspace}/b\n+x"),
        run("true", writable=[str(rig.workspace)]),
        say("Done."),
    )
    thread.run()
    assert str(rig.model.last.body).count("user's own checkout, which this conversation") == 2
    assert (
        "invalid cwd"
        in rig.server.refusal("thread/resume", threadId=thread.id, cwd=rig.root)["message"]
    )

    rig.server.decide("accept")
    script = f"""echo more >> a &&
        git -c user.name=A -c user.email=a@example.com commit -qam Mine &&
        ! git -C {rig.workspace} rm --cached a && ! git update-ref refs/heads/main HEAD"""
    do(rig, thread, script)
    rig.git("pack-refs", "--all")
    do(rig, thread, "git branch old main && git branch -m old new; ! git checkout -B main")
    assert rig.git("branch", "--list", "old", "new") == "  new\n"
    tables = rig.write(".git/reftable/tables.list", "")
    do(rig, thread, f"git branch newer main && ! rm {tables} && ! touch {tables}.lock")
    # A stash that is made while a command runs is no breach of the sandbox.
    do(rig, thread, "echo aside >> a && git -c user.name=A -c user.email=a@example.com stash")
    assert "+aside" in rig.git("stash", "show", "--patch")
    assert (rig.git("status", "--short"), rig.read("b")) == ("", None)
    ask(rig, thread, "apply")
    assert "1 commit(s) on no branch" in thread.refusal("treadle/worktree/discard")["message"]
    assert rig.git("log", "--format=%s", ask(rig, thread, "keep")["branch"]) == "Mine\nFiles\n"
    ask(rig, thread, "discard")


def test_a_repository_with_no_commit_in_mid_merge_sparse_or_with_a_submodule(rig):
    rig.write("a", "first\n")
    thread = worktree_thread(rig)
    assert output(rig, thread, "git status --short; echo more >> a") == "?? a\n"
    assert rig.git("show", ask(rig, thread, "keep")["branch"] + ":a") == "first\nmore\n"

    rig.write("lib/code", LINES)
    for words in (["init", "--quiet"], ["add", "code"], ["commit", "--quiet", "--message=Code"]):
        rig.git("-C", "lib", *words)
    commit(rig, {"far/away": "x\n", ".gitignore": "build\n"})
    commit(rig, {".gitmodules": '[submodule "lib"]\npath = lib\nurl = ./lib\n'})
    rig.git("submodule", "absorbgitdirs")
    rig.git("switch", "--quiet", "--create", "other")
    commit(rig, {"a": "other\n"})
    rig.git("switch", "--quiet", "main")
    commit(rig, {"a": "main\n"})
    rig.git("sparse-checkout", "set", "--no-cone", "/*", "!/far")
    with pytest.raises(subprocess.CalledProcessError):
        rig.git("merge", "other")
    before = rig.git("status")
    thread = worktree_thread(rig)
    assert output(rig, thread, "git status --short; echo more >> lib/code") == " M a\n"
    assert (top(thread) / "a").read_text() == rig.read("a")
    assert rig.git("status") == before
    assert ask(rig, thread, "keep", branch="kept")["skipped"] == ["lib/code"]
    assert rig.git("diff", "--name-only", "main", "kept") == "a\n"
    assert ask(rig, thread, "apply") == {"applied": ["lib/code"]}
    assert rig.read("lib/code") == LINES + "more\n"

    ignored = rig.write("build/x", "").parent
    assert (
        "git ignores" in rig.server.refusal("thread/start", cwd=ignored, **IN_WORKTREE)["message"]
    )
    assert rig.git("worktree", "list").count("\n") == 3


def test_a_file_that_a_profile_denies_by_its_full_path_is_denied_in_the_copy(rig):
    secret = rig.write("private/pay", "42\n")
    profile = {"extends": ":workspace", "filesystem": {str(secret.parent): "deny"}}
    rig.configure(default_permissions="careful", permissions={"careful": profile})
    rig.start(treadle=WORKTREES)
    thread = rig.thread(**IN_WORKTREE)
    assert output(rig, thread, "cat private/pay 2> /dev/null; ls") == "private\n"
    assert (top(thread) / "private/pay").exists()


@pytest.mark.big
def test_files_in_lfs_are_whole_and_are_applied(rig):
    rig.env["PATH"] += f":{programs.conda('git-lfs', 'git-lfs')}"
    rig.git("lfs", "install")
    rig.git("lfs", "track", "*.bin")
    commit(rig, {"model.bin": b"\0weights"})
    thread = worktree_thread(rig)
    script = "git status --short; printf 2 >> model.bin; git status --short"
    assert output(rig, thread, script) == " M model.bin\n"
    assert ask(rig, thread, "keep")["skipped"] == ["model.bin"]
    assert ask(rig, thread, "apply") == {"applied": ["model.bin"]}
    assert rig.read("model.bin") == "\0weights2"


def test_a_thread_finds_its_own_worktree_and_a_search_finds_it_by_the_checkout(rig):
    def listed_for(each):
        return each.request("treadle/worktree/list")["data"]

    def found_in(cwd):
        results = rig.server.request("thread/search", searchTerm="Go.", cwd=cwd)["data"]
        return {each["thread"]["id"] for each in results}

    thread, other, plain = worktree_thread(rig), worktree_thread(rig), rig.thread()
    do(rig, thread, "echo new > new.txt")
    fork = thread.fork()
    thread.request("treadle/worktree/apply")
    (summary,) = listed_for(fork)
    assert (summary["threadId"], summary["sharedWith"]) == (fork.id, [thread.id])
    assert (summary["title"], summary["undoable"]) == ("Go.", [str(rig.workspace / "new.txt")])
    assert ([x["path"] for x in listed_for(other)], listed_for(plain)) == ([str(top(other))], [])
    assert (found_in(rig.workspace), found_in(rig.outside)) == ({thread.id, fork.id}, set())
