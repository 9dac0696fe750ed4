"""`treadle exec --worktree`, and `treadle worktree` afterwards."""

import re

from protocol.conformance.replies import run


def test_work_in_a_worktree_is_listed_applied_undone_kept_and_discarded(rig, command, execute):
    def worktree(*arguments):
        done = command("worktree", *arguments)
        return done.returncode, done.stdout + done.stderr

    rig.trust()
    rig.write("a", "first\n")
    rig.git("add", ".")
    rig.git("commit", "-m", "First.")
    rig.git("config", "user.name", "Tester")
    rig.git("config", "user.email", "tester@example.com")
    rig.model.script(run("echo agent >a"))
    said = execute("--worktree", "Edit a.").stderr
    (thread,) = re.findall(r"treadle worktree apply +(\S+)", said)
    assert "Changed files:\n  changed  a\nThe work is in the worktree" in said
    rig.model.script(run("echo new >b"))
    assert thread in execute("--json", "resume", "--last", "Add b.").stderr
    assert (rig.read("a"), rig.read("b")) == ("first\n", None)
    assert re.fullmatch(rf"{thread}  \S+  2 to apply\n", worktree()[1])

    rig.write("a", "user\n")
    status, said = worktree("apply", thread)
    assert (status, rig.read("a"), rig.read("b")) == (1, "user\n", "new\n")
    assert said.startswith("applied: b\nconflicts with your version, so left alone: a\n")
    assert worktree("apply", thread, "a", "--overwrite") == (0, "applied: a\n")
    assert (worktree("undo", thread), rig.read("a")) == ((0, "restored: a\n"), "user\n")

    status, said = worktree("discard", thread)
    assert (status, "has not been applied or kept" in said) == (1, True)
    assert said.endswith("add --force.\n")
    assert worktree("keep", thread, "side") == (0, "side\n")
    assert rig.git("show", "side:a") == "agent\n"
    assert worktree("discard", thread)[0] == 0
    assert worktree("--all") == (0, "There are no worktrees.\n")

    refused = execute("--worktree", "Go.", cwd=rig.outside)
    assert (refused.returncode, "git" in refused.stderr) == (1, True)
