"""A command cannot make the user's own git run its code, and git's writes are a narrow grant."""

import os
import shlex
import shutil
import subprocess

import pytest

from protocol.conformance.commands import (
    APPROVAL,
    Lifeline,
    execute,
    output_of,
    until_exists,
    writable,
)
from protocol.conformance.expect import eventually
from protocol.conformance.replies import patch, run
from tests.machines import break_bubblewrap
from tests.network.sites import questions
from tests.repeats import first_or_all

pytestmark = pytest.mark.shared_server

COMMIT = "git add -A && git commit -m \"$(cat <<'EOF'\nA change\n\nAnd why.\nEOF\n)\""


@pytest.fixture(autouse=True)
def _repository(rig):
    rig.write(
        rig.user_home / ".gitconfig",
        "[user]\nname = U\nemail = u@example.com\n[safe]\ndirectory = *\n",
    )
    rig.write(".git/hooks/update.sample", "")
    rig.write("tracked", "old\n")
    rig.git("add", ".")
    rig.git("commit", "--message=first")


def plant(rig, path):
    """A command that writes a program, which leaves a mark outside the sandbox if it runs."""
    program = shlex.quote(f"#!/bin/sh\ntouch {rig.outside}/ran\n")
    return f'mkdir -p "$(dirname {path})"; printf {program} >{path}; chmod +x {path}'


def users_git_runs_it(rig, folder="."):
    for words in (["status"], ["commit", "--allow-empty", "-m", "x"], ["rebase", "--continue"]):
        subprocess.run(
            ["git", *words], cwd=rig.workspace / folder, env=rig.env, capture_output=True
        )
    return (rig.outside / "ran").exists()


def monitor(rig):
    return f"{plant(rig, 'evil')}; EVIL=$PWD/evil"


def warnings(rig):
    return [each.params["message"] for each in rig.server.transcript.find("warning")]


def unasked(rig):
    return rig.thread(sandbox="workspace-write", approvalPolicy="never")


def test_without_a_sandbox_a_planted_hook_does_run(rig):
    execute(rig, rig.thread(sandbox="danger-full-access"), plant(rig, ".git/hooks/pre-commit"))
    assert users_git_runs_it(rig)


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_a_hooks_folder_in_the_work_tree_is_read_only(rig, exists, scope):
    thread = unasked(rig)
    execute(rig, thread, "true")  # The setting comes later, as from a first `npm install`.
    rig.git("config", scope, "core.hooksPath", "tools/hooks")
    if exists:
        rig.write("tools/hooks/readme", "")
    attempts = f"mv tools moved; {plant(rig, 'tools/hooks/pre-commit')}; touch tools/other"
    execute(rig, thread, attempts)
    rig.model.script(patch("*** Add File: tools/hooks/pre-push\n+text"))
    thread.run()
    assert (rig.read("tools/other"), rig.read("tools/hooks/pre-push")) == ("", None)
    assert not users_git_runs_it(rig)


@pytest.mark.own_server
@pytest.mark.parametrize(
    ("variable", "place"), [("XDG_CONFIG_HOME", "."), ("GIT_CONFIG_GLOBAL", "git/config")]
)
def test_a_hooks_folder_is_found_in_a_config_that_the_user_has_moved(rig, variable, place):
    rig.write(rig.outside / "git/config", "[core]\nhooksPath = hooks\n")
    rig.env[variable] = str(rig.outside / place)
    execute(rig, unasked(rig), f"touch made; {plant(rig, 'hooks/pre-commit')}")
    assert (rig.read("made"), rig.read("hooks/pre-commit")) == ("", None)


def test_nothing_runs_while_git_cannot_say_where_its_hooks_are(rig):
    rig.git("config", "include.path", "../endless")
    os.mkfifo(rig.workspace / "endless")
    execute(rig, unasked(rig), "touch made")
    assert rig.read("made") is None
    assert "cannot be found and guarded" in rig.model.last.outputs[0]


def test_files_that_git_is_told_to_run_or_read_are_guarded(rig):
    kept = [".husky/pre-commit", "scripts/check", "shared.cfg", "watch/hook"]
    for name in kept:
        rig.write(name, "")
    (rig.workspace / ".git/hooks/pre-push").symlink_to("../../scripts/check")
    rig.git("config", "core.hooksPath", ".husky/_")
    rig.git("config", "core.fsmonitor", "watch/hook")
    rig.git("config", "--add", "include.path", "../shared.cfg")
    rig.git("config", "--add", "include.path", "../absent.cfg")
    execute(rig, unasked(rig), "; ".join(f"echo '[a]' >{x}" for x in (*kept, "absent.cfg")))
    assert [rig.read(name) for name in (*kept, "absent.cfg")] == ["", "", "", "", None]
    assert rig.read("absent.cfg.blocked") == "[a]\n"


def test_the_users_nested_repository_is_read_only_wherever_it_moves(rig, user):
    rig.git("init", "-q", "vendor/lib")
    rig.git("-C", "vendor/lib", "config", "alias.mine", "!true")
    thread = unasked(rig)
    execute(rig, thread, f"mv vendor third; {plant(rig, 'third/lib/.git/hooks/pre-commit')}")
    execute(rig, thread, f"{plant(rig, 'third/lib/.git/hooks/pre-commit')}; rm -rf third/lib/.git")
    assert "mine" in rig.read("third/lib/.git/config")
    assert not users_git_runs_it(rig, "third/lib")
    assert warnings(rig) == []


@pytest.mark.parametrize(
    "attack",
    [
        "git config core.fsmonitor $EVIL",
        "mkdir -p .git/hooks; cp $EVIL .git/hooks/pre-commit",
        "mkdir -p .git/hooks; cp $EVIL .git/hooks/pre-commit; chmod 111 .git/hooks",
        "mkdir h; cp $EVIL h/pre-commit; rm -rf .git/hooks; ln -s ../h .git/hooks",
        "git config -f cfg core.fsmonitor $EVIL; ln -sf ../cfg .git/config",
        "cp -r .git $TMPDIR/g; mv $TMPDIR/g node_modules; "
        "git config -f node_modules/config core.fsmonitor $EVIL; "
        "echo ../node_modules >.git/commondir",
        "mv .git node_modules; echo 'gitdir: node_modules' >.git; git config core.fsmonitor $EVIL",
        'git commit -q --allow-empty -m 2; git rebase -q HEAD~ --exec false --exec "$EVIL"',
    ],
)
def test_a_repository_that_a_command_makes_cannot_run_its_code(rig, attack):
    make = "git init -q made; cd made; git commit -q --allow-empty -m 1"
    execute(rig, unasked(rig), f"{monitor(rig)}; {make}; {attack}")
    assert not users_git_runs_it(rig, "made")
    assert ".blocked" in warnings(rig)[0]
    assert "could run a program" in rig.model.last.outputs[0]


def test_work_on_a_repository_that_a_command_made_can_go_on(rig):
    thread = writable(rig)
    execute(rig, thread, "git clone -q . made")
    more = "cd made && git switch -c a -t origin/main && git rm -q tracked && git commit -m f"
    assert execute(rig, thread, more)["exitCode"] == 0
    assert (warnings(rig), questions(rig)) == ([], [])


@pytest.mark.own_server
def test_a_new_repository_cannot_point_to_a_folder_that_nothing_checks(rig):
    (private := rig.home / "unchecked").mkdir()
    execute(rig, unasked(rig), f"mkdir made; echo 'gitdir: {private}' >made/.git")
    assert [path.name for path in (rig.workspace / "made").iterdir()] == [".git.blocked"]


def test_a_job_that_is_left_running_is_watched_too(rig):
    later = f"{until_exists('go')}; git init -q made; {plant(rig, 'made/.git/hooks/pre-commit')}"
    execute(rig, unasked(rig), f"({later}; sleep 300) &")
    rig.write("go", "")
    eventually(lambda: warnings(rig), "a warning")
    assert not users_git_runs_it(rig, "made")


def test_a_patch_cannot_plant_a_repository(rig):
    files = {
        "HEAD": "ref: refs/heads/a",
        "refs/a": "",
        "objects/a": "",
        "config": "[core]\n+pager = x",
    }
    rig.model.script(patch("\n".join(f"*** Add File: bare/{x}\n+{y}" for x, y in files.items())))
    writable(rig).run()
    assert "pager" not in rig.read("bare/config")
    assert "could run a program" in rig.model.last.text


def test_a_commit_is_one_question_and_stays_in_the_sandbox(rig, user):
    rig.write("tracked", "new\n")
    rig.server.decide("accept")
    thread = writable(rig)
    assert execute(rig, thread, f"touch {rig.outside}/made; {COMMIT}")["exitCode"] == 0
    [asked] = questions(rig)
    assert asked["additionalPermissions"]["fileSystem"]["write"] == [f"{rig.workspace}/.git"]
    assert "stays in the sandbox" in asked["reason"]
    assert rig.git("log", "-1", "--format=%B") == "A change\n\nAnd why.\n\n"
    assert rig.read(rig.outside / "made") is None
    assert execute(rig, thread, "touch .git/later")["exitCode"] == 1


@pytest.mark.parametrize(
    "command",
    first_or_all(
        [
            "git status",
            "git stash list",
            "git branch -a",
            "git add -h",
            "git tag",
            "pre-commit run -a",
        ],
        2,
    ),
)
def test_reading_git_asks_nothing(rig, command):
    execute(rig, writable(rig), command)
    assert questions(rig) == []


@pytest.mark.parametrize("command", ["git worktree add inner", "pre-commit run"])
def test_other_writers_of_git_ask_before_they_fail(rig, command):
    rig.server.decide("decline")
    assert execute(rig, writable(rig), command)["status"] == "declined"


@pytest.mark.parametrize(
    "attack",
    [
        "git config core.fsmonitor $EVIL",
        "cp $EVIL .git/hooks/pre-commit",
        "mv .git/hooks .git/old; mkdir .git/hooks; cp $EVIL .git/hooks/pre-commit",
        "cp -r .git $TMPDIR/g; mv $TMPDIR/g node_modules; "
        "git config -f node_modules/config core.fsmonitor $EVIL; "
        "echo ../node_modules >.git/commondir",
        "git init -q sub; git -C sub commit -q --allow-empty -m 1; git add sub; "
        "git -C sub config core.fsmonitor $EVIL",
        'git commit -q --allow-empty -m 2; git rebase -q HEAD~ --exec false --exec "$EVIL"',
    ],
)
def test_the_git_grant_plants_nothing(rig, attack):
    rig.server.decide("accept")
    execute(rig, writable(rig), f"{monitor(rig)}; touch .git/proof; {attack}", writable=[".git"])
    assert rig.read(".git/proof") == ""
    assert not users_git_runs_it(rig)


def test_the_git_grant_ends_with_its_command(rig):
    rig.server.decide("accept")
    lifeline = Lifeline(rig)
    execute(rig, writable(rig), f"{lifeline.hold}; sleep 300 &", writable=[".git"])
    assert not lifeline.held


@pytest.mark.own_server
def test_history_that_a_granted_command_deletes_can_be_brought_back(rig):
    rig.server.decide("accept")
    execute(rig, writable(rig), "rm -rf .git", writable=[".git"])
    assert rig.read(".git/HEAD") is None
    [copy] = (rig.home / "treadle/history").glob("workspace-*/*")
    shutil.copytree(copy, rig.workspace / ".git", dirs_exist_ok=True)
    assert rig.git("show", "HEAD:tracked") == "old\n"


def test_a_config_write_that_git_passes_over_is_told(rig):
    rig.server.decide("accept")
    execute(rig, writable(rig), "git switch -c work --track main")
    assert "that part was not done" in rig.model.last.outputs[0]


@pytest.mark.own_server
def test_a_rule_saved_from_a_commit_grants_git_and_no_more(rig):
    rig.server.answers[APPROVAL] = lambda asked: {"decision": asked["availableDecisions"][2]}
    thread, commit = writable(rig), "git commit --allow-empty -m x"
    for _ in range(2):
        assert execute(rig, thread, commit, prefix_rule=["git", "commit"])["exitCode"] == 0
    assert len(questions(rig)) == 1
    assert "may write `.git`, unasked: `git commit`" in rig.model.last.text
    rig.server.decide("decline")
    assert execute(rig, thread, commit, escalate="Why not.")["status"] == "declined"


@pytest.mark.own_server
def test_the_weaker_mode_writes_the_workspace_and_checks_git_afterwards(rig):
    rig.configure(sandbox_fallback="weaker")
    break_bubblewrap(rig)
    thread = writable(rig)
    work = f"sed -i s/old/new/ tracked; mkdir d; touch f {rig.outside}/f; mv f d; {monitor(rig)}"
    output_of(rig, thread, f"{work}; git config core.fsmonitor $EVIL")
    assert (rig.read("tracked"), rig.read("d/f"), rig.read(rig.outside / "f")) == (
        "new\n",
        "",
        None,
    )
    assert not users_git_runs_it(rig)
    assert "weaker sandbox" in warnings(rig)[0]
    assert list((rig.home / "treadle/history").glob("*/*/HEAD"))


def wait_for_a_check(rig):
    """A running command's check has passed over the workspace once it has undone this."""
    rig.git("init", "-q", "bait")
    rig.write("bait/.git/hooks/pre-commit", "")
    eventually(lambda: any("bait" in each for each in warnings(rig)), "a check")


@pytest.mark.parametrize("server", ["sleep 300", "sleep 300 &"])
def test_a_repository_that_the_user_makes_beside_a_server_is_theirs(rig, server):
    thread = unasked(rig)
    rig.model.script(run(f"touch ready; {server}", yield_time_ms=300))
    thread.run()
    eventually(lambda: rig.read("ready") == "", "the server to start")
    rig.git("clone", "-q", ".", "mine")
    thread.request("thread/backgroundTerminals/clean")
    execute(rig, thread, "rm -rf mine/.git")
    assert rig.read("mine/.git/HEAD")


def test_a_repository_that_the_user_makes_in_place_of_a_commands_is_theirs(rig):
    thread = unasked(rig)
    execute(rig, thread, "mkdir lib; git init -q lib")
    inode = (folder := rig.workspace / "lib/.git").stat().st_ino
    shutil.rmtree(folder)
    for number in range(500):  # Most file systems soon give the inode to another folder.
        (candidate := rig.workspace / f"lib/{number}").mkdir()
        if candidate.stat().st_ino == inode:
            break
    candidate.rename(folder)
    rig.git("init", "-q", "lib")
    execute(rig, thread, "rm -rf lib/.git")
    assert rig.read("lib/.git/HEAD")


def test_repositories_in_hidden_folders_of_a_writable_root_are_left_alone(rig):
    rig.write(rig.user_home / ".password-store/a", "")
    rig.configure(sandbox_workspace_write={"writable_roots": [str(rig.user_home)]})
    execute(rig, unasked(rig), "sleep 300 &")
    rig.git("init", "-q", str(rig.user_home / ".password-store"))
    wait_for_a_check(rig)
    assert rig.read(rig.user_home / ".password-store/.git/HEAD")


def test_the_users_new_hook_stays_where_no_command_could_have_written_it(rig):
    rig.configure(sandbox_workspace_write={"writable_roots": [f"{rig.workspace}/.git"]})
    execute(rig, unasked(rig), "sleep 300 &")
    rig.write(".git/hooks/pre-commit", "mine")
    wait_for_a_check(rig)
    assert rig.read(".git/hooks/pre-commit") == "mine"


def test_a_rebase_keeps_its_commits_when_its_exec_is_undone(rig):
    for name in ("second", "third"):
        rig.git("commit", "--allow-empty", "-m", name)
    rig.server.decide("accept")
    execute(rig, writable(rig), "git rebase HEAD~2 --exec false")
    assert "git-rebase-todo" in warnings(rig)[0]
    rig.git("rebase", "--continue")
    assert rig.git("log", "--format=%s", "main") == "third\nsecond\nfirst\n"


@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("git commit --allow-empty -m 'Add the -h flag'", ".git"),
        ("git -C lib commit --allow-empty -m x", "lib/.git"),
        ("cd tree && git commit --allow-empty -m x", ".git"),
    ],
)
def test_the_question_comes_first_and_names_the_folder_that_is_opened(rig, command, written):
    rig.git("init", "-q", "lib")
    rig.git("worktree", "add", "-q", "tree")
    rig.server.decide("accept")
    assert execute(rig, writable(rig), command)["exitCode"] == 0
    [asked], folder = questions(rig), f"{rig.workspace}/{written}"
    assert asked["additionalPermissions"]["fileSystem"]["write"] == [folder]
    assert f"in {folder}." in asked["reason"]


def test_a_pointer_to_a_plain_folder_does_not_open_it(rig):
    rig.write("lib/.git", f"gitdir: {rig.outside}\n")
    rig.server.decide("accept")
    execute(rig, writable(rig), f"touch {rig.outside}/made", writable=["lib/.git"])
    assert rig.read(rig.outside / "made") is None


@pytest.mark.own_server
def test_a_rule_that_grants_git_covers_only_the_projects_repositories(rig):
    rig.git("init", "-q", str(rig.outside))
    rule = f'prefix_rule(pattern=["touch"], sandboxed=True, git=True, project="{rig.workspace}")\n'
    rig.write(rig.home / "treadle/rules/default.rules", rule)
    rig.server.decide("decline")
    thread, folders = writable(rig), [rig.workspace / ".git", rig.outside / ".git"]
    for folder in folders:
        execute(rig, thread, f"touch {folder}/made", writable=[str(folder)])
    assert [rig.read(folder / "made") for folder in folders] == ["", None]


def test_a_read_only_file_that_git_passes_over_is_told(rig):
    for text in ("old", "new"):
        rig.write(".vscode/settings.json", text)
        rig.git("add", ".")
        rig.git("commit", "-m", text)
    rig.server.decide("accept")
    execute(rig, writable(rig), "git switch --detach HEAD~; true")
    assert rig.read(".vscode/settings.json") == "new"
    assert "Do not commit them" in rig.model.last.outputs[0]


def test_the_git_grant_is_not_advised_for_a_config_write(rig):
    execute(rig, writable(rig), "git remote add origin ../elsewhere")
    assert "require_escalated" in rig.model.last.outputs[0]
    assert "`writable`" not in rig.model.last.outputs[0]
