"""A test runs in the newest Neovim, and if it is marked `on_both_versions`, in the oldest too."""

from contextlib import ExitStack

import pytest

from .editor import NEWEST, Editor


@pytest.fixture
def version():
    return NEWEST


@pytest.fixture
def launch(version, rig):
    """Starts one more Neovim in the workspace."""
    with ExitStack() as stack:

        def start():
            editor = Editor(version, rig)
            stack.callback(editor.quit)
            return editor

        yield start


@pytest.fixture
def editor(launch, rig):
    """In a trusted project."""
    rig.trust()
    return launch()


@pytest.fixture
def careful(editor, rig):
    """In a project where every edit needs approval."""
    rig.configure(sandbox_mode="read-only")
    return editor
