import random

import pytest

from app_server.agent.plan_blocks import PlanSplitter

CASES = [
    ("No plan.", "No plan.", ""),
    ("A\n<proposed_plan>\n1. x\n</proposed_plan>\nB", "A\nB", "1. x\n"),
    ("  <proposed_plan> \r\nx\r\n</proposed_plan>", "", "x\r\n"),
    ("<proposed_plan>\nnever closed", "", "never closed"),
    ("Use <proposed_plan>\nlike so", "Use <proposed_plan>\nlike so", ""),
    ("<proposed_plan> or not\n<prop", "<proposed_plan> or not\n<prop", ""),
    ("</proposed_plan>\n\n", "</proposed_plan>\n\n", ""),
]


@pytest.mark.parametrize(("text", "message", "plan"), CASES)
def test_any_chunking_gives_the_same_parts(text, message, plan):
    chance = random.Random(text)
    for count in range(30):
        cuts = sorted(chance.choices(range(len(text)), k=count))
        splitter, pieces = PlanSplitter(), []
        for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
            pieces += splitter.feed(text[start:end])
        pieces += splitter.finish()

        assert "".join(piece.text for piece in pieces if not piece.in_plan) == message
        assert "".join(piece.text for piece in pieces if piece.in_plan) == plan
