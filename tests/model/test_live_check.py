"""`treadle doctor --live` says what a real conversation showed."""

import re

import pytest

from protocol.conformance.replies import call, http_error, say, think
from tests.model.stand_ins import HOSTED
from tests.model.stand_ins.base import Answer
from tests.repeats import first_or_all


@pytest.fixture
def doctor(command):
    def run(*arguments):
        done = command("doctor", *arguments)
        assert done.stderr == ""
        rows = re.findall(r"^(ok|warning|error) +(\w+) +(.*)", done.stdout, re.M)
        return done.returncode, {subject: (level, text) for level, subject, text in rows}

    return run


def label(request):
    return re.search(r"heron-\d+", request.raw.decode())[0]


@pytest.mark.parametrize("kind", first_or_all(HOSTED, 3), ids=lambda kind: kind.id)
def test_each_provider_passes(stand_in, doctor, kind):
    provider = stand_in(kind)
    provider.answers += [Answer(calls=[("read_label", {"box": 51})]), lambda x: Answer(label(x))]
    status, found = doctor("--live")

    assert (status, len(provider.requests), provider.refusals) == (0, 3, [])
    assert found["calls"] == ("ok", "The model called a tool, and read its result.")
    assert found["reasoning"] == ("ok", "It was sent back, and the provider accepted it.")
    # Only these stand-ins report many hits.
    assert (found["cache"][0] == "ok") == (kind.id in ("anthropic", "deepseek"))
    assert f"{kind.window:,} tokens. This check cost $" in found["model"][1]


def test_without_the_option_no_model_is_run(doctor, model):
    assert ("calls" in doctor()[1], model.requests) == (False, [])


def test_a_model_that_makes_no_call_is_an_error(doctor):
    status, found = doctor("--live")
    assert (status, found["calls"][0]) == (1, "error")


def test_a_refusal_is_given_with_its_step(doctor, model):
    model.script([think("Hm"), call("read_label", {})], http_error(400, "No such signature."))
    status, found = doctor("--live")
    assert status == 1
    assert re.search(r"the tool's result.*No such signature", found["live"][1])


def test_what_had_to_be_worked_around_is_told(doctor, model):
    model.script(
        http_error(400, "Unknown parameter: 'prompt_cache_key'."),
        [think("Hm", encrypted_content=None), call("read_label", {})],
        say("No idea."),
    )
    status, found = doctor("--live")
    levels = [found[subject][0] for subject in ("calls", "reasoning", "cache", "dialect")]
    assert (status, levels) == (0, ["warning"] * 4)
