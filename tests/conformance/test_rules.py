"""The rules are well formed, and docs/protocol.md lists them as they are."""

from collections import Counter
from pathlib import Path

from protocol.conformance.client_invariants import CLIENT_INVARIANTS
from protocol.conformance.invariants import SERVER_INVARIANTS
from protocol.conformance.rulebook import with_rules
from protocol.conformance.scenarios import all_scenarios

PAGE = Path(__file__).parents[2] / "docs" / "protocol.md"


def test_each_rule_has_its_own_id_and_a_text():
    rules = [each.rule for each in (*all_scenarios(), *SERVER_INVARIANTS, *CLIENT_INVARIANTS)]
    assert [id for id, count in Counter(rule.id for rule in rules).items() if count > 1] == []
    assert [rule.id for rule in rules if not rule.text.endswith(".")] == []


def test_the_documented_rules_are_current():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_rules(page), "run scripts/list-rules"
