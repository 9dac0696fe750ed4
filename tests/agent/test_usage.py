"""Every request to the model counts in the thread's total, whatever it was for."""

import pytest

from protocol.conformance.commands import assessment
from protocol.conformance.replies import http, http_error, incomplete, run, say, usage

pytestmark = pytest.mark.shared_server

REVIEW = {"target": {"type": "uncommittedChanges"}}


def reported(turn):
    """The total, and the size of the thread's own history, as last reported in the turn."""
    latest = turn.sent("thread/tokenUsage/updated")[-1]["tokenUsage"]
    return latest["total"]["totalTokens"], latest["last"]["totalTokens"]


def test_the_approval_judge_counts_but_does_not_fill_the_window(rig):
    rig.configure(model_auto_compact_token_limit=40_000)
    rig.model.script(
        [usage(100), run("true", escalate="Why.")],
        [usage(50_000), assessment("allow")],
        [usage(200), say("Done.")],
    )
    turn = rig.thread(approvalsReviewer="auto_review").run()

    totals = [
        x["tokenUsage"]["total"]["totalTokens"] for x in turn.sent("thread/tokenUsage/updated")
    ]
    assert totals == [50_100, 50_300]
    assert turn.items("contextCompaction") == []
    rig.restart()
    rig.model.script([usage(300), say("Done.")])
    assert reported(rig.resume(turn.thread).run()) == (50_600, 300)


def test_the_approval_judge_gets_the_remedy_for_a_refused_member(rig):
    refusal = http_error(400, "Unsupported parameter: 'prompt_cache_key'.")
    rig.model.script(run("touch made", escalate="Why."), refusal, assessment("allow"))
    rig.thread(approvalsReviewer="auto_review").run()

    assert rig.read("made") == ""
    assert "aborted" not in rig.model.last.outputs[0]


def test_a_code_review_counts_but_does_not_fill_the_window(rig):
    rig.model.script([usage(100), say("Done.")], [usage(9_000), say("No faults.")])
    thread = rig.thread().run().thread
    assert reported(thread.open_turn("review/start", **REVIEW).finish()) == (9_100, 100)


def test_a_response_that_was_cut_short_counts(rig):
    rig.model.script([usage(700, 50), say("Half"), incomplete("max_output_tokens")])
    assert reported(rig.thread().run(status="failed"))[0] == 750


def test_both_tries_at_a_summary_count(rig):
    rig.model.script([usage(100), say("Done.")], [usage(1_000)], [usage(2_000), say("Summary.")])
    assert reported(rig.thread().run().thread.compact())[0] == 3_100


def test_the_providers_own_compaction_counts(rig):
    output = [{"type": "compaction", "encrypted_content": "sealed"}]
    counts = {"input_tokens": 4_000, "output_tokens": 40}
    rig.model.script(http(200, {"output": output, "usage": counts}), path="/responses/compact")
    rig.model.script([usage(100), say("Done.")])
    assert reported(rig.thread().run().thread.compact())[0] == 4_140
