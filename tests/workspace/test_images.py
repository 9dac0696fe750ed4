"""Images reach the model whole, scaled with a note, or not at all and with the cause."""

import base64
import json
import random
import re
import struct
import zlib
from io import BytesIO

import pytest
from PIL import Image

from app_server.workspace.scaling import MAX_SENT_BYTES, fit_image
from protocol.conformance.mcp_fixture import McpFixture, ready_thread, tool
from protocol.conformance.replies import call


def encoded(image, kind="PNG", **options):
    file = BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def claiming(width, height):
    """A tiny PNG whose header claims this size."""
    data = encoded(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def noise(mode, side):
    return Image.frombytes(mode, (side, side), random.Random(1).randbytes(len(mode) * side * side))


def reopened(data):
    return Image.open(BytesIO(fit_image(data).data))


def test_every_way_in_scales_an_image_and_says_so(rig):
    data = encoded(Image.new("RGB", (1280, 9000), "white"))
    text = base64.b64encode(data).decode()
    url = f"data:image/png;base64,{text}"
    path = str(rig.write("page.png", data))
    result = {"content": [{"type": "image", "data": text, "mimeType": "image/png"}]}
    docs = McpFixture(rig, "docs", [tool("look")], result=result)
    content = [{"type": "inputImage", "imageUrl": url}]
    rig.server.answers["item/tool/call"] = {"contentItems": content, "success": True}
    shoot = {"name": "shoot", "description": "Shoots.", "inputSchema": {"type": "object"}}
    rig.model.script([call("view_image", {"path": path}), call("shoot", {}), docs.use("look", "c")])
    thread = ready_thread(rig, docs, dynamicTools=[shoot])
    thread.run([{"type": "image", "url": url}, {"type": "localImage", "path": path}])
    output = [{"type": "input_image", "image_url": url}]
    thread.run([], toolOutput={"name": "shoot", "output": output})

    sent = json.dumps(rig.model.last.input)
    images = [base64.b64decode(each) for each in re.findall(r'data:image/png;base64,([^"]+)', sent)]
    assert [Image.open(BytesIO(each)).size for each in images] == [(284, 2000)] * 6
    assert sent.count("scaled from 1280x9000 to 284x2000") == 6


def test_a_bad_image_is_refused_with_the_cause(rig):
    cut = encoded(noise("RGB", 64))[:-2000]
    rig.write("cut.png", cut)
    rig.write("bomb.png", claiming(50_000, 50_000))
    rig.model.script([call("view_image", {"path": f"{x}.png"}, call_id=x) for x in ("cut", "bomb")])
    thread = rig.thread().run().thread
    assert "The image is damaged" in rig.model.last.output("cut")
    assert "85 megapixels" in rig.model.last.output("bomb")
    inline = {"type": "image", "url": f"data:image/png;base64,{base64.b64encode(cut).decode()}"}
    for given in (inline, {"type": "localImage", "path": "cut.png"}):
        error = rig.server.refusal("turn/start", threadId=thread.id, input=[given])
        assert "The image is damaged" in error["message"]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_an_image_is_changed_only_if_it_does_not_fit(kind):
    fits = encoded(Image.new("RGB", (2000, 10)), kind)
    assert fit_image(fits)[:2] == (fits, kind)
    assert reopened(encoded(Image.new("RGB", (4000, 10)), kind)).size == (2000, 5)
    with pytest.raises(OSError, match="damaged"):
        fit_image(encoded(noise("RGB", 64), kind)[:-500])


@pytest.mark.parametrize("size", [(9300, 9300), (60_000, 60_000), (1, 200_000)])
def test_a_bomb_is_refused_by_its_header(size):
    with pytest.raises(OSError, match="Too large to decode"):
        fit_image(claiming(*size))


@pytest.mark.parametrize(
    ("mode", "kind", "colour", "meant"),
    [
        ("1", "PNG", 1, (255, 255, 255, 255)),
        ("P", "PNG", (9, 8, 7), (9, 8, 7, 255)),
        ("LA", "PNG", (0, 0), (0, 0, 0, 0)),
        ("I;16", "PNG", 0x8000, (128, 128, 128, 255)),
        ("CMYK", "JPEG", (0, 0, 0, 255), (0, 0, 0, 255)),
    ],
)
def test_scaling_keeps_colours(mode, kind, colour, meant):
    scaled = reopened(encoded(Image.new(mode, (5000, 1), colour), kind))
    assert (scaled.size, scaled.convert("RGBA").getpixel((0, 0))) == ((2000, 1), meant)


def test_a_heavy_image_is_compressed():
    fitted = fit_image(encoded(noise("RGB", 2000), compress_level=0))
    assert (fitted.format, fitted.size) == ("JPEG", (2000, 2000))
    assert len(fitted.data) <= MAX_SENT_BYTES


def test_a_photograph_stays_upright():
    exif = Image.Exif()
    exif[0x0112] = 6  # Turned by a quarter.
    assert reopened(encoded(Image.new("RGB", (4000, 100)), "JPEG", exif=exif)).size == (50, 2000)


def test_an_animation_gives_its_first_frame():
    red, blue = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    data = encoded(red, "GIF", save_all=True, append_images=[blue])
    assert fit_image(data).was_animated
    assert (reopened(data).n_frames, reopened(data).getpixel((0, 0))) == (1, (255, 0, 0))
