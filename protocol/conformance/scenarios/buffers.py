"""Extension: unsaved buffers

With `capabilities.treadle.buffers`, the model sees what the user has typed, and patches keep it.
"""

from collections.abc import Callable
from pathlib import Path

from ..expect import Json, expect_equal, expect_in, expect_like, expect_not_in
from ..rig import Rig
from ..rules import scenario
from .patches import EDIT_A, apply

READ, WRITE = "treadle/buffers/read", "treadle/buffers/write"


class Editor:
    """Starts a server, and answers it as an editor would."""

    def __init__(self, rig: Rig, **extensions: bool) -> None:
        self.rig = rig
        self.unsaved: dict[Path, str] = {}
        self.before_write: Callable[[], object] = lambda: None
        server = rig.start(treadle={"buffers": True, **extensions})
        server.answers |= {READ: self._read, WRITE: self._write}

    def open(self, name: str | Path, saved: str, typed: str) -> Path:
        path = self.rig.write(name, saved)
        self.unsaved[path] = typed
        return path

    def _read(self, params: Json) -> Json:
        return {"buffers": [{"path": path, "text": text} for path, text in self.unsaved.items()]}

    def _write(self, params: Json) -> Json:
        self.before_write()
        path = Path(params["path"])
        # A saved buffer holds what is on disk.
        if self.unsaved.get(path, self.rig.read(path)) != params["before"]:
            return {"written": False}
        self.rig.write(path, params["after"])
        self.unsaved.pop(path, None)
        return {"written": True}


@scenario("EXT-4", "treadle")
def the_model_sees_unsaved_work(rig: Rig) -> None:
    """The model is told how a buffer differs from disk, once for each change, and when it no
    longer does. Each request still extends the last.
    """
    editor = Editor(rig)
    a = editor.open("a", "saved\n", "first draft\n")
    thread = rig.thread()
    thread.run()
    expect_in("-saved\n+first draft\n", "".join(rig.model.last.messages("user")))
    thread.run()
    expect_equal(rig.model.last.text.count("first draft"), 1)
    editor.unsaved[a] = "second draft\n"
    thread.run()
    expect_in("+second draft", rig.model.last.text)
    editor.unsaved.clear()
    thread.run()
    thread.run()
    expect_equal(rig.model.last.text.count("no longer has unsaved changes"), 1)


@scenario("EXT-5", "treadle")
def a_patch_applies_to_the_buffer(rig: Rig) -> None:
    """A patch to an unsaved file applies to the buffer's text, and the editor writes it. Other
    files go straight to disk.
    """
    a = Editor(rig).open("a", "saved\n", "typed\none\n")
    turn = apply(rig, f"{EDIT_A}\n*** Add File: b\n+new")
    written = {"path": str(a), "before": "typed\none\n", "after": "typed\ntwo\n"}
    expect_like(turn.sent(WRITE), [written])
    expect_equal([rig.read("a"), rig.read("b")], ["typed\ntwo\n", "new\n"])
    expect_not_in("saved", turn.sent("turn/diff/updated")[-1]["diff"])


@scenario("EXT-6", "treadle")
def typing_during_a_patch_is_kept(rig: Rig) -> None:
    """If the user types while a patch is being written, it is applied around the typing."""
    editor = Editor(rig)
    a = editor.open("a", "", "one\n\n")
    editor.before_write = lambda: editor.unsaved.update({a: "one\n\nlate\n"})
    expect_like(apply(rig, EDIT_A).item("fileChange"), {"status": "completed"})
    expect_equal(rig.read("a"), "two\n\nlate\n")
