import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from real_jax.data.images.decoding import Original
from real_jax.data.images.jpeg import as_plain_jpeg
from tests.data.samples import encode, smooth


def sideways(image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encode(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


def cut(content, box, side=32):
    views = np.empty((1, side, side, 3), np.uint8)
    Original(content, "the file").cut(np.array([box]), views)
    return views[0].astype(int)


FORMS = {
    "rgb": encode,
    "progressive": lambda image: encode(image, progressive=True),
    "restart markers": lambda image: encode(image, restart_marker_rows=1),
    "grey": lambda image: encode(image.convert("L")),
    "cmyk": lambda image: encode(image.convert("CMYK")),
    "png": lambda image: encode(image.convert("RGBA"), "PNG"),
    "sideways": sideways,
    "trailing bytes": lambda image: encode(image) + b"\0\0",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "box", [(10, 20, 24, 30), (5, 9, 71, 90), (33, 50, 267, 350), (-8, 376, 32, 32)]
)
def test_a_crop_matches_pillows_in_silence(form, box, capfd):
    image, (top, left, height, width) = smooth(400, 300), box
    content = FORMS[form](image)
    image = image.convert("L").convert("RGB") if form == "grey" else image
    expected = image.crop((left, top, left + width, top + height))
    assert Original(content, "the file").size == (300, 400)
    error = np.abs(cut(content, box) - expected.resize((32, 32), Image.BILINEAR)).mean()
    assert error < 4  # Of 255: JPEG's loss, and edges that move by up to half a pixel of the view.
    assert capfd.readouterr().err == ""


def test_a_views_colours_follow_the_profile():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")
    content = encode(Image.new("RGB", (64, 64), (200, 40, 90)), icc_profile=swapped)
    assert np.abs(cut(content, (0, 0, 64, 64)) - (40, 200, 90)).max() < 6


def test_stopping_early_changes_no_pixel_of_imagenets_jpegs(shared_data, capfd):
    rng, shortened = np.random.default_rng(0), 0
    for path in sorted((shared_data / "imagenet-jpegs").iterdir()):
        jpeg = as_plain_jpeg(path.read_bytes())
        rows = int(rng.integers(1, jpeg.height))
        top, whole = jpeg.decode(1, rows), jpeg.decode(1, jpeg.height)
        np.testing.assert_array_equal(top[:rows], whole[:rows])
        shortened += len(top) < len(whole)
    assert shortened > 150 and capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_shrinking_does_not_alias(kind):
    noise = np.random.default_rng(0).integers(0, 256, (700, 700), np.uint8)
    assert cut(encode(Image.fromarray(noise), kind), (0, 0, 700, 700)).std() < noise.std() / 10
