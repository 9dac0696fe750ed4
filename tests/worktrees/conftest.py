import pytest

from protocol.conformance.scenarios.worktrees import LINES, commit, do, worktree_thread

GIT = "git -c user.name=A -c user.email=a@example.com"


def user_runs(rig, *git_commands):
    for each in git_commands:
        rig.git(*each.split())


@pytest.fixture
def thread(rig):
    """One that has committed a change to `b`."""
    ignoring = {".gitattributes": "*.png filter=lfs\n", ".gitignore": "dist\n"}
    commit(rig, {"a": LINES, "b": LINES, ".env": "A=1\n", **ignoring})
    thread = worktree_thread(rig, sandbox="danger-full-access")
    do(rig, thread, f"sed -i s/one/1/ b; {GIT} commit -qam Thread")
    return thread
