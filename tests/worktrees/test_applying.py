"""Applying, undoing and keeping a worktree's work, while the user goes on with their own."""

import os

from protocol.conformance.replies import Hold, run, say
from protocol.conformance.scenarios.buffers import READ, WRITE, Editor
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


def snapshot(folder):
    def entry(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    paths = (x for x in folder.rglob("*") if ".git" not in x.relative_to(folder).parts)
    return {str(x.relative_to(folder)): (entry(x), x.lstat().st_mode) for x in paths}


def test_three_threads_and_the_user_edit_one_file_and_no_byte_is_lost_to_a_kill(rig):
    def text(**changed):
        return "".join(f"{changed.get(name, name)}\n\n" for name in ("ant", "bee", "cat", "dog"))

    commit(rig, {"shared": text(), "z": LINES})
    edits = {"first": "s/ant/first/", "second": "s/bee/second/", "third": "s/cat/third/"}
    threads = first, second, third = [worktree_thread(rig) for _ in edits]
    for name, edit in edits.items():
        script = (
            f"sed -i {edit} shared; sed -i s/one/{name}/ z"
            if name == "first"
            else f"sed -i {edit} shared"
        )
        rig.model.when(
            f"Be {name}.", run(f"{script}; echo edited; sleep 600", yield_time_ms=60_000)
        )
    turns = [thread.begin(f"Be {name}.") for thread, name in zip(threads, edits, strict=True)]
    for turn in turns:
        turn.wait("item/commandExecution/outputDelta")
    rig.write("shared", users := text(cat="user's", dog="user's too"))
    assert "still running" in first.refusal("treadle/worktree/apply")["message"]

    # One server is killed while all three work, and the next halfway through an apply.
    server = rig.restart(kill=True, treadle={"buffers": True, **WORKTREES})
    server.answers[READ] = lambda _: {"buffers": [{"path": rig.workspace / "z", "text": LINES}]}
    server.post("treadle/worktree/apply", threadId=first.id)
    server.wait(WRITE)
    assert rig.read("shared") == users.replace("ant", "first")
    rig.restart(kill=True, treadle=WORKTREES)
    assert rig.read("shared") == users
    assert [each["holdsWork"] for each in listed(rig)] == [True] * 3

    assert ask(rig, first, "apply") == {"applied": ["shared", "z"]}
    assert ask(rig, second, "apply") == {"applied": ["shared"]}
    assert ask(rig, third, "apply") == {"conflicts": ["shared"]}
    assert rig.read("shared") == (merged := users.replace("ant", "first").replace("bee", "second"))
    assert (top(third) / "shared").read_text() == text(cat="third")

    rig.restart(kill=True, treadle=WORKTREES)
    assert [ask(rig, each, "apply") for each in threads] == [{}, {}, {"conflicts": ["shared"]}]
    named = {"paths": [top(third) / "shared"], "overwrite": True}
    assert ask(rig, third, "apply", **named) == {"applied": ["shared"]}
    assert rig.read("shared") == text(cat="third")
    assert ask(rig, third, "undo") == {"restored": ["shared"]}
    assert rig.read("shared") == merged
    assert ask(rig, first, "undo") == {"restored": ["shared", "z"]}
    assert (rig.read("shared"), rig.read("z")) == (users.replace("bee", "second"), LINES)


def test_an_apply_is_not_undone_from_under_another_that_made_some_of_the_same_edits(rig):
    files = {"added": LINES, "removed": LINES, "apart": LINES}
    commit(rig, files)
    first, second = worktree_thread(rig), worktree_thread(rig)
    for thread, word in ((first, "middle"), (second, "last")):
        script = f"sed -i '1i import os' added; sed -i s/{word}/os.{word}/ added apart"
        do(rig, thread, f"{script}; sed -i /one/d removed")
        assert ask(rig, thread, "apply") == {"applied": sorted(files)}
    assert ask(rig, first, "undo") == {"restored": ["apart"], "conflicts": ["added", "removed"]}
    assert rig.read("added").startswith("import os\n")
    assert ask(rig, second, "undo") == {"restored": ["added", "apart"]}
    assert ask(rig, first, "undo") == {"restored": ["added", "removed"]}
    assert {name: rig.read(name) for name in files} == files


def test_every_kind_of_change_is_applied_kept_and_taken_back_exactly(rig):
    files = {name: f"{name}\n{LINES}" for name in ("moved", "gone", "tool", "file", "dir/in", "ro")}
    files |= {"left/same": "left\n", "right/same": "right\n"}
    commit(rig, files | {"blob": b"\0old", "crlf": "a\r\nb\r\n", ".gitattributes": "crlf text\n"})
    for name, mode in (("ro", 0o444), ("tool", 0o600), ("gone", 0o664)):
        (rig.workspace / name).chmod(mode)
    rig.write("untracked", b"\0mine")
    before = snapshot(rig.workspace)
    thread = worktree_thread(rig)
    usual = {name: (before[name][0], 0o100644) for name in ("ro", "tool", "gone")}
    assert snapshot(top(thread)) == before | usual
    script = r"""mkdir -p new/deep; mv moved new/deep/; rm gone file; chmod +x tool; ln -s tool link
        rm -r dir; echo now > dir; mkdir file; echo now > file/in; printf '\0new' > blob
        printf 'c\r\n' >> crlf; sed -i s/one/1/ ro; printf '!' >> untracked; echo odd > ':(a) *'
        mv left swap; mv right left; mv swap right"""
    do(rig, thread, script)
    after = snapshot(top(thread))
    after |= {"ro": (after["ro"][0], 0o100444), "tool": (after["tool"][0], 0o100700)}

    assert ask(rig, thread, "apply").keys() == {"applied"}
    assert snapshot(rig.workspace) == after
    assert ask(rig, thread, "undo").keys() == {"restored"}
    assert snapshot(rig.workspace) == before
    assert "no apply" in thread.refusal("treadle/worktree/undo")["message"]

    branch = ask(rig, thread, "keep")["branch"]
    assert rig.git("show", f"{branch}~:untracked") == "\0mine"
    assert rig.git("log", "-1", "--format=%s", branch) == "Go.\n"
    (top(thread) / "later").write_text("more\n")
    assert listed(rig)[0]["holdsWork"]
    assert ask(rig, thread, "keep")["branch"] == branch
    ask(rig, thread, "apply")
    rig.git("add", "--all")
    assert rig.git("diff", "--cached", branch) == ""


def test_an_apply_goes_around_typing_renames_and_line_ends_and_plants_nothing(rig):
    crlf = LINES.replace("\n", "\r\n")
    rig.git("config", "core.autocrlf", "input")
    names = ("typed", "old", "dropped")
    commit(rig, {x: f"{x}\n\n{LINES}" for x in names} | {"crlf": crlf, "blob": b"\0", "d/a": "a\n"})
    rig.write(".gitignore", "out/\n")
    editor = Editor(rig, **WORKTREES)
    thread = worktree_thread(rig)
    script = """sed -i s/one/ONE/ typed old crlf; mv old new; rm dropped; echo 1 >> blob
        echo b > d/b; mkdir .vscode out; echo run > .vscode/tasks.json; echo made > out/report"""
    do(rig, thread, script)
    editor.unsaved[rig.workspace / "typed"] = f"typed\n\n{LINES}typing\n"
    for name in ("old", "dropped", "crlf"):
        rig.write(name, rig.read(name).replace("last", "LAST"))
    rig.write("blob", b"\0mine")
    (rig.workspace / "d").rename(rig.outside / "d")
    (rig.workspace / "d").symlink_to(rig.outside / "d")

    assert ask(rig, thread, "apply") == {
        "applied": ["crlf", "new", "old", "typed"],
        "conflicts": ["blob", "dropped"],
        "skipped": [".vscode/tasks.json", "d/b"],
        "ignored": ["out"],
    }
    both = LINES.replace("one", "ONE").replace("last", "LAST")
    assert (rig.read("old"), rig.read("new")) == (None, f"old\n\n{both}")
    assert rig.read("crlf") == both.replace("\n", "\r\n")
    assert rig.read("typed") == f"typed\n\n{LINES}typing\n".replace("one", "ONE")
    named = [rig.workspace / ".vscode/tasks.json", rig.workspace / "out", top(thread) / "d/b"]
    assert ask(rig, thread, "apply", paths=named) == {
        "applied": [".vscode/tasks.json", "out/report"],
        "conflicts": ["d/b"],
    }
    assert os.listdir(rig.outside / "d") == ["a"]
    assert "neither" in thread.refusal("treadle/worktree/apply", paths=[rig.outside])["message"]

    ask(rig, thread, "undo")
    rig.write("crlf", "rewritten\r\n")
    assert ask(rig, thread, "undo") == {"restored": ["new", "old", "typed"], "conflicts": ["crlf"]}
    assert rig.read("old") == f"old\n\n{LINES}".replace("last", "LAST")
    assert rig.read("typed") == f"typed\n\n{LINES}typing\n"


def test_a_fork_shares_the_worktree_or_gets_a_copy_that_applies_to_the_same_checkout(rig):
    commit(rig, {"a": LINES})
    origin = worktree_thread(rig)
    do(rig, origin, "sed -i s/one/ONE/ a")
    sharer, variant = origin.fork(cwd=rig.workspace), origin.fork(cwd=rig.workspace, **IN_WORKTREE)
    assert top(sharer) == top(origin) != top(variant)
    do(rig, variant, "sed -i s/last/LAST/ a")
    assert ask(rig, variant, "apply") == {"applied": ["a"]}
    assert rig.read("a") == LINES.replace("one", "ONE").replace("last", "LAST")
    ask(rig, origin, "apply")
    origin.request("thread/delete")
    assert {x["threadId"] for x in listed(rig) if not x["leftover"]} == {sharer.id, variant.id}


def test_a_second_server_leaves_what_the_first_is_using_and_a_thread_outlives_its_worktree(rig):
    commit(rig, {"sub/a": LINES})
    unused, thread = (
        worktree_thread(rig, ephemeral=True),
        worktree_thread(rig, cwd=rig.workspace / "sub"),
    )
    first = rig.server
    rig.model.script([hold := Hold(), say("Done.")])
    turn = thread.begin()
    rig.model.wait_requests(1)
    second = rig.start(treadle=WORKTREES)
    assert [(x["leftover"], x["holdsWork"]) for x in listed(rig)] == [(False, False)] * 2
    for each in (thread, unused):
        refusal = second.refusal("treadle/worktree/discard", threadId=each.id, force=True)
        assert "active writer" in refusal["message"]
    hold.release()
    turn.finish()
    first.close()
    assert not top(unused).exists()

    (top(thread) / "sub/a").write_text("kept\n")
    rig.git("branch", "--delete", "--force", ask(rig, thread, "keep")["branch"])
    assert "sub/a" in second.refusal("treadle/worktree/discard", threadId=thread.id)["message"]
    ask(rig, thread, "discard", force=True)
    assert listed(rig) == []
    rig.write("sub/a", "newer\n")
    turn = do(rig, rig.resume(thread), "cat a")
    assert turn.item("commandExecution")["aggregatedOutput"] == "newer\n"
    assert "Your worktree was removed" in str(rig.model.last.body)
