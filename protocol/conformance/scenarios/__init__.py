"""The scenarios, one file to an area. A file's first line is the title of its rules."""

import importlib
import pkgutil

from ..rules import Scenario


def all_scenarios() -> list[Scenario]:
    found: list[Scenario] = []
    for entry in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{entry.name}")
        found += [value for value in vars(module).values() if isinstance(value, Scenario)]
    return sorted(found, key=lambda each: each.rule.number)
