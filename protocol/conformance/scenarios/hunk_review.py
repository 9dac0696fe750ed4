"""Extension: review in the editor

With `capabilities.treadle.review`, the user settles each file's text before a patch is written.
"""

from pathlib import Path

from ..expect import Json, expect_equal, expect_in, expect_like, expect_not_in
from ..rig import Rig
from ..rules import scenario
from .patches import APPROVAL, EDIT_A, propose


def accept(texts: dict[Path, str | None]) -> Json:
    files = [{"path": path, "text": text} for path, text in texts.items()]
    return {"decision": "accept", "treadle": {"files": files}}


@scenario("EXT-1", "treadle")
def extensions_are_opt_in(rig: Rig) -> None:
    """A client that has not opted in is sent nothing of the extensions, and cannot use them."""
    rig.write("a", "one\n")
    rig.server.answers[APPROVAL] = accept({rig.workspace / "a": "mine\n"})
    turn = propose(rig, EDIT_A).finish()
    expect_not_in("treadle", rig.server.initialized)
    expect_not_in("treadle", turn.sent(APPROVAL)[0])
    expect_equal([name for name in turn.outline if "treadle" in name], [])
    expect_equal(rig.read("a"), "two\n")
    turn.thread.refusal("treadle/turn/undo", turnId=turn.id)


@scenario("EXT-2", "treadle")
def an_approval_carries_the_texts(rig: Rig) -> None:
    """An approval lists each file's text before and after, null where it is absent. A file that
    is not UTF-8 text is listed as `binary`. A plain accept writes the proposal.
    """
    rig.start(treadle={"review": True}).decide("accept")
    a, blob, old = rig.write("a", "one\r\n"), rig.write("blob", b"\xff"), rig.write("old", "x\n")
    body = f"{EDIT_A}\n*** Delete File: blob\n*** Update File: old\n*** Move to: new"
    turn = propose(rig, body).finish()
    expect_equal(
        turn.sent(APPROVAL)[0]["treadle"]["files"],
        [
            {"path": str(a), "before": "one\r\n", "after": "two\r\n"},
            {"path": str(blob), "binary": True},
            {"path": str(rig.workspace / "new"), "before": None, "after": "x\n"},
            {"path": str(old), "before": "x\n", "after": None},
        ],
    )
    expect_equal(list(map(rig.read, ("a", "blob", "new", "old"))), ["two\r\n", None, "x\n", None])


@scenario("EXT-3", "treadle")
def the_users_text_is_written(rig: Rig) -> None:
    """The text in an accepting reply is what is written. The completed item shows it, and the
    model is told what was changed or dropped.
    """
    a, kept = rig.write("a", b"\xef\xbb\xbfone\n"), rig.write("kept", "x\n")
    texts = {a: "mine\n", kept: "x\n", rig.workspace / "unwanted": None}
    rig.start(treadle={"review": True}).answers[APPROVAL] = accept(texts)
    body = f"{EDIT_A}\n*** Delete File: kept\n*** Add File: unwanted\n+x\n*** Add File: b\n+b"
    item = propose(rig, body).finish().item("fileChange")
    expect_equal(
        list(map(rig.read, ("a", "kept", "unwanted", "b"))), ["\ufeffmine\n", "x\n", None, "b\n"]
    )
    expect_like(item, {"status": "completed", "changes": [{"path": str(a)}, {"diff": "b\n"}]})
    expect_in("mine", item["changes"][0]["diff"])
    for words in ("two\n+", "mine\n", "kept: they dropped", "unwanted: they dropped"):
        expect_in(words, rig.model.last.output("p1"))
