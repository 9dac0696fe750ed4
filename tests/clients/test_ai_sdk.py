"""`ai-sdk-provider-codex-cli`, which makes the server a model of Vercel's AI SDK."""

import pytest

from protocol.conformance.expect import expect_like
from tests import programs


@pytest.fixture
def packages():
    return programs.npm("ai-sdk", "ai-sdk-provider-codex-cli@2.2.1", "ai@7.1.5", "zod@4.6.7")


@pytest.mark.big
def test_an_approved_command_and_a_resume(treadle, job, node_script, packages):
    def ask(prompt, **more):
        return node_script(
            "ai_sdk.mjs", packages, {"executable": treadle, "prompt": prompt, **more}
        )

    first = ask(job.FIRST)
    ran = {"aggregatedOutput": "made-42\n", "exitCode": 0}
    expect_like(
        first, {"text": job.FIRST_ANSWER, "tools": [{"delta": "made-42\n"}, ran], "warnings": []}
    )
    assert [job.command in command for command in first["approvals"]] == [True]
    assert first["inputTokens"] > 0
    second = ask(job.SECOND, threadId=first["threadId"])
    expect_like(second, {"text": job.SECOND_ANSWER, "threadId": first["threadId"], "warnings": []})
    job.check_remembered()


@pytest.mark.big
def test_a_sub_agents_end_is_not_the_turns(treadle, delegation, node_script, packages):
    seen = node_script("ai_sdk.mjs", packages, {"executable": treadle, "prompt": delegation.PROMPT})
    assert (len(seen["approvals"]), seen["warnings"]) == (1, [])
    delegation.check(seen["text"])
