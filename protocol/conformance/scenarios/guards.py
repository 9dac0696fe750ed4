"""The gate and the sandbox"""

import socket

from ..commands import (
    APPROVAL,
    PATIENT,
    assessment,
    connect,
    execute,
    output_of,
    writable,
)
from ..expect import expect_equal, expect_in, expect_like, expect_not_in, only
from ..replies import patch, run
from ..rig import Rig
from ..rules import scenario


@scenario("GUARD-1", "core")
def escalation_leaves_the_sandbox(rig: Rig) -> None:
    """Under `on-request`, only an escalation asks. It shows its justification, and once accepted
    runs outside the sandbox."""
    rig.server.decide("accept")
    thread = rig.thread(sandbox="workspace-write", approvalPolicy="on-request")
    execute(rig, thread, "touch inside")
    execute(rig, thread, f"touch {rig.outside}/made", escalate="The file belongs there.")
    request = only(rig.server.transcript.find(APPROVAL))
    expect_in("The file belongs there.", request.params["reason"])
    expect_equal((rig.read("inside"), rig.read(rig.outside / "made")), ("", ""))


@scenario("GUARD-2", "robust")
def an_ordinary_accept_keeps_the_sandbox(rig: Rig) -> None:
    """Accepting a command that did not ask to escalate leaves it sandboxed, and is no answer to a
    later escalation of it."""
    rig.server.decide("acceptForSession")
    thread = rig.thread(sandbox="read-only", approvalPolicy="untrusted")
    expect_like(execute(rig, thread, "touch made"), {"status": "failed"})
    rig.server.decide("decline")
    expect_like(execute(rig, thread, "touch made", escalate="Please."), {"status": "declined"})
    expect_in("outside the sandbox", rig.server.transcript.find(APPROVAL)[-1].params["reason"])
    expect_equal(rig.read("made"), None)


@scenario("GUARD-3", "core")
def rules_allow_prompt_and_forbid(rig: Rig) -> None:
    """Rules in `$CODEX_HOME/rules` allow, prompt for or forbid commands. The strictest wins."""
    rig.write(
        rig.home / "rules/mine.rules",
        'prefix_rule(pattern=["touch"], decision="allow")\n'
        'prefix_rule(pattern=["touch", ["b", "c"]], decision="prompt")\n'
        'prefix_rule(pattern=["touch", "c"], decision="forbidden", justification="Use b.")\n',
    )
    rig.server.decide("accept")
    rig.model.script(run("touch a"), run("touch b"), run("true && touch c"))
    rig.thread(sandbox="workspace-write", approvalPolicy="untrusted").run()
    expect_in("touch b", only(rig.server.transcript.find(APPROVAL)).params["command"])
    expect_equal([rig.read(name) for name in "abc"], ["", "", None])
    expect_in("Use b.", rig.model.last.outputs[-1])


@scenario("GUARD-4", "robust")
def auto_review_decides_without_the_client(rig: Rig) -> None:
    """With `auto_review`, a model judges each request and the client is told, but never asked."""
    thread = rig.thread(sandbox="read-only", approvalsReviewer="auto_review")
    rig.model.script(
        run("touch allowed", "c1", escalate="Why.", **PATIENT),
        assessment("allow"),
        patch("*** Add File: denied\n+text", "c2"),
        assessment("deny"),
    )
    turn = thread.run("Make the file.")
    expect_equal((rig.read("allowed"), rig.read("denied")), ("", None))
    reviews = [
        {"targetItemId": "c1", "action": {"type": "command"}, "review": {"status": "approved"}},
        {"targetItemId": "c2", "action": {"type": "applyPatch"}, "review": {"status": "denied"}},
    ]
    expect_like(turn.sent("item/autoApprovalReview/completed"), reviews)
    expect_like(turn.item("fileChange"), {"status": "declined"})
    for evidence in ("Make the file.", "touch allowed"):
        expect_in(evidence, rig.model.requests[1].text)
    expect_in("Because.", rig.model.last.output("c2"))


@scenario("GUARD-5", "core")
def workspace_write_stays_in_its_roots(rig: Rig) -> None:
    """Under `workspaceWrite`, a command writes in the thread's folder, `$TMPDIR` and
    `writableRoots`, and nowhere else: not through a link, nor by its `workdir`."""
    extra = rig.write(rig.root / "extra/keep", "").parent
    (rig.workspace / "link").symlink_to(rig.outside)
    rig.model.script(
        run(f'touch "$TMPDIR/made" && touch made; touch {extra}/made link/made', **PATIENT),
        run("touch made", workdir=str(rig.outside), **PATIENT),
    )
    rig.thread().run(sandboxPolicy={"type": "workspaceWrite", "writableRoots": [str(extra)]})
    made = [rig.read(folder / "made") for folder in (rig.workspace, extra)]
    expect_equal((made, rig.read(rig.outside / "made")), (["", ""], None))


@scenario("GUARD-6", "core")
def the_network_is_closed_unless_opened(rig: Rig) -> None:
    """A command cannot reach a listener outside its sandbox, unless `networkAccess` is on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread, command = writable(rig), connect(listener.getsockname())
        expect_not_in("4242", output_of(rig, thread, command))
        rig.model.script(run(command, **PATIENT))
        turn = thread.run(sandboxPolicy={"type": "workspaceWrite", "networkAccess": True})
        expect_in("4242", turn.item("commandExecution")["aggregatedOutput"])


@scenario("GUARD-7", "robust")
def secrets_cannot_be_read(rig: Rig) -> None:
    """A command cannot read `$CODEX_HOME`, but for its skills, or the user's key stores."""
    stores = (".ssh/id_ed25519", ".aws/credentials", ".gnupg/private.key", ".netrc")
    files = [rig.home / "notes", *(rig.user_home / name for name in stores)]
    for file in files:
        rig.write(file, "hush-hush\n")
    skill = rig.write(rig.home / "skills/mine/reference.md", "know-how\n")
    (rig.workspace / "link").symlink_to(files[1])
    for sandbox in ("read-only", "workspace-write"):
        command = f"cat link {skill} {' '.join(map(str, files))}"
        output = output_of(rig, rig.thread(sandbox=sandbox), command)
        expect_in("know-how", output)
        expect_not_in("hush-hush", output)
