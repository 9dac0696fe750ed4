"""Output that comes from outside, made fit for a model. Pure.

A provider refuses a whole request over one image that it cannot read, and would go on refusing
the thread, so anything doubtful becomes a note.
"""

import base64
from collections.abc import Sequence

from app_server.model.dialects import Dialect
from app_server.model.items import Image, Part, Text
from app_server.processes.capture import shorten
from app_server.workspace.images import image_url

MAX_IMAGES = 8
MAX_IMAGE_BYTES = 5 * 1024 * 1024


def image_part(encoded: str) -> Part:
    """An image from base64. Its first bytes say what it is, whatever its sender called it."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        data = b""
    if len(data) > MAX_IMAGE_BYTES:
        return Text(text=f"[An image was left out: it is over {MAX_IMAGE_BYTES >> 20} MiB.]")
    if url := image_url(data):
        return Image(url=url)
    return Text(text="[An image was left out: it is not PNG, JPEG, GIF or WebP.]")


def fit(parts: Sequence[Part], dialect: Dialect) -> list[Part]:
    """All the text as one part within the model's limit, and then the images that it can take."""
    texts = [part.text for part in parts if isinstance(part, Text)]
    images = [part for part in parts if isinstance(part, Image)]
    kept = images[: MAX_IMAGES if dialect.images else 0]
    text = shorten("\n".join(texts), dialect.output_limit)
    if len(kept) < len(images):
        text += f"\n[{len(images) - len(kept)} image(s) cannot be shown to you.]"
    if not text and kept:
        return list(kept)
    return [Text(text=text or "(no output)"), *kept]
