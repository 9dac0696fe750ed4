"""Outcomes as text for people, and as JSON and JUnit XML for programs."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from xml.etree import ElementTree

from .rules import LEVELS
from .runner import Outcome

NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def progress_line(outcome: Outcome, done: int, total: int) -> str:
    rule, verdict = outcome.rule, "ok" if outcome.passed else "FAIL"
    broken = " ".join(dict.fromkeys(violation.rule.id for violation in outcome.violations))
    count = f"[{done:{len(str(total))}}/{total}]"
    line = f"{count} {verdict:4} {rule.id:10} {rule.level:7} {outcome.name}"
    return f"{line} (breaks {broken})" if broken else line


def failure_text(outcome: Outcome) -> str:
    rule = outcome.rule
    own = [f"{rule.id} ({rule.level}): {rule.text}\n{outcome.failure}"] if outcome.failure else []
    return "\n\n".join([*own, *map(str, outcome.violations)])


def summary(outcomes: Sequence[Outcome], seconds: float) -> str:
    counts = []
    for level in LEVELS:
        if results := [each.passed for each in outcomes if each.rule.level == level]:
            counts.append(f"{level} {sum(results)}/{len(results)}")
    failed = sum(not each.passed for each in outcomes)
    return (
        f"{len(outcomes) - failed} passed, {failed} failed in {seconds:.1f} s: {', '.join(counts)}"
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
            text = NOT_IN_XML.sub("\ufffd", failure_text(each))
            ElementTree.SubElement(case, "failure", message=text.partition("\n")[0]).text = text
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
