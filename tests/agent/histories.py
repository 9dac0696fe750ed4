"""What must hold of the input of any request."""

from protocol.conformance.exchange import is_output


def assert_valid(request):
    """Each call has one output before the user next speaks, and reasoning leads to something."""
    unanswered, seen = set(), set()
    items = request.input
    for item, following in zip(items, [*items[1:], None], strict=True):
        if is_output(item):
            unanswered.remove(item["call_id"])
        elif "call_id" in item:
            assert item["call_id"] not in seen
            seen.add(item["call_id"])
            unanswered.add(item["call_id"])
        elif item["type"] == "reasoning":
            assert following is not None
            assert not is_output(following)
            assert following.get("role", "assistant") == "assistant"
        elif item.get("role") in ("user", "developer"):
            assert not unanswered
    assert not unanswered


def assert_extends(request, earlier):
    assert request.input[: len(earlier.input)] == earlier.input
    for member in ("model", "instructions", "tools", "prompt_cache_key"):
        assert request.body[member] == earlier.body[member]
