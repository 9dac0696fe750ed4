"""An image that viewers show despite a flaw."""

from io import BytesIO

from PIL import Image

from app_server.workspace.scaling import fit_image


def png(**options):
    Image.new("RGB", (2, 2), "red").save(file := BytesIO(), "PNG", **options)
    return file.getvalue()


def test_an_optional_part_with_a_wrong_checksum_is_left_out():
    whole = png(dpi=(72, 72))
    assert fit_image(whole).data == whole
    at = whole.index(b"pHYs") + 4
    assert fit_image(whole[:at] + b"\xff" + whole[at + 1 :]).data == png()
