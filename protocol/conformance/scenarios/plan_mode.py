"""Plan mode"""

from ..checks import appended, expect_prefixes
from ..expect import Json, expect, expect_equal, expect_in, expect_not_in, expect_order
from ..replies import say
from ..rig import Rig
from ..rules import scenario

PROPOSAL = "Here it is.\n<proposed_plan>\n1. Dig\n2. Pour\n</proposed_plan>\n"


def mode(name: str, instructions: str | None = None) -> Json:
    return {"mode": name, "settings": {"model": "gpt-5.5", "developer_instructions": instructions}}


@scenario("PLAN-1", "core")
def a_proposal_becomes_a_plan_item(rig: Rig) -> None:
    """In plan mode a `<proposed_plan>` block is streamed as a `plan` item and not as message
    text, wherever the chunks split its tags."""
    thread = rig.thread()
    for size in (len(PROPOSAL), 1, 7):
        rig.model.script(say(*(PROPOSAL[at : at + size] for at in range(0, len(PROPOSAL), size))))
        turn = thread.run(collaborationMode=mode("plan"))
        expect_equal(turn.item("plan")["text"].strip(), "1. Dig\n2. Pour")
        expect_equal("".join(turn.deltas("item/plan/delta")).strip(), "1. Dig\n2. Pour")
        expect_equal("".join(turn.deltas()).strip(), "Here it is.")
    thread.run()
    expect_in(PROPOSAL, rig.model.last.messages("assistant"))


@scenario("PLAN-2", "core")
def a_change_of_mode_is_appended(rig: Rig) -> None:
    """Entering and leaving plan mode each append a developer message, which holds the client's
    instructions for the mode if it gave any. The tools and the prefix stay."""
    thread = rig.thread().run().thread
    thread.run(collaborationMode=mode("plan", "Only make plans"))
    added = "\n".join(appended(rig.model.requests).messages("developer"))
    expect_order(added, "<collaboration_mode>", "Only make plans")
    thread.run(collaborationMode=mode("default"))
    added = "\n".join(appended(rig.model.requests).messages("developer"))
    expect(added, "a developer message about the new mode", added)
    expect_prefixes(rig.model.requests)


@scenario("PLAN-3", "core")
def other_modes_have_no_plan_items(rig: Rig) -> None:
    """Outside plan mode the same block is ordinary text."""
    rig.model.script(say(PROPOSAL))
    turn = rig.thread().run()
    expect_equal(turn.text, PROPOSAL)
    expect_not_in("+plan", turn.outline)
