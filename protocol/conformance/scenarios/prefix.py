"""The prefix promise"""

import re

from ..checks import appended, expect_prefixes
from ..expect import expect, expect_equal, expect_in, expect_not_in, expect_order
from ..replies import Reply, patch, run, say, search, think
from ..rig import Rig
from ..rules import scenario
from .prompt import SKILL

# One of every kind of item that a history holds.
BUSY_TURN: tuple[Reply, ...] = (
    [think("Hm"), search("how"), say("On it ✓", phase="commentary"), run("echo héllo")],
    [think("Then"), patch("*** Add File: new.txt\n+new")],
    say("Finished", phase="final_answer"),
)


@scenario("PREFIX-1", "core")
def each_request_extends_the_last(rig: Rig) -> None:
    """Each request of a thread has the same model, instructions and tools as the one before, and
    that one's `input` as an exact prefix, within a turn and from turn to turn."""
    rig.model.script(*BUSY_TURN)
    thread = rig.thread(sandbox="workspace-write")
    thread.run()
    thread.run("More")
    expect_prefixes(rig.model.requests)
    expect_equal(appended(rig.model.requests).text.split(), ["Finished", "More"])


@scenario("PREFIX-2", "core")
def new_permissions_are_appended(rig: Rig) -> None:
    """A change of sandbox or approval policy appends a developer message with the new
    `<permissions instructions>`."""
    thread = rig.thread().run().thread
    thread.run(sandboxPolicy={"type": "workspaceWrite"})
    thread.run(approvalPolicy="never")
    told = "\n".join(rig.model.last.messages("developer"))
    blocks = re.findall("<permissions instructions>(.*?)</permissions", told, re.DOTALL)
    expect(len(set(blocks)) == len(blocks) == 3, "three different blocks of permissions", blocks)
    expect_prefixes(rig.model.requests)


@scenario("PREFIX-3", "core")
def a_new_cwd_is_appended(rig: Rig) -> None:
    """A change of cwd appends a user message with the new `<environment_context>`, and that
    folder's instructions. Commands then run there."""
    folder = rig.write("sub/AGENTS.md", "Rules of the folder").parent
    thread = rig.thread()
    thread.run()
    thread.run(cwd=folder)
    added = "\n".join(appended(rig.model.requests).messages("user"))
    expect_order(added, "<environment_context>", f"<cwd>{folder}</cwd>")
    expect_in("Rules of the folder", added)
    rig.model.script(run("pwd", "c1"))
    thread.run()
    expect_in(f"{folder}\n", rig.model.last.output("c1"))
    expect_prefixes(rig.model.requests)


@scenario("PREFIX-4", "core")
def unchanged_settings_append_nothing(rig: Rig) -> None:
    """A client may repeat its settings with every turn: nothing is appended for them."""
    thread = rig.thread()
    for _ in range(2):
        policy = {"type": "workspaceWrite"}
        thread.run(cwd=rig.workspace, model="gpt-5.5", approvalPolicy="never", sandboxPolicy=policy)
    expect_equal(appended(rig.model.requests).text.split(), ["Done.", "Go."])


@scenario("PREFIX-5", "core")
def the_prefix_survives_a_restart(rig: Rig) -> None:
    """The first request after a restart and resume extends the last one before it, under the
    same cache key."""
    rig.trust()
    rig.model.script(*BUSY_TURN)
    thread = rig.thread()
    thread.run()
    rig.restart()
    rig.resume(thread).run()
    expect_prefixes(rig.model.requests)
    expect_equal({request.body["prompt_cache_key"] for request in rig.model.requests}, {thread.id})


@scenario("PREFIX-6", "robust")
def the_prefix_survives_a_fork(rig: Rig) -> None:
    """A fork's first request extends its parent's last, under the same cache key."""
    rig.model.script(*BUSY_TURN)
    thread = rig.thread(sandbox="workspace-write")
    thread.run()
    thread.fork().run()
    expect_prefixes(rig.model.requests)
    expect_equal({request.body["prompt_cache_key"] for request in rig.model.requests}, {thread.id})


@scenario("PREFIX-7", "robust")
def changed_instructions_are_appended(rig: Rig) -> None:
    """When AGENTS.md or the skills change, between turns or between processes, the change is
    appended once and the old text stays where it was."""
    rig.write("AGENTS.md", "Use tabs")
    thread = rig.thread()
    thread.run()
    rig.write("AGENTS.md", "Use four spaces")
    thread.run()
    expect_in("Use four spaces", appended(rig.model.requests).text)
    rig.write(rig.home / "skills/knots/SKILL.md", SKILL)
    rig.restart()
    thread = rig.resume(thread)
    thread.run()
    expect_in("How to tie a bowline", appended(rig.model.requests).text)
    thread.run()
    expect_not_in("bowline", appended(rig.model.requests).text)
    expect_prefixes(rig.model.requests)


@scenario("PREFIX-8", "core")
def injected_items_are_appended(rig: Rig) -> None:
    """`thread/inject_items` appends to what the model sees, without starting a turn."""
    thread = rig.thread()
    thread.run()
    note = {"type": "input_text", "text": "A note from the editor"}
    thread.request(
        "thread/inject_items", items=[{"type": "message", "role": "user", "content": [note]}]
    )
    thread.run("Next")
    expect_equal(appended(rig.model.requests).messages("user"), [note["text"], "Next"])
    expect_prefixes(rig.model.requests)
