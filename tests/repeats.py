"""Slow tests that repeat one check: `scripts/test` runs the first case, and `--all` the rest."""

import pytest


def first_or_all(cases):
    first, *rest = cases
    return [first, *(pytest.param(case, marks=pytest.mark.big) for case in rest)]
