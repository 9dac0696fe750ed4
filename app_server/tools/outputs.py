"""Fitting output that comes from outside to what a model can take."""

from collections.abc import Sequence

from app_server.excerpts import Save, shorten
from app_server.model.dialects import Dialect
from app_server.model.items import Image, Part, Text
from app_server.secrets.masks import Masks

MAX_IMAGES = 8


def fit(
    parts: Sequence[Part], dialect: Dialect, masks: Masks, save: Save | None = None
) -> list[Part]:
    """All the text as one part within the model's limit, and then the images that it can take."""
    texts = [part.text for part in parts if isinstance(part, Text)]
    images = [part for part in parts if isinstance(part, Image)]
    kept = images[: MAX_IMAGES if dialect.images else 0]
    text = shorten(masks.apply("\n".join(texts)), dialect.output_limit, save)
    if len(kept) < len(images):
        text += f"\n[{len(images) - len(kept)} image(s) cannot be shown to you.]"
    if not text and kept:
        return list(kept)
    return [Text(text=text or "(no output)"), *kept]
