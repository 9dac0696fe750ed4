"""Notices settings for editors and agents, such as `.vscode`, that appear while a command runs.

Those that exist are read-only. New ones are allowed, since tools that set up a project make them.
"""

import os
from collections.abc import Callable

from app_server.sandbox.access import Access
from app_server.sandbox.places import PROTECTED_NAMES


class NewSettings:
    def __init__(self, access: Access, report: Callable[[str], None]) -> None:
        roots = access.writable_roots if access.confined else []
        paths = (f"{root}/{name}" for root in roots for name in PROTECTED_NAMES if name != ".git")
        self._absent = [x for x in paths if x not in access.rules and not os.path.lexists(x)]
        self._report = report

    def check(self) -> None:
        """Each is reported once."""
        for path in list(filter(os.path.lexists, self._absent)):
            self._absent.remove(path)
            self._report(
                f"{path!r} was made while a command ran. Editors and agents act on it outside "
                "the sandbox, so the user should read it."
            )
