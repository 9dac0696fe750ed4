"""Planning a patch on files as the model sees them, with masks in place of their secrets.

So a hunk matches what the model has read, and an error quotes no secret. Afterwards each mask gets
back the text that it had in that same file. No other mask is ever written.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from app_server.secrets.masks import MASK, Masks
from app_server.workspace.files import Change, Content
from app_server.workspace.patch.plan import Reader
from app_server.workspace.patch.syntax import Operation, PatchError, Update

Plan = Callable[[Sequence[Operation], Reader], list[Change]]


def plan_masked_patch(
    operations: Sequence[Operation], plan: Plan, read: Reader, masks: Masks
) -> list[Change]:
    real: dict[Path, Content | None] = {}

    def read_masked(path: Path) -> Content | None:
        content = real[path] = read(path)
        text = _text(content)
        masked = masks.apply(text) if text else text
        return _with_text(content, masked) if content and masked != text else content

    changes = []
    for change in plan([_as_seen(each, masks) for each in operations], read_masked):
        after = change.after
        if after and masks.written_in(_text(after)):
            original = _text(real[change.moved_from or change.path])
            after = _with_text(after, _unmasked(_text(after), original, masks, change.path))
        if after != real[change.path]:
            changes.append(replace(change, before=real[change.path], after=after))
    return changes


def _as_seen(operation: Operation, masks: Masks) -> Operation:
    """The model may quote a real value, such as one that it wrote itself."""
    if not isinstance(operation, Update):
        return operation
    hunks = [
        replace(
            hunk,
            anchors=[masks.apply(anchor) for anchor in hunk.anchors],
            lines=[(mark, text if mark == "+" else masks.apply(text)) for mark, text in hunk.lines],
            heading=masks.apply(hunk.heading),
        )
        for hunk in operation.hunks
    ]
    return replace(operation, hunks=hunks)


def _unmasked(text: str, original: str, masks: Masks, path: Path) -> str:
    spelled_out = set(masks.written_in(original))  # A file may be about masks.
    values = {mask: original[start:end] for start, end, mask in masks.spans(original)}
    values = {mask: value for mask, value in values.items() if value != mask}
    for mask in masks.written_in(text):
        if mask in values and mask in spelled_out:
            raise PatchError(
                f"{path} holds both a secret and the very text of its mask {mask}, which a patch "
                "cannot tell apart. Use a command that changes only the lines that you mean."
            )
        if mask not in values and mask not in spelled_out:
            raise PatchError(
                f"{mask} is a mask that hides a secret from you, and {path} does not hold that "
                "secret. A patch neither copies a secret to another file nor writes a mask. Have "
                "the code read the value from where it is, write a placeholder, or ask the user."
            )
    return MASK.sub(lambda found: values.get(found[0], found[0]), text)


def _text(content: Content | None) -> str:
    """Empty for what a patch cannot edit. Bytes that are not UTF-8 survive the way back."""
    if content is None or not content.is_file or b"\0" in content.data:
        return ""
    return content.data.decode(errors="surrogateescape")


def _with_text(content: Content, text: str) -> Content:
    return replace(content, data=text.encode(errors="surrogateescape"))
