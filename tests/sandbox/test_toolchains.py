"""What must work in the sandbox with no question and no config. A question fails the turn."""

import io
import os
import shutil
import subprocess
import sys
import zipfile
from tempfile import TemporaryDirectory

import pytest

from protocol.conformance.commands import APPROVAL, execute, writable
from protocol.conformance.expect import eventually
from protocol.conformance.replies import patch
from tests import programs
from tests.sandbox.developer import NPM, PYPI, contents, succeed

pytestmark = pytest.mark.shared_server

PYPROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\n'
IMPORT_PRICES = "-c 'import prices; print(prices.NAME)'"
PRE_COMMIT = """
repos:
  - repo: {repo}
    rev: v1
    hooks: [{{id: greet, verbose: true}}]
"""
HOOKS = "- {id: greet, name: greet, entry: greet.sh, language: script, always_run: true}\n"
PROCESSES = """
import multiprocessing

if __name__ == "__main__":
    context = multiprocessing.get_context("forkserver")
    with context.Pool(2) as pool, context.Manager() as manager:
        print(list(manager.list(pool.map(abs, [-1, -2]))))
"""
BASHRC = """
case $- in
    *i*) ;;
      *) return;;
esac
export PATH="$HOME/.versions/22/bin:$PATH"
"""
# As Go leaves its modules, in a folder that cannot be written.
FILL_CACHE = "mkdir ~/.cache/tool && cd ~/.cache/tool && head -c 2000000 /dev/urandom >big"
FILL_CACHE += " && chmod a-w . big"


def uv(rig, developer):
    developer.has(programs.uv())
    developer.publish_wheel("prices")
    rig.write("pyproject.toml", PYPROJECT + 'dependencies = ["prices"]\n')
    return f"rm -rf .venv && uv run python {IMPORT_PRICES}"


def pip(rig, developer):
    developer.publish_wheel("prices")
    wheel = f"{PYPI}/files/prices-1.0-py3-none-any.whl"
    install = f"{sys.executable} -m pip install --disable-pip-version-check --target lib {wheel}"
    return f"rm -rf lib && {install} && PYTHONPATH=lib {sys.executable} {IMPORT_PRICES}"


def pre_commit(rig, developer):
    developer.has(programs.conda("pre-commit", "pre-commit"))
    rig.write(rig.outside / ".pre-commit-hooks.yaml", HOOKS)
    rig.write(rig.outside / "greet.sh", "#!/bin/sh\necho prices\n").chmod(0o755)
    developer.runs(f"cd {rig.outside}; git init; git add -A; git commit -m Hooks; git tag v1")
    rig.write(".pre-commit-config.yaml", PRE_COMMIT.format(repo=rig.outside))
    developer.runs("git add -A; git commit -m Start")
    return "pre-commit run --all-files"


def npm(rig, developer):
    developer.has(programs.node())
    developer.publish_tarball("prices")
    rig.write("package.json", '{"dependencies": {"prices": "1.0.0"}}')
    return "rm -rf node_modules && npm install && node -p 'require(\"prices\")'"


def uvx(rig, developer):
    developer.has(programs.uv())
    developer.publish_wheel("prices")
    return f"uvx --with prices python {IMPORT_PRICES}"


def pnpm(rig, developer):
    installed = programs.npm("pnpm", "pnpm@12", optional=True)
    developer.has(installed / "node_modules/.bin", programs.node())
    developer.publish_tarball("prices")
    rig.write(".npmrc", f"registry={NPM}\n")
    rig.write("package.json", '{"dependencies": {"prices": "1.0.0"}}')
    return "rm -rf node_modules && pnpm install && node -p 'require(\"prices\")'"


def go(rig, developer):
    developer.has(programs.conda("go", "go-nocgo"))
    rig.env |= {"GOPROXY": "http://go.test", "GOSUMDB": "off", "GOFLAGS": "-mod=mod"}
    module, packed = "module go.test/prices\n", io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("go.test/prices@v1.0.0/go.mod", module)
        archive.writestr("go.test/prices@v1.0.0/a.go", 'package prices\nconst Name = "prices"\n')
    files = {"mod": module.encode(), "zip": packed.getvalue(), "info": b'{"Version": "v1.0.0"}'}
    for ending, body in files.items():
        developer.publish(f"http://go.test/go.test/prices/@v/v1.0.0.{ending}", body)
    rig.write("go.mod", "module shop\n\ngo 1.21\n\nrequire go.test/prices v1.0.0\n")
    rig.write("shop.go", 'package shop\nimport "go.test/prices"\nconst Name = prices.Name\n')
    developer.runs("go telemetry off")  # Or a process of Go's goes on writing in the home.
    return "echo // >>shop.go && go build . && go list -f '{{.Name}}' go.test/prices"


# Each sets up a project, and returns a command that needs a cached package and prints its name.
TOOLCHAINS = pytest.mark.parametrize("toolchain", [uv, uvx, pip, pre_commit, npm, pnpm, go])
# For the slower tests. The working day is run as root too.
AS_ORDINARY_USER = pytest.mark.parametrize("user", ["ordinary user"], indirect=True)


@pytest.mark.big
@AS_ORDINARY_USER
@TOOLCHAINS
def test_a_toolchain_runs_from_the_users_cache_and_leaves_it_alone(rig, developer, user, toolchain):
    command = toolchain(rig, developer)
    developer.runs(command)
    developer.requested.clear()
    shutil.rmtree(rig.outside)
    before, thread = contents(rig.user_home), writable(rig)

    assert "prices" in succeed(rig, thread, command).splitlines()
    assert developer.requested == []
    succeed(rig, thread, "find ~/.cache ~/.local ~/.npm ~/go -mindepth 1 -delete 2>/dev/null; true")
    assert contents(rig.user_home) == before


@pytest.mark.big
@TOOLCHAINS
def test_a_toolchain_without_a_cache_gets_a_private_one(rig, developer, toolchain):
    command = toolchain(rig, developer)
    shutil.rmtree(rig.user_home / ".cache", ignore_errors=True)
    before = contents(rig.user_home)
    rig.server.decide("accept")
    assert "prices" in succeed(rig, writable(rig), command).splitlines()
    questions = rig.server.transcript.find(APPROVAL)
    assert all(question.params["networkApprovalContext"] for question in questions)

    rig.restart()
    shutil.rmtree(rig.outside)
    assert "prices" in succeed(rig, writable(rig), command).splitlines()
    assert contents(rig.user_home) == before


@pytest.mark.big
@AS_ORDINARY_USER
@pytest.mark.parametrize("editor", ["command", "patch"])
def test_editing_a_venv_leaves_the_cache_that_it_links_to_alone(rig, developer, user, editor):
    command = uv(rig, developer)
    developer.runs(f"export UV_LINK_MODE=hardlink; {command}")
    [module] = rig.workspace.glob(".venv/lib/*/site-packages/prices.py")
    assert module.stat().st_nlink == 2
    before, thread = contents(rig.user_home), writable(rig)
    if editor == "command":
        succeed(rig, thread, f"echo \"NAME = 'edited'\" >{module}")
    else:
        rig.model.script(patch(f"*** Update File: {module}\n-NAME = 'prices'\n+NAME = 'edited'"))
        thread.run()
    assert module.read_text() == "NAME = 'edited'\n"
    assert contents(rig.user_home) == before


@pytest.mark.own_server
@pytest.mark.parametrize("way", ["command line", "request", "size bound"])
def test_what_commands_added_to_a_cache_is_discarded(rig, treadle, user, way):
    rig.write(rig.user_home / ".cache/users", "")
    if way == "size bound":
        rig.configure(sandbox_cache_max_bytes=1_000_000)
    rig.start(treadle={"grants": True})
    thread = writable(rig)
    succeed(rig, thread, FILL_CACHE)
    if way != "size bound":
        assert succeed(rig, thread, "ls ~/.cache") == "tool\nusers\n"
    if way == "command line":
        command = [*rig.command[: rig.command.index(treadle)], treadle, "cache", "reset"]
        assert subprocess.check_output(command, env=rig.env, text=True) == "Freed 2.0 MB.\n"
    elif way == "request":
        assert rig.server.request("treadle/caches/reset")["freedBytes"] >= 2_000_000
    eventually(lambda: not any(rig.home.glob("treadle/caches/*")), "the store to go")
    assert succeed(rig, thread, "touch ~/.cache/new && ls ~/.cache") == "new\nusers\n"


def test_projects_do_not_share_what_they_add_to_a_cache(rig):
    rig.write(rig.user_home / ".cache/users", "")
    succeed(rig, writable(rig), "touch ~/.cache/added")
    assert succeed(rig, writable(rig), "ls ~/.cache") == "added\nusers\n"
    other = rig.thread(sandbox="workspace-write", cwd=rig.outside)
    assert succeed(rig, other, "ls ~/.cache") == "users\n"


@pytest.mark.parametrize("name", [".npm", ".m2/repository"])
def test_the_user_can_delete_a_cache_and_fill_it_again(rig, user, name):
    cache = rig.write(rig.user_home / name / "old", "").parent
    thread = writable(rig)
    assert succeed(rig, thread, f"ls {cache}") == "old\n"
    shutil.rmtree(cache)
    assert succeed(rig, thread, "echo still") == "still\n"
    rig.write(cache / "new", "")
    assert succeed(rig, thread, f"ls {cache}") == "new\n"


def test_other_projects_beside_gos_cache_stay_read_only(rig):
    """An edit that seemed to work there would never reach the user."""
    rig.write(rig.user_home / "go/pkg/mod/cached", "")
    rig.write(rig.user_home / "go/src/other/main.go", "")
    thread = writable(rig)
    succeed(rig, thread, "echo edited >~/go/pkg/mod/cached")
    assert execute(rig, thread, "echo edited >~/go/src/other/main.go")["exitCode"] == 1


def test_a_program_can_make_its_own_folder_for_the_user_in_tmp(rig):
    with TemporaryDirectory(dir="/tmp", suffix=f"-{os.getuid()}") as folder:
        succeed(rig, writable(rig), f"mkdir -p {folder} && touch {folder}/lock")
        assert os.listdir(folder) == []


@pytest.mark.big
def test_npm_prints_no_warning_about_our_variables(rig, developer):
    developer.has(programs.npm("npm", "npm@11") / "node_modules/.bin", programs.node())
    assert succeed(rig, writable(rig), "npm config get registry") == f"{NPM}\n"


@pytest.mark.big
@AS_ORDINARY_USER
def test_npx_tsx_talks_to_itself_over_a_socket(rig, developer, user):
    developer.has(programs.node())
    installed = programs.npm("tsx", "tsx", optional=True)
    shutil.copytree(installed, rig.workspace, symlinks=True, dirs_exist_ok=True)
    rig.write("a.ts", "const answer: number = 6 * 7\nconsole.log(`answer ${answer}`)\n")
    assert succeed(rig, writable(rig), "npx tsx a.ts") == "answer 42\n"


@pytest.mark.parametrize("sandbox", ["workspace-write", "read-only"])
def test_pythons_forkserver_and_manager_work(rig, user, sandbox):
    rig.write("processes.py", PROCESSES)
    thread = rig.thread(sandbox=sandbox)
    assert succeed(rig, thread, f"{sys.executable} processes.py") == "[1, 2]\n"


@pytest.mark.big
@AS_ORDINARY_USER
@pytest.mark.parametrize("sandbox", ["workspace-write", "read-only"])
def test_git_reads_a_repository_with_large_files(rig, developer, user, sandbox):
    commit_a_large_file(rig, developer)
    rig.write("model.bin", "other")
    thread = rig.thread(sandbox=sandbox)
    assert succeed(rig, thread, "git status --short") == " M model.bin\n"
    assert "+oid sha256:" in succeed(rig, thread, "git diff")


@pytest.mark.big
@AS_ORDINARY_USER
def test_a_granted_commit_keeps_its_large_file(rig, developer, user):
    commit_a_large_file(rig, developer)
    rig.write("model.bin", "other")
    rig.server.decide("accept")
    succeed(rig, writable(rig), "git commit -am Retrain")
    [question] = rig.server.transcript.find(APPROVAL)
    assert question.params["additionalPermissions"]["fileSystem"]["write"] == [
        str(rig.workspace / ".git")
    ]
    assert developer.runs("rm model.bin; git checkout -q model.bin; cat model.bin") == "other"


def commit_a_large_file(rig, developer):
    developer.has(programs.conda("git-lfs", "git-lfs"))
    rig.write("model.bin", "first")
    developer.runs("git lfs install; git lfs track '*.bin'; git add -A; git commit -m Train")


@pytest.mark.big
@AS_ORDINARY_USER
@pytest.mark.parametrize("sandbox", ["workspace-write", "read-only"])
def test_zsh_has_here_documents_and_a_temporary_folder(rig, user, sandbox):
    rig.env["SHELL"] = str(programs.conda("zsh", "zsh") / "zsh")
    script = 'cd "$(mktemp -d)" && cat >note <<EOF && cat note\n$ZSH_NAME\nEOF'
    assert succeed(rig, rig.thread(sandbox=sandbox), script) == "zsh\n"


@pytest.mark.own_server
def test_a_tool_below_the_interactive_guard_of_bashrc_is_found(rig, developer, user):
    rig.write(rig.user_home / ".profile", ". ~/.bashrc\n")
    rig.write(rig.user_home / ".bashrc", BASHRC)
    # The system has one of this name too, as it may have an older Node.
    rig.write(rig.user_home / ".versions/22/bin/git", "#!/bin/sh\necho managed\n").chmod(0o755)
    assert succeed(rig, writable(rig), "git") == "managed\n"


def test_a_writable_root_need_not_exist_yet(rig, user):
    root = rig.outside / "build/output"
    rig.configure(sandbox_workspace_write={"writable_roots": [str(root)]})
    thread = writable(rig)
    succeed(rig, thread, f"mkdir -p {root} && echo built >{root}/file")
    assert rig.read(root / "file") == "built\n"
    assert execute(rig, thread, f"touch {root.parent}/beside")["exitCode"] == 1


@pytest.mark.own_server
def test_a_linked_worktree_commits_when_the_main_git_folder_is_a_root(rig, developer, user):
    linked = rig.outside / "linked"
    developer.runs(f"git commit --allow-empty -m Start; git worktree add {linked}")
    rig.write(linked / "file", "text")
    rig.configure(sandbox_workspace_write={"writable_roots": [str(rig.workspace / ".git")]})
    thread = rig.thread(sandbox="workspace-write", cwd=linked)
    succeed(rig, thread, "git add -A && git commit -m 'Add a file'")
    assert developer.runs("git show linked:file") == "text"


def test_a_read_only_command_plants_nothing_in_the_caches_of_one_that_writes(rig):
    rig.write(rig.user_home / ".cache/kept", "")
    assert execute(rig, rig.thread(sandbox="read-only"), "touch ~/.cache/planted")["exitCode"] == 0
    assert execute(rig, writable(rig), "ls ~/.cache")["aggregatedOutput"] == "kept\n"
