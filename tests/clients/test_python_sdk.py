"""The official Python SDK, `openai-codex`. It drops any notification that it cannot validate."""

import importlib

import pytest

from protocol.conformance.expect import eventually
from protocol.conformance.mcp_fixture import ELICITATION, McpFixture, tool
from protocol.conformance.replies import Hold, patch, say
from protocol.conformance.scenarios.goals import OBJECTIVE, finishing
from tests import programs

pytestmark = pytest.mark.big

COMMAND_APPROVAL = "item/commandExecution/requestApproval"
PATCH_APPROVAL = "item/fileChange/requestApproval"


class Sdk:
    def __init__(self, rig, treadle):
        programs.peer()  # The SDK comes with it.
        self.api = importlib.import_module("openai_codex")
        self.asked = []
        self.config = self.api.CodexConfig(codex_bin=treadle, cwd=str(rig.workspace), env=rig.env)

    def codex(self):
        """The API that most programs use. A model judges its approvals."""
        return self.api.Codex(self.config)

    def client(self):
        """The API beneath it, which puts approvals to a function."""
        return self.api.client.CodexClient(self.config, approval_handler=self._approve)

    def _approve(self, method, params):
        self.asked.append(method)
        return {"action": "accept"} if method == ELICITATION else {"decision": "accept"}


@pytest.fixture
def sdk(rig, treadle):
    return Sdk(rig, treadle)


def kinds(result):
    return [item.root.type for item in result.items]


def test_a_reviewed_command_and_a_resume(sdk, job):
    with sdk.codex() as codex:
        assert codex.account().account is None
        assert codex.models().data
        thread = codex.thread_start()
        result = thread.run(job.FIRST)
        assert kinds(result) == ["userMessage", "commandExecution", "agentMessage"]
        assert result.final_response == job.FIRST_ANSWER
        assert result.usage.total.total_tokens > 0
        thread.set_name("Marks")
    with sdk.codex() as codex:
        assert [(each.id, each.name) for each in codex.thread_list().data] == [(thread.id, "Marks")]
        resumed = codex.thread_resume(thread.id, include_turns=False)
        assert resumed.run(job.SECOND).final_response == job.SECOND_ANSWER
        assert len(resumed.read(include_turns=True).thread.turns) == 2
        codex.thread_archive(thread.id)
        assert codex.thread_list().data == []
        assert codex.thread_unarchive(thread.id).id == thread.id
    job.check_remembered()


def test_approvals_of_a_command_a_patch_and_an_mcp_call(rig, sdk, job):
    db = McpFixture(rig, "db", [tool("add", read_only=False)], {"required": True})
    rig.model.when("Patch it.", [patch("*** Add File: a.txt\n+alpha"), db.use("add", "c1", n=1)])
    with sdk.client() as client:
        client.initialize()
        thread = sdk.api.Thread(client, client.thread_start({"sandbox": "read-only"}).thread.id)
        assert thread.run(job.FIRST).final_response == job.FIRST_ANSWER
        result = thread.run("Patch it.")
    assert sdk.asked == [COMMAND_APPROVAL, PATCH_APPROVAL, ELICITATION]
    assert kinds(result) == ["userMessage", "fileChange", "mcpToolCall", "agentMessage"]
    assert result.items[2].root.result.content == [{"type": "text", "text": "ran add"}]
    assert (job.mark.exists(), rig.read("a.txt"), db.called) == (True, "alpha\n", ["add"])


def test_steer_interrupt_fork_and_compaction(rig, sdk):
    steered, interrupted = Hold(), Hold()
    rig.model.when("Go north.", say("Going", steered))
    rig.model.when("No, south.", say("Going south."))
    rig.model.when("Dig.", say("Digging", interrupted))
    with sdk.codex() as codex:
        thread = codex.thread_start()
        turn = thread.turn("Go north.")
        steered.wait_reached()
        assert turn.steer("No, south.").turn_id == turn.id
        steered.release()
        assert turn.run().final_response == "Going south."

        turn = thread.turn("Dig.")
        interrupted.wait_reached()
        turn.interrupt()
        assert turn.run().status.value == "interrupted"

        fork = codex.thread_fork(thread.id)
        assert fork.run("And now?").final_response == "Done."
        assert "Going south." in rig.model.last.messages("assistant")

        rig.model.script(say("We went south."))
        fork.compact()

        def compacted():
            last = fork.read(include_turns=True).thread.turns[-1]
            return last.status.value == "completed" and kinds(last) == ["contextCompaction"]

        eventually(compacted, "a finished compaction")
        fork.run("Carry on.")
        assert "We went south." in rig.model.last.text
        assert rig.model.last.messages("assistant") == []
        assert len(thread.read(include_turns=True).thread.turns) == 2


def test_a_goal_runs_over_two_turns(rig, sdk):
    rig.model.script(say("Halfway."), *finishing())
    with sdk.client() as client:
        client.initialize()
        thread_id = client.thread_start({}).thread.id
        goal, first_turn = client.start_goal_operation(thread_id, OBJECTIVE)
        ended = []
        while len(ended) < 2:
            if (event := client.next_goal_notification(goal)).method == "turn/completed":
                ended.append(event.payload.turn.id)
        assert (goal.is_finished(), goal.status.value, ended[0]) == (True, "complete", first_turn)
        thread = sdk.api.Thread(client, thread_id)
        assert thread.run("Thanks.").final_response == "Done."
    assert rig.model.last.messages("assistant") == ["Halfway.", "They fly."]


def test_a_sub_agents_end_is_not_the_turns(sdk, delegation):
    with sdk.codex() as codex:
        thread = codex.thread_start()
        result = thread.run(delegation.PROMPT)
        assert [each.id for each in codex.thread_list().data] == [thread.id]
    assert kinds(result) == ["userMessage", *["collabAgentToolCall"] * 2, "agentMessage"]
    delegation.check(result.final_response)
