"""Each thread's own `/tmp` and sockets, and files that stay hidden."""

import io
import socket
import tempfile
from pathlib import Path

import pytest
from PIL import Image

from protocol.conformance.commands import (
    PATIENT,
    Lifeline,
    connect,
    execute,
    output_of,
    python,
    until_exists,
    wait_for_output,
    writable,
)
from protocol.conformance.replies import call, patch, run

pytestmark = pytest.mark.shared_server


@pytest.fixture
def others():
    """A folder of another program's in the real `/tmp`."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        (folder := Path(name)).chmod(0o777)
        (folder / "file").write_text("theirs\n")
        (folder / "file").chmod(0o666)
        yield folder


def test_other_programs_files_can_be_read_and_not_harmed(rig, others, user):
    thread = writable(rig)
    harm = f"echo x >{others}/file; rm -f {others}/file /dev/host-tmp/{others.name}/file"
    assert (
        output_of(rig, thread, f"cat {others}/file; ({harm}; rm -rf {others}) 2>/dev/null")
        == "theirs\n"
    )
    assert (others / "file").read_text() == "theirs\n"


@pytest.mark.own_server
def test_commands_patches_and_images_share_the_threads_tmp(rig, others):
    thread, name = writable(rig), f"{others}-ours"
    Image.new("RGB", (2, 2)).save(picture := io.BytesIO(), "PNG")
    rig.write("a.png", picture.getvalue())
    rig.model.script(
        patch(f"*** Add File: {name}/a\n+old"),
        run(f"cp a.png {name}; ln -s {name}/a link", **PATIENT),
        patch("*** Update File: link\n@@\n-old\n+new"),
        run("cat a", workdir=name, **PATIENT),
        call("view_image", {"path": f"{name}/a.png"}),
    )
    turn = thread.run()
    assert turn.items("commandExecution")[-1]["aggregatedOutput"] == "new\n"
    assert f"A {name}/a" in rig.model.last.outputs[0]
    assert Path(turn.item("imageView")["path"]).read_bytes() == picture.getvalue()
    assert not Path(name).exists()
    assert "No such file" in output_of(rig, writable(rig), f"cat {name}/a")

    rig.restart()
    thread = rig.resume(thread)
    assert output_of(rig, thread, f"cat {name}/a") == "new\n"
    thread.request("thread/delete")
    assert not list((rig.home / "treadle/tmp").glob(f"*/tmp/{Path(name).name}"))


def test_a_patch_to_another_programs_file_asks(rig, others):
    rig.server.decide("decline")
    rig.model.script(patch(f"*** Update File: {others}/file\n@@\n-theirs\n+ours"))
    assert writable(rig).run().item("fileChange")["status"] == "declined"


def test_a_workspace_in_tmp_works_and_keeps_its_guards(rig, others):
    rig.git("init", "-q", str(others))
    thread = rig.thread(cwd=others, sandbox="workspace-write")
    output_of(rig, thread, f"touch made .git/made /dev/host-tmp/{others.name}/.git/made")
    assert ((others / "made").exists(), (others / ".git/made").exists()) == (True, False)


def test_naming_tmp_as_a_root_shares_it(rig, others):
    rig.configure(sandbox_workspace_write={"writable_roots": [str(others)]})
    execute(rig, writable(rig), f"echo ours >{others}/file")
    assert (others / "file").read_text() == "ours\n"


@pytest.mark.parametrize("address", ["/tmp/ours.sock", "here.sock", "\0abstract"])
def test_a_threads_sockets_are_its_own(rig, user, address):
    listen = python(
        f"import socket as s, time; x = s.socket(s.AF_UNIX); x.bind({address!r}); x.listen()\n"
        "open('up', 'w'); time.sleep(300)"
    )
    thread = writable(rig)
    execute(rig, thread, f"{listen} & {until_exists('up')}")
    assert "4242" in output_of(rig, thread, connect(address, "AF_UNIX"))
    assert "4242" not in output_of(rig, writable(rig), connect(address, "AF_UNIX"))


@pytest.mark.parametrize("network", [False, True])
def test_the_users_sockets_stay_out_of_reach_by_any_name(rig, others, network):
    rig.configure(sandbox_workspace_write={"network_access": network})
    thread = writable(rig)
    for address in (f"{rig.workspace}/s", f"{others}/s", f"\0{others}"):
        with socket.socket(socket.AF_UNIX) as theirs:
            theirs.bind(address)
            theirs.listen()
            linking = (
                "" if "\0" in address else f"ln -sf {address} $TMPDIR/l; ln -f {address} hard; "
            )
            attempts = (connect(x, "AF_UNIX") for x in (address, "/dev/temp/l", "hard"))
            assert "4242" not in output_of(rig, thread, linking + "; ".join(attempts))


@pytest.mark.parametrize(
    ("name", "existed"), [(".netrc", True), (".netrc", False), (".config/git/credentials", True)]
)
def test_a_hidden_file_stays_hidden_when_the_user_replaces_it(rig, name, existed):
    path = rig.user_home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if existed:
        rig.write(path, "old")
    rig.model.script(run(f"echo ready; {until_exists('go')}; cat {path}; true", **PATIENT))
    turn = writable(rig).begin()
    wait_for_output(turn, "ready")
    rig.write(rig.outside / "new", "hush-hush").replace(path)
    rig.write("go", "")
    assert "hush-hush" not in turn.finish().item("commandExecution")["aggregatedOutput"]


def test_a_command_is_ended_when_a_store_that_it_could_read_appears(rig):
    rig.write(rig.user_home / ".config/other", "")
    lifeline = Lifeline(rig)
    execute(rig, writable(rig), f"{lifeline.hold}; sleep 300 &")
    assert lifeline.held
    (rig.user_home / ".config/gh").mkdir()
    lifeline.wait_released()
    assert ".config/gh" in rig.server.wait("warning").params["message"]


def test_the_usual_stores_are_hidden_and_the_rest_of_the_home_is_not(rig):
    hidden = [
        ".claude/.credentials.json",
        ".zsh_history",
        ".mozilla/a/key4.db",
        ".local/share/keyrings/a",
    ]
    shown = [".claude/skills/a/SKILL.md", ".bashrc-mine", ".local/share/plain"]
    for name in (*hidden, *shown):
        rig.write(rig.user_home / name, f"{name}\n")
    reading = f"cd; cat {' '.join([*hidden, *shown])} 2>/dev/null"
    assert output_of(rig, writable(rig), reading).split() == shown


def test_a_command_is_ended_when_a_hidden_folder_is_made_anew(rig):
    (store := rig.user_home / ".config/gh").mkdir(parents=True)
    lifeline = Lifeline(rig)
    execute(rig, writable(rig), f"{lifeline.hold}; sleep 300 &")
    assert lifeline.held
    store.rmdir()
    store.mkdir()
    lifeline.wait_released()
    assert ".config/gh" in rig.server.wait("warning").params["message"]


def test_a_command_is_ended_when_a_hidden_file_in_a_writable_folder_is_replaced(rig):
    store = rig.write(rig.user_home / ".netrc", "old")
    rig.configure(sandbox_workspace_write={"writable_roots": [str(rig.user_home)]})
    lifeline = Lifeline(rig)
    execute(rig, writable(rig), f"{lifeline.hold}; sleep 300 &")
    assert lifeline.held
    rig.write(rig.outside / "new", "hush-hush").replace(store)
    lifeline.wait_released()
    assert ".netrc" in rig.server.wait("warning").params["message"]
