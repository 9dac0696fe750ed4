"""Ledgers outlive the server that wrote them."""

import json

from app_server.worktrees.records import Applied, Ledger, Merged, Step, Version


def test_a_ledger_in_the_older_form_opens_whole():
    old, new = Version(0o100644, "old"), Version(0o100644, "new")
    same = {"thread_id": "t", "bases": {"a": new}, "kept": None, "set_up_files": {}}
    stored = same | {
        "applies": [[[{"a": old}, [["a", old, new, None]], ["folder"]]]],
        "applied_at": {"a": "shared"},
        "tips_when_applied": {"a": ["ours", "theirs"]},
    }
    ledger = Ledger.from_json(json.dumps(stored).encode())
    assert ledger == Ledger(
        **same,
        applies=[[Merged({"a": old}, [Step("a", old, new)], ["folder"], {}, [])]],
        applied={"a": Applied("shared", ["ours", "theirs"])},
    )
    assert Ledger.from_json(ledger.to_json()) == ledger
