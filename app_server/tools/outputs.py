"""Fitting output that comes from outside to what a model can take."""

from collections.abc import Sequence

from app_server.model.items import Image, Part, Text
from app_server.tools.base import ToolContext
from app_server.tools.masking import fit_text

MAX_IMAGES = 8


async def fit(parts: Sequence[Part], context: ToolContext) -> list[Part]:
    """All the text as one part within the model's limit, and then the images that it can take."""
    texts = [part.text for part in parts if isinstance(part, Text)]
    images = [part for part in parts if isinstance(part, Image)]
    kept = images[: MAX_IMAGES if context.dialect.images else 0]
    text = await fit_text(context, "\n".join(texts))
    if len(kept) < len(images):
        text += f"\n[{len(images) - len(kept)} image(s) cannot be shown to you.]"
    if not text and kept:
        return list(kept)
    return [Text(text=text or "(no output)"), *kept]
