"""Slow tests that repeat one check: `scripts/test` runs the first cases, and `--all` the rest."""

import pytest


def first_or_all(cases, count=1):
    cases = list(cases)
    return [*cases[:count], *(pytest.param(case, marks=pytest.mark.big) for case in cases[count:])]
