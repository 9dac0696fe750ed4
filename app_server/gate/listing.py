"""A thread's grants and a project's rules, as the one list that clients are given."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from app_server.config.schema import Config
from app_server.gate.decision import Grant
from app_server.gate.rule_files import Written, is_ours, written_rules
from app_server.gate.rules import HostRule
from app_server.home import Home
from protocol.grants import ListedGrant


def list_grants(grants: Iterable[Grant]) -> list[tuple[ListedGrant, Grant]]:
    return [(_shown_grant(grant), grant) for grant in sorted(grants, key=repr)]


def list_rules(home: Home, config: Config, cwd: Path) -> list[tuple[ListedGrant, Written]]:
    shown = [(_shown_rule(home, each), each) for each in written_rules(home, config, cwd)[0]]
    return list({pair[0].id: pair for pair in shown}.values())


def _shown_grant(grant: Grant) -> ListedGrant:
    reach = grant.detail[0] if grant.kind == "command" and isinstance(grant.detail, tuple) else None
    return ListedGrant(
        id=_id_of(grant), kind=grant.kind, subject=grant.subject, scope="thread", reach=reach
    )


def _shown_rule(home: Home, written: Written) -> ListedGrant:
    rule, path = written.rule, written.path
    shown = ListedGrant(
        id=_id_of((path, rule)),
        kind="host",
        subject=rule.host if isinstance(rule, HostRule) else rule.text,
        scope="project" if rule.project or not path.is_relative_to(home.shared) else "everywhere",
        decision="forbidden" if rule.decision == "deny" else rule.decision,
        file=str(path),
        removable=is_ours(home, path),
    )
    if not isinstance(rule, HostRule):
        shown.kind, shown.reach = "command", rule.reach if rule.decision == "allow" else None
    return shown


def _id_of(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
