"""Images for a model. Only one that decodes is ever sent, at a size that providers take.

A provider refuses a whole request over one image that it cannot read, and would go on refusing
the thread. Decoding is slow, so call these functions in a worker thread.
"""

import base64
from pathlib import Path

from app_server.model.items import Image, Part, Text
from app_server.text import read_bytes

MAX_BYTES = 20 * 1024 * 1024


def read_image(path: Path, detail: str | None = None) -> list[Part]:
    """The image, after a note if it had to be changed.

    Raises `OSError`, with the cause in `strerror`.
    """
    if "\0" in str(path):
        raise OSError(0, "The path holds a NUL")
    return _parts(read_bytes(path, MAX_BYTES), detail)


def decode_image(encoded: str, detail: str | None = None) -> list[Part]:
    """Like `read_image`, from base64. Its bytes say what it is, whatever its sender called it."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        raise OSError(0, "Not valid base64") from None
    if len(data) > MAX_BYTES:
        raise OSError(0, f"Larger than {MAX_BYTES >> 20} MiB")
    return _parts(data, detail)


def image_or_note(encoded: str, detail: str | None = None) -> list[Part]:
    """For a tool's result, whose other parts are still of use if the image is not."""
    try:
        return decode_image(encoded, detail)
    except OSError as error:
        return [Text(text=f"[An image was left out. {error.strerror}.]")]


def _parts(data: bytes, detail: str | None) -> list[Part]:
    from app_server.workspace.scaling import fit_image

    fitted = fit_image(data)
    notes = ["[The image is animated. This is its first frame.]"] if fitted.was_animated else []
    if fitted.size != fitted.original_size:
        before, after = (
            f"{width}x{height}" for width, height in (fitted.original_size, fitted.size)
        )
        notes.append(
            f"[The image was scaled from {before} to {after} pixels. Small detail may be lost: "
            "a cropped part would show it.]"
        )
    url = f"data:image/{fitted.format.lower()};base64,{base64.b64encode(fitted.data).decode()}"
    return [*(Text(text=note) for note in notes), Image(url=url, detail=detail)]
