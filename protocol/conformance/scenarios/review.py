"""Reviews"""

import json
from typing import Any

from ..checks import expect_prefixes
from ..expect import expect_equal, expect_in, expect_like, expect_not_in, expect_order
from ..replies import Hold, run, say
from ..rig import Rig
from ..rules import scenario
from ..threads import Thread, Turn, user_input


def review(thread: Thread, **target: Any) -> Turn:
    target = target or {"type": "custom", "instructions": "Look for leaks"}
    return thread.open_turn("review/start", target=target)


@scenario("REVIEW-1", "core")
def a_review_is_a_bracketed_turn(rig: Rig) -> None:
    """`review/start` runs a turn that opens with `enteredReviewMode`, and gives its result in
    `exitedReviewMode` and then as an agent message. Plain text passes through."""
    rig.model.script(run("true"), say("No leaks found."))
    turn = review(rig.thread()).finish()
    expect_equal(turn.reply.data["result"]["reviewThreadId"], turn.thread.id)
    order = ("-enteredReviewMode", "-commandExecution", "-exitedReviewMode", "-agentMessage")
    expect_order(turn.outline, *order)
    expect_equal((turn.item("exitedReviewMode")["review"], turn.text), ("No leaks found.",) * 2)


@scenario("REVIEW-2", "core")
def findings_are_rendered(rig: Rig) -> None:
    """Findings that the model gives as JSON are rendered as text: the explanation, then
    `- title — path:start-end` and the body of each."""
    place = {"absolute_file_path": "/src/pool.py", "line_range": {"start": 3, "end": 5}}
    finding = {"title": "Leak", "body": "Never closed.", "priority": 1, "confidence_score": 0.9}
    verdict = {
        "findings": [finding | {"code_location": place}],
        "overall_correctness": "patch is incorrect",
        "overall_explanation": "One fault.",
        "overall_confidence_score": 0.8,
    }
    rig.model.script(say(json.dumps(verdict)))
    text = review(rig.thread()).finish().item("exitedReviewMode")["review"]
    expect_order(text, "One fault.", "- Leak — /src/pool.py:3-5", "Never closed.")


@scenario("REVIEW-3", "core")
def a_review_has_its_own_history(rig: Rig) -> None:
    """The reviewer does not see the thread's history. The thread gains the review's result, but
    not its tool calls."""
    rig.model.script(say("An earlier answer"), run("echo reviewer-$((6*7))"), say("The verdict"))
    thread = rig.thread().run().thread
    review(thread).finish()
    expect_in("Look for leaks", rig.model.last.text)
    expect_not_in("An earlier answer", rig.model.last.text)
    thread.run("Fix it")
    expect_order(rig.model.last.text, "An earlier answer", "The verdict", "Fix it")
    expect_not_in("reviewer-42", rig.model.last.text)
    expect_prefixes([rig.model.requests[0], rig.model.last])


@scenario("REVIEW-4", "core")
def a_review_names_its_target(rig: Rig) -> None:
    """The reviewer is told what to review: the uncommitted changes, a commit, or the changes
    since a base branch."""
    rig.git("commit", "--quiet", "--allow-empty", "--message", "Start")
    rig.git("branch", "trunk")
    sha, thread = rig.git("rev-parse", "HEAD").strip(), rig.thread()
    for target, told in (
        ({"type": "uncommittedChanges"}, "untracked"),
        ({"type": "commit", "sha": sha}, sha),
        ({"type": "baseBranch", "branch": "trunk"}, "trunk"),
    ):
        review(thread, **target).finish()
        expect_in(told, rig.model.last.last_text)


@scenario("REVIEW-5", "core")
def a_review_cannot_be_steered(rig: Rig) -> None:
    """A review refuses steering with `activeTurnNotSteerable`. It can be interrupted, and then
    still leaves review mode."""
    rig.model.script(hold := Hold())
    turn = review(rig.thread())
    hold.wait_reached()
    error = turn.thread.refusal("turn/steer", expectedTurnId=turn.id, input=user_input("Also"))
    expect_like(error, {"data": {"codexErrorInfo": {"activeTurnNotSteerable": {}}}})
    turn.thread.request("turn/interrupt", turnId=turn.started.params["turn"]["id"])
    turn.finish("interrupted").item("exitedReviewMode")


@scenario("REVIEW-6", "core")
def a_review_never_asks(rig: Rig) -> None:
    """A review runs under the policy `never`: it cannot leave the sandbox, and asks nothing."""
    rig.model.script(run("touch made.txt", escalate="To make a file"))
    review(rig.thread()).finish()
    expect_equal((rig.read("made.txt"), len(rig.model.last.outputs)), (None, 1))
