"""Extension: asides

With `capabilities.treadle.asides`, a turn also tells what no item can.
"""

from ..expect import expect_equal, expect_not_in
from ..replies import call, cut, say
from ..rig import Rig
from ..rules import scenario
from .client_tools import PLAN_MODE, QUESTION

ASIDES = {"asides": True}


@scenario("ASIDE-1", "treadle")
def an_abandoned_attempt_is_named(rig: Rig) -> None:
    """When a response breaks off and is asked for again, an aside names its items, both then and
    in the stored turn. A client that has not opted in gets neither."""
    rig.start(treadle=ASIDES)
    rig.model.script([say("First."), say("Hal", cut())], say("Whole."))
    turn = rig.thread().run()
    *abandoned, _ = (item["id"] for item in turn.items("agentMessage"))
    aside = {"type": "abandoned", "itemIds": abandoned}
    expect_equal([sent["aside"] for sent in turn.sent("treadle/turn/aside")], [aside])
    rig.restart(treadle=ASIDES)
    [stored] = rig.resume(turn.thread).opened["thread"]["turns"]
    expect_equal(stored["treadle"], {"asides": [{"itemsBefore": 3, "aside": aside}]})
    rig.restart()
    expect_not_in("treadle", rig.resume(turn.thread).turns()[0])


@scenario("ASIDE-2", "treadle")
def an_answered_question_is_kept(rig: Rig) -> None:
    """The model's questions and the user's answers stay in the turn, at their place."""
    answers = {"answers": {QUESTION["id"]: {"answers": ["SQLite"]}}}
    rig.start(treadle=ASIDES).answers["item/tool/requestUserInput"] = answers
    rig.model.script(call("request_user_input", {"questions": [QUESTION]}))
    turn = rig.thread().run(collaborationMode=PLAN_MODE)
    questions = [{"question": QUESTION["question"], "answers": ["SQLite"]}]
    aside = {"type": "answered", "questions": questions}
    expect_equal([sent["aside"] for sent in turn.sent("treadle/turn/aside")], [aside])
    expect_equal(
        turn.thread.turns()[0]["treadle"], {"asides": [{"itemsBefore": 1, "aside": aside}]}
    )
