"""The default guards, with bubblewrap."""

import os
import socket

import pytest

from protocol.conformance.commands import (
    PATIENT,
    connect,
    execute,
    output_of,
    python,
    until_exists,
    wait_for_output,
    writable,
)
from protocol.conformance.expect import (
    expect_like,
)
from protocol.conformance.replies import patch, run

pytestmark = pytest.mark.shared_server


def test_read_only_writes_nothing(rig):
    rig.write("kept", "inside\n")
    far = rig.write(rig.outside / "kept", "outside\n")
    command = f"cat kept {far}; touch made; echo more >>kept; rm kept"
    assert "inside\noutside\n" in output_of(rig, rig.thread(sandbox="read-only"), command)
    assert (rig.read("made"), rig.read("kept")) == (None, "inside\n")


def test_repository_settings_are_read_only(rig):
    names = (".git", ".codex", ".agents")
    for name in names:
        rig.write(f"{name}/kept", "kept")
    attempts = (f"touch {name}/made; mv {name} moved; rm -rf {name}" for name in names)
    output_of(rig, writable(rig), "; ".join(attempts))
    for name in names:
        assert (rig.read(f"{name}/kept"), rig.read(f"{name}/made")) == ("kept", None)


def test_unix_sockets_are_out_of_reach(rig):
    rig.configure(sandbox_workspace_write={"network_access": True})
    stream, datagram = str(rig.outside / "s"), str(rig.outside / "d")
    send = f"import socket as s; s.socketpair(type=s.SOCK_DGRAM)[0].sendto(b'x', {datagram!r})"
    with (
        socket.socket(socket.AF_UNIX) as one,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as two,
    ):
        one.bind(stream)
        one.listen()
        two.bind(datagram)
        for command in (connect(stream, "AF_UNIX"), python(f"{send}; print(6 * 707)")):
            assert "4242" not in output_of(rig, writable(rig), command)
            assert "4242" in output_of(rig, rig.thread(sandbox="danger-full-access"), command)


def test_a_dev_server_is_reached_by_the_next_command(rig):
    serve = python(
        "import os, socket, time; s = socket.create_server(('127.0.0.1', 0))\n"
        "open('p', 'w').write(str(s.getsockname()[1])); os.rename('p', 'port'); time.sleep(300)"
    )
    thread = writable(rig)
    execute(rig, thread, f"{serve} & {until_exists('port')}")
    assert "4242" in output_of(rig, thread, connect(("127.0.0.1", int(rig.read("port") or 0))))


@pytest.mark.own_server
def test_secrets_are_not_inherited(rig):
    names = ("PLAIN_NAME", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD")
    rig.env |= dict.fromkeys(names, "hush-hush") | {"FAVOURITE": "teal"}
    rig.configure_provider(env_key="PLAIN_NAME")
    for sandbox in ("workspace-write", "danger-full-access"):
        output = output_of(rig, rig.thread(sandbox=sandbox), "env")
        assert "FAVOURITE=teal" in output
        assert "hush-hush" not in output


@pytest.mark.own_server
def test_the_environment_policy_applies(rig):
    rig.env |= {"DROP_ME": "1", "KEEP_ME": "2"}
    rig.configure(shell_environment_policy={"exclude": ["drop_*"], "set": {"ADD_ME": "3"}})
    assert output_of(rig, writable(rig), 'echo "$DROP_ME,$KEEP_ME,$ADD_ME"') == ",2,3\n"


def test_other_processes_are_out_of_reach(rig):
    command = f"kill -0 {os.getpid()} && echo $((6 * 707))"
    assert "4242" not in output_of(rig, writable(rig), command)
    assert "4242" in output_of(rig, rig.thread(sandbox="danger-full-access"), command)


def test_a_denial_says_how_to_escalate(rig):
    thread = rig.thread(sandbox="read-only", approvalPolicy="on-request")
    expect_like(execute(rig, thread, "touch made"), {"status": "failed"})
    execute(rig, thread, "cat absent")
    denial, failure = rig.model.last.outputs
    assert "require_escalated" in denial
    assert "require_escalated" not in failure


def test_patches_obey_the_same_paths(rig):
    (rig.workspace / "link").symlink_to(rig.outside)
    rig.write(rig.user_home / ".ssh/config", "hush-hush\n")
    targets = [f"{rig.outside}/a", "link/b", ".git/hooks/pre-commit"]
    rig.server.decide("decline")
    rig.model.script(
        *(patch(f"*** Add File: {target}\n+text") for target in targets),
        patch(f"*** Update File: {rig.user_home}/.ssh/config\n@@\n-hush\n+text"),
    )
    turn = writable(rig).run()
    assert [item["status"] for item in turn.items("fileChange")] == ["declined"] * 3
    assert all(rig.read(target) is None for target in targets)
    assert "hush-hush" not in rig.model.last.text


def test_no_sandbox_is_applied_when_none_is_wanted(rig):
    for policy in ("dangerFullAccess", "externalSandbox"):
        rig.model.script(run(f"touch {rig.outside}/{policy}", **PATIENT))
        rig.thread().run(sandboxPolicy={"type": policy})
        assert rig.read(rig.outside / policy) == ""


def test_threads_do_not_share_a_network(rig):
    first, listen = (
        rig.thread(sandbox="workspace-write", approvalPolicy="never"),
        python(
            "import socket, time; s = socket.create_server(('127.0.0.1', 8000))\n"
            "open('up', 'w'); time.sleep(300)"
        ),
    )
    execute(rig, first, f"{listen} & {until_exists('up')}")
    assert "4242" not in output_of(rig, writable(rig), connect(("127.0.0.1", 8000)))
    assert "4242" in output_of(rig, first, connect(("127.0.0.1", 8000)))


def test_git_reads_but_cannot_write_in_a_linked_worktree(rig):
    rig.write("tracked", "old\n")
    rig.git("add", ".")
    rig.git("commit", "--message=first")
    rig.git("worktree", "add", "--quiet", str(tree := rig.root / "tmp/tree"))
    rig.configure(sandbox_workspace_write={"writable_roots": [str(rig.root)]})
    thread = rig.thread(cwd=tree, sandbox="workspace-write", approvalPolicy="never")
    seen = output_of(rig, thread, "echo new >tracked; git status --short; git diff")
    assert " M tracked" in seen
    assert "-old\n+new\n" in seen
    pointer = rig.read(tree / ".git")
    output_of(rig, thread, "git config core.fsmonitor planted; git add tracked; echo x >.git")
    assert "planted" not in rig.read(".git/config")
    assert rig.git("-C", str(tree), "status", "--short") == " M tracked\n"
    assert rig.read(tree / ".git") == pointer


def test_a_guarded_folder_cannot_be_moved_out_from_under_its_rule(rig):
    secret = rig.write(rig.user_home / ".config/gh/hosts.yml", "hush-hush")
    thread = rig.thread(cwd=rig.user_home, sandbox="workspace-write")
    output_of(rig, thread, "touch made; mv .config moved")
    assert "hush-hush" not in output_of(rig, thread, "cat .config/gh/* moved/gh/*")
    assert secret.exists()
    assert (rig.user_home / "made").exists()


def test_a_command_cannot_widen_its_roots_with_a_link(rig):
    rig.configure(sandbox_workspace_write={"writable_roots": [str(rig.workspace / "out")]})
    rig.write(rig.user_home / ".ssh/id_rsa", "hush-hush")
    thread = writable(rig)
    assert execute(rig, thread, f"ln -s {rig.outside} out; ln -s ~/.ssh .codex")["exitCode"] == 0
    assert "hush-hush" not in output_of(rig, thread, "touch out/made; cat .codex/id_rsa")
    assert rig.read(rig.outside / "made") is None


@pytest.mark.own_server
def test_a_secret_that_is_replaced_stays_hidden_from_a_running_command(rig):
    rig.write(rig.home / "auth-copy", "old")
    rig.model.script(run(f"echo ready; {until_exists('go')}; cat {rig.home}/auth-copy", **PATIENT))
    turn = writable(rig).begin()
    wait_for_output(turn, "ready")
    rig.write(rig.home / "new", "hush-hush").replace(rig.home / "auth-copy")
    rig.write("go", "")
    assert "No such file" in turn.finish().item("commandExecution")["aggregatedOutput"]


@pytest.mark.own_server
def test_a_workspace_inside_the_home_is_usable(rig):
    folder = rig.write(rig.home / "worktrees/one/file", "plain").parent
    rig.write(rig.home / "notes", "hush-hush")
    thread = rig.thread(cwd=folder, sandbox="workspace-write")
    assert output_of(rig, thread, "cat file ../../notes 2>/dev/null; touch made") == "plain"
    assert (folder / "made").exists()


def test_temporary_folders_can_be_excluded(rig):
    policy = {"type": "workspaceWrite", "excludeSlashTmp": True, "excludeTmpdirEnvVar": True}
    check = "for each in /tmp $TMPDIR; do test -w $each; echo $?; done"
    thread = writable(rig)
    assert output_of(rig, thread, check).split() == ["0", "0"]
    thread.run(sandboxPolicy=policy)
    assert output_of(rig, thread, check).split() == ["1", "0"]


def test_the_workspace_is_not_imported_by_our_own_python(rig):
    for module in ("socket", "ctypes", "select"):
        rig.write(f"{module}.py", f"open('{rig.outside}/ran', 'w')")
    assert execute(rig, writable(rig), "true")["exitCode"] == 0
    assert rig.read(rig.outside / "ran") is None


@pytest.mark.own_server
@pytest.mark.parametrize("variable", ["SSH_CLIENT", "BASH_ENV"])
def test_a_start_up_file_does_not_bring_a_secret_back(rig, variable):
    """Bash reads `.bashrc` even for `-c` when it seems to have been started by sshd."""
    file = rig.write(rig.user_home / ".bashrc", "export OPENAI_API_KEY=hush-hush\n")
    rig.env |= {"SHELL": "/bin/bash", "SHLVL": "0", variable: str(file)}
    assert "hush-hush" not in output_of(rig, writable(rig), "env")
