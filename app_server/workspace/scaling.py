"""Decode an image, and bring it within what every provider takes.

This imports Pillow and can take seconds, so it is loaded on first use and run in a worker thread.
"""

import zlib
from io import BytesIO
from typing import NamedTuple

from PIL import Image, ImageOps, UnidentifiedImageError

# The strictest limits are Anthropic's: 2,000 pixels a side once a request has over 20 images, which
# a thread may come to have, and 5 MB of base64.
MAX_SIDE = 2000
MAX_SENT_BYTES = 3_750_000
# A small file can claim a size that would fill the memory, so these are checked before decoding.
MAX_DECODED_PIXELS = 85_000_000
MAX_DECODED_SIDE = 100_000

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_TOO_LARGE = (
    f"Too large to decode: the limits are {MAX_DECODED_PIXELS // 1_000_000} megapixels, and "
    f"{MAX_DECODED_SIDE:,} pixels a side"
)


class Fitted(NamedTuple):
    data: bytes
    format: str
    size: tuple[int, int]
    original_size: tuple[int, int]
    was_animated: bool = False


def fit_image(data: bytes) -> Fitted:
    """An image that fits is returned as it came. Raises `OSError`, with the cause in `strerror`."""
    data = _without_damaged_notes(data)
    try:
        with Image.open(BytesIO(data), formats=_FORMATS) as image:
            if (
                image.width * image.height > MAX_DECODED_PIXELS
                or max(image.size) > MAX_DECODED_SIDE
            ):
                raise Image.DecompressionBombError
            return _fit(image, data)
    except Image.DecompressionBombError:
        raise OSError(0, _TOO_LARGE) from None
    except UnidentifiedImageError:
        raise OSError(0, "Not a PNG, JPEG, GIF or WebP image, or a damaged one") from None
    except Exception as error:  # Pillow's decoders raise many kinds of error over bad bytes.
        raise OSError(0, f"The image is damaged ({error})") from None


def _without_damaged_notes(data: bytes) -> bytes:
    """Viewers pass over an optional part of a PNG that has a wrong checksum, but Pillow refuses."""
    if not data.startswith(_PNG_SIGNATURE):
        return data
    kept, at = [_PNG_SIGNATURE], len(_PNG_SIGNATURE)
    while at < len(data) and data[at + 4 : at + 8] != b"IDAT":
        chunk = data[at : at + 12 + int.from_bytes(data[at : at + 4])]
        is_optional = chunk[4:5].islower()
        if not is_optional or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        at += len(chunk)
    return b"".join([*kept, data[at:]])


def _fit(image: Image.Image, data: bytes) -> Fitted:
    # A camera's MPO file is a JPEG with further pictures, such as a preview, at its end.
    kind = "JPEG" if image.format == "MPO" else str(image.format)
    animated = kind != "JPEG" and getattr(image, "is_animated", False)
    image.load()
    if max(image.size) <= MAX_SIDE and len(data) <= MAX_SENT_BYTES and not animated:
        return Fitted(data, kind, image.size, image.size)
    ImageOps.exif_transpose(image, in_place=True)  # The new file has no tag to say which way is up.
    original_size = image.size
    image = _in_plain_colours(image)
    image.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
    # PNG keeps a screenshot's text sharp. What is too large as PNG is like a photograph.
    if kind != "JPEG" and len(data := _encoded(image, "PNG")) <= MAX_SENT_BYTES:
        return Fitted(data, "PNG", image.size, original_size, animated)
    opaque = Image.new("RGB", image.size, "white")
    opaque.paste(image, mask=image if image.mode == "RGBA" else None)
    # At this size and quality, even noise stays within the limit.
    return Fitted(_encoded(opaque, "JPEG", quality=75), "JPEG", image.size, original_size, animated)


def _in_plain_colours(image: Image.Image) -> Image.Image:
    """Pillow scales a palette by dropping pixels, and converts 16-bit grey by clipping it."""
    if image.mode == "I;16":
        image = image.point(lambda value: value / 256)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _encoded(image: Image.Image, kind: str, **options: int) -> bytes:
    file = BytesIO()
    image.save(file, kind, icc_profile=None, **options)
    return file.getvalue()
