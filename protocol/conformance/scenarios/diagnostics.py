"""Extension: diagnostics

With `[language_servers.NAME]` in config, a patch's output names the errors that it introduced.
"""

import sys

from .. import language_server
from ..expect import PATIENCE, expect_equal, expect_in, expect_like, expect_not_in
from ..rig import Rig
from ..rules import scenario
from .patches import apply


def _configure(rig: Rig, manner: str, timeout_ms: int = int(PATIENCE * 500)) -> None:
    arguments = ["-I", language_server.__file__, manner]
    server = {"command": sys.executable, "args": arguments, "extensions": [f".{manner}"]}
    rig.configure(language_servers={manner: server}, diagnostics={"timeout_ms": timeout_ms})


@scenario("EXT-12", "treadle")
def only_new_errors_are_reported(rig: Rig) -> None:
    """The model is told of the errors that its patch introduced, and not of warnings or of errors
    that were there before, whether the language server pushes its findings or is asked for them.
    """
    for manner in ("pull", "push"):
        _configure(rig, manner)
        name = rig.write(f"a.{manner}", "top\nBAD old\nBAD twin\n").name
        apply(
            rig,
            f"*** Update File: {name}\n@@\n+BAD twin\n+ODD\n top\n*** Add File: other\n+BAD",
            f"*** Update File: {name}\n*** Move to: b.{manner}\n@@\n-top\n+fine\n"
            "*** Delete File: other",
        )
        errors = [line for line in rig.model.last.output("p1").split("\n") if "found" in line]
        expect_equal(errors, [f"{name}:1:1: found BAD twin [{manner}]"])
        expect_not_in("error", rig.model.last.output("p2"))


@scenario("EXT-13", "treadle")
def a_broken_language_server_fails_no_patch(rig: Rig) -> None:
    """A language server that hangs or crashes does not fail a patch. The user is warned of a
    crash.
    """
    _configure(rig, "hang", timeout_ms=500)
    expect_like(
        apply(rig, "*** Add File: a.hang\n+BAD").item("fileChange"), {"status": "completed"}
    )
    _configure(rig, "crash")
    turn = apply(rig, "*** Add File: a.crash\n+BAD")
    expect_in("Success", rig.model.last.output("p1"))
    expect_in("out of cheese", turn.sent("warning")[-1]["message"])
