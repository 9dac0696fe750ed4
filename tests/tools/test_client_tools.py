"""Dynamic tools and questions for the user, beyond what the conformance kit checks."""

import pytest

from protocol.conformance.expect import expect_like
from protocol.conformance.replies import call
from protocol.conformance.scenarios.client_tools import FOUND, LOOKUP, PLAN_MODE, QUESTION

pytestmark = pytest.mark.shared_server


def test_dynamic_tools_survive_a_restart(rig):
    """A resumed thread still has its dynamic tools."""
    thread = rig.thread(dynamicTools=[LOOKUP])
    thread.run()
    rig.restart().answers["item/tool/call"] = {"contentItems": FOUND, "success": True}
    rig.model.script(call("lookup", {"id": "7"}))
    expect_like(rig.resume(thread).run().item("dynamicToolCall"), {"status": "completed"})


def test_an_interrupt_ends_an_unanswered_dynamic_call(rig):
    """An interrupt fails the item of a call that the client has not answered. A late answer is
    ignored."""
    rig.model.script(call("lookup", {"id": "7"}, call_id="c1"))
    thread = rig.thread(dynamicTools=[LOOKUP])
    turn = thread.begin()
    request = turn.wait("item/tool/call")
    expect_like(turn.interrupt().item("dynamicToolCall"), {"status": "failed"})
    rig.server.answer(request, {"contentItems": FOUND, "success": True})
    thread.run()
    assert "aborted" in rig.model.last.output("c1")


def test_the_model_cannot_ask_in_the_default_mode(rig):
    """Outside plan mode the client is not asked, and the model is told so."""
    rig.model.script(call("request_user_input", {"questions": [QUESTION]}, call_id="c1"))
    turn = rig.thread().run()
    assert turn.sent("item/tool/requestUserInput") == []
    assert "mode" in rig.model.last.output("c1")


def test_bad_questions_go_back_to_the_model(rig):
    cases = {"none": [], "twice": [QUESTION, QUESTION], "bare": [{"id": "x"}]}
    calls = (call("request_user_input", {"questions": v}, call_id=k) for k, v in cases.items())
    rig.model.script(list(calls))
    rig.thread().run(collaborationMode=PLAN_MODE)
    assert "at least 1 item" in rig.model.last.output("none")
    assert "an id of its own" in rig.model.last.output("twice")
    assert "missing field `questions.0.header`" in rig.model.last.output("bare")


def test_a_name_that_is_taken_is_refused(rig):
    for tools in ([LOOKUP, LOOKUP], [LOOKUP | {"name": "apply_patch"}]):
        error = rig.server.refusal("thread/start", cwd=rig.workspace, dynamicTools=tools)
        assert tools[0]["name"] in error["message"]


def test_odd_names_and_content_are_made_fit_for_the_provider(rig):
    content = [
        {"type": "inputImage", "imageUrl": "data:image/png;base64,bm8="},
        {"type": "inputAudio", "audioUrl": "data:audio/wav;base64,bm8="},
        {"type": "inputText", "text": "x" * 200_000 + "END"},
    ]
    rig.server.answers["item/tool/call"] = {"contentItems": content, "success": True}

    def use(request):
        (name,) = (name for name in request.tools if name.startswith("editor_open_file_"))
        return call(name, {"id": "7"}, call_id="c1")

    rig.model.script(use)
    turn = rig.thread(dynamicTools=[LOOKUP | {"name": "editor/open file"}]).run()
    assert turn.sent("item/tool/call")[0]["tool"] == "editor/open file"
    output = rig.model.last.output("c1")
    assert output.startswith("[An image was left out")
    assert output.endswith("END")
    assert len(output) < 41_000
