"""Importing a library without an optional package that it would load for a feature we never use."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_optional(package: str) -> Iterator[None]:
    """In the block, `package` seems not to be installed, unless it is already loaded."""
    if package in sys.modules:
        yield
        return
    sys.modules[package] = None  # type: ignore[assignment]
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        del sys.modules[package]
