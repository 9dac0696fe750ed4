"""Outcomes as text for people, and as JSON and JUnit XML for programs."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from xml.etree import ElementTree

from .rules import LEVELS, Rule
from .runner import Outcome

NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def progress_line(outcome: Outcome, done: int, total: int) -> str:
    rule, verdict = outcome.rule, "ok" if outcome.passed else "FAIL"
    broken = " ".join(dict.fromkeys(violation.rule.id for violation in outcome.violations))
    count = f"[{done:{len(str(total))}}/{total}]"
    line = f"{count} {verdict:4} {rule.id:10} {rule.level:7} {outcome.name}"
    return f"{line} (breaks {broken})" if broken else line


def findings(outcomes: Sequence[Outcome]) -> str:
    """Every broken rule. An invariant is shown once, with the scenarios in which it broke."""
    sections = [f"==== {each.name}\n{_own_failure(each)}" for each in outcomes if each.failure]
    for rule, cases in _by_invariant(outcomes).items():
        shown = [each for each in cases[0].violations if each.rule == rule]
        others = f" and {len(cases) - 1} more" if len(cases) > 1 else ""
        sections.append(f"==== {cases[0].name}{others}\n" + "\n".join(map(str, shown)))
    return "".join(f"\n{section}\n" for section in sections)


def summary(outcomes: Sequence[Outcome], seconds: float) -> str:
    """For each level: how many of its scenarios hold, and which of its invariants broke."""
    lines = []
    for level in LEVELS:
        held = [each.kept_its_rule for each in outcomes if each.rule.level == level]
        broken = [rule.id for rule in _by_invariant(outcomes) if rule.level == level]
        if held or broken:
            also = f"; broken invariants: {', '.join(broken)}" if broken else ""
            lines.append(f"{level:7} {sum(held)} of {len(held)} rules hold{also}")
    failed = sum(not each.passed for each in outcomes)
    return "\n".join(
        [*lines, f"{len(outcomes) - failed} passed, {failed} failed in {seconds:.1f} s"]
    )


def as_json(outcomes: Sequence[Outcome]) -> str:
    results = [asdict(each) | {"passed": each.passed} for each in outcomes]
    passed = sum(each.passed for each in outcomes)
    report = {"passed": passed, "failed": len(outcomes) - passed, "results": results}
    return json.dumps(report, indent=2) + "\n"


def as_junit(outcomes: Sequence[Outcome]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name="conformance",
        tests=str(len(outcomes)),
        failures=str(sum(not each.passed for each in outcomes)),
        time=f"{sum(each.seconds for each in outcomes):.3f}",
    )
    for each in outcomes:
        name, time = f"{each.rule.id} {each.name}", f"{each.seconds:.3f}"
        case = ElementTree.SubElement(
            suite, "testcase", classname=each.rule.level, name=name, time=time
        )
        if not each.passed:
            own = [_own_failure(each)] if each.failure else []
            text = NOT_IN_XML.sub("\ufffd", "\n\n".join([*own, *map(str, each.violations)]))
            ElementTree.SubElement(case, "failure", message=text.partition("\n")[0]).text = text
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _own_failure(outcome: Outcome) -> str:
    return f"{outcome.rule}\n{outcome.failure}"


def _by_invariant(outcomes: Sequence[Outcome]) -> dict[Rule, list[Outcome]]:
    rules = {violation.rule for each in outcomes for violation in each.violations}
    return {
        rule: [each for each in outcomes if any(v.rule == rule for v in each.violations)]
        for rule in sorted(rules, key=lambda rule: rule.number)
    }
