"""Fixtures for tests of the built-in providers."""

from contextlib import ExitStack

import pytest


@pytest.fixture
def stand_in(rig):
    """Starts a stand-in, and gives servers its address and its key. Config then names no model."""
    rig.configure(model=None, model_provider=None)
    with ExitStack() as running:

        def start(kind, key=True):
            provider = running.enter_context(kind())
            rig.env |= provider.address | ({provider.variable: provider.key} if key else {})
            return provider

        yield start
