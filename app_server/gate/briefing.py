"""Tells the model what the user has already allowed or ruled out, so that it need not find out."""

import os
from collections.abc import Iterable

from app_server.config.permissions import host_keys
from app_server.gate.decision import Grant
from app_server.gate.policy import Policy
from app_server.gate.rule_files import written_rules
from app_server.gate.rules import HostRule, Rule
from app_server.sandbox.access import Access
from app_server.settings import PathMode

MOST_LISTED = 40  # Under one heading.
LONGEST_LISTED = 120
_PLAIN_ONLY = "A rule allows only plain commands: no `$`, here-document or redirection to a file."
_STAYS_INSIDE = "No command can be approved to leave the sandbox here."


def describe_allowances(policy: Policy, access: Access, grants: Iterable[Grant]) -> list[str]:
    lists: dict[str, list[str]] = {"Allowed hosts": [], "Denied hosts": []}
    for pattern, decision in host_keys(policy.config, policy.settings.permission_profile).domains:
        lists["Allowed hosts" if decision == "allow" else "Denied hosts"].append(pattern)
    lists["Allowed hosts"] += sorted(grant.subject for grant in grants if grant.kind == "host")
    ports = sorted(access.host_ports)
    lists["Ports of the user's localhost that commands can reach"] = list(map(str, ports))
    lists["Paths that you may only read"] = _paths(policy, "read")
    lists["Paths that you may not read"] = _paths(policy, "hidden")
    has_allow_rule = False
    for heading, subject in _rules(policy):
        lists.setdefault(heading, []).append(subject)
        has_allow_rule |= heading.endswith("unasked")
    lines = [
        f"{heading}: {', '.join(f'`{x[:LONGEST_LISTED]}`' for x in subjects[:MOST_LISTED])}"
        + ", and more" * (len(subjects) > MOST_LISTED)
        for heading, subjects in lists.items()
        if subjects
    ]
    return lines + [_PLAIN_ONLY] * has_allow_rule + [_STAYS_INSIDE] * policy.must_stay_confined


def _paths(policy: Policy, mode: PathMode) -> list[str]:
    rules = (x for x in policy.settings.path_limits.rules if x.mode == mode and policy.confined)
    paths = [os.path.normpath(os.path.join(x.base or "", x.path)) for x in rules]
    if mode == "hidden" and policy.config.requirements:
        paths += policy.config.requirements.unreadable
    return [path for path in paths if path != "."]


def _rules(policy: Policy) -> list[tuple[str, str]]:
    found = []
    for written in written_rules(policy.home, policy.config, policy.settings.cwd)[0]:
        rule = written.rule
        if isinstance(rule, HostRule):
            if rule.decision != "prompt":
                found.append(
                    ("Allowed hosts" if rule.decision == "allow" else "Denied hosts", rule.host)
                )
        else:
            found.append((f"Commands that start so {_effect_of(rule)}", rule.text))
    return found


def _effect_of(rule: Rule) -> str:
    if rule.decision != "allow":
        return "always need approval" if rule.decision == "prompt" else "are forbidden"
    if rule.reach == "outside":
        return (
            f"{'run outside the sandbox' if rule.project else 'may use require_escalated'}, unasked"
        )
    return "may write `.git`, unasked" if rule.git else "run in the sandbox, unasked"
