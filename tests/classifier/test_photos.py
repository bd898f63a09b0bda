"""Photos as people have them give the pixels of the clean image."""

import io
import os

import numpy as np
import pytest
from etils import epath
from PIL import ExifTags, Image

from real_jax.data.images import photos
from real_jax.models.preprocessing import Preprocessing
from real_jax.support.errors import UsageError
from tests.classifier.samples import photo

CLEAN = photo("red", 0)
GREY = CLEAN.convert("L")
DEEP = np.asarray(GREY).astype(np.uint16) * 257


def encoded(image, form, **options):
    photos._formats()  # Registers HEIF.
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def decoded(image, form, **options):
    return np.asarray(photos.decode(encoded(image, form, **options), "photo"))


@pytest.mark.parametrize(
    ("form", "mode"),
    [
        *((form, "RGB") for form in ("PNG", "BMP", "TIFF", "WEBP")),
        *((form, "RGBA") for form in ("PNG", "TIFF", "WEBP")),
        *((form, "P") for form in ("PNG", "BMP", "GIF")),
        ("TIFF", "CMYK"),
    ],
)
def test_lossless_colour(form, mode):
    image = CLEAN.convert(mode, palette=Image.Palette.ADAPTIVE)
    np.testing.assert_array_equal(decoded(image, form, lossless=True), CLEAN)


@pytest.mark.parametrize("form", ["PNG", "TIFF"])
@pytest.mark.parametrize(
    "image", [GREY, GREY.convert("LA"), Image.fromarray(DEEP), Image.fromarray(DEEP.astype(">u2"))]
)
def test_grey(form, image):
    np.testing.assert_array_equal(decoded(image, form), GREY.convert("RGB"))


@pytest.mark.parametrize(("form", "mode"), [("JPEG", "RGB"), ("JPEG", "CMYK"), ("HEIF", "RGB")])
def test_lossy(form, mode):
    pixels = decoded(CLEAN.convert(mode), form, quality=100, subsampling=0, chroma=444)
    assert np.abs(pixels - np.asarray(CLEAN, int)).mean() < 2


@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP", "JPEG", "HEIF"])
@pytest.mark.parametrize(("orientation", "turn"), [(6, "ROTATE_90"), (2, "FLIP_LEFT_RIGHT")])
def test_exif_orientation_is_applied_once(form, orientation, turn):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {"lossless": True, "subsampling": 0, "chroma": 444}
    options |= {} if form == "TIFF" else {"quality": 100}
    pixels = decoded(CLEAN.transpose(Image.Transpose[turn]), form, exif=exif.tobytes(), **options)
    assert np.abs(pixels - np.asarray(CLEAN, int)).mean() < 2


def test_what_lies_under_transparency_does_not_count():
    cutout, wanted = np.array(CLEAN.convert("RGBA")), np.array(CLEAN)
    cutout[:10, :, 3], wanted[:10] = 0, 255
    np.testing.assert_array_equal(decoded(Image.fromarray(cutout), "PNG"), wanted)


@pytest.mark.parametrize("form", ["TIFF", "PNG", "WEBP"])
def test_the_first_frame_is_the_photo(form):
    options = {"save_all": True, "append_images": [photo("blue", 0)], "lossless": True}
    np.testing.assert_array_equal(decoded(CLEAN, form, **options), CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (encoded(CLEAN, "JPEG")[:-100], "truncated"),
        (encoded(CLEAN, "EPS"), "no supported format"),
        (encoded(GREY.convert("F"), "TIFF"), "range is unknown"),
        (encoded(Image.new("L", (1, 101)), "PNG"), "100 times"),
    ],
    ids=["empty", "cut", "postscript", "float", "strip"],
)
def test_refusals_name_the_file_and_the_cause(content, cause):
    with pytest.raises(UsageError, match=f"^my.jpg .*{cause}"):
        photos.decode(content, "my.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_an_oversized_image_is_refused_by_its_header(side):
    header = bytearray(encoded(CLEAN, "BMP"))
    header[18:26] = side.to_bytes(4, "little") * 2
    with pytest.raises(UsageError, match="more than 160 megapixels"):
        photos.decode(bytes(header), "huge.bmp")


def test_heic_without_the_extra_names_it(monkeypatch):
    content = encoded(CLEAN, "HEIF")
    monkeypatch.setattr(photos, "_formats", lambda: ["JPEG"])
    with pytest.raises(UsageError, match=r"real_jax\[heic\]"):
        photos.decode(content, "IMG_1.HEIC")


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(UsageError, match="not a file"):
        photos.read(str(tmp_path / "pipe.jpg"))


def test_finding_photos(tmp_path):
    wanted = ["a/1.JPG", "a/deep/er/2.Tiff"]
    clutter = ["a/._1.JPG", "a/Thumbs.db", "a/.git/3.png", "a/@eaDir/4.jpg", "__MACOSX/a/1.JPG"]
    for name in [*wanted, *clutter, "a/notes.txt", "../outside/5.png"]:
        (tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "root" / name).touch()
    root = tmp_path / "root"
    for link, target in {"b": "../outside", "a/more": "../b", "a/loop": ".", "a/up": ".."}.items():
        (root / link).symlink_to(target)
    assert photos.find_classes(epath.Path(root)) == {
        "a": [f"{root}/{name}" for name in (*wanted, "a/more/5.png")],
        "b": [f"{root}/b/5.png"],
    }


@pytest.mark.parametrize("parent", ["bucket/a", "gs://bucket/a"])
def test_paths_in_a_bucket_keep_their_scheme(monkeypatch, parent):
    folder = epath.Path("gs://bucket/a")
    monkeypatch.setattr(type(folder), "walk", lambda _: [(epath.Path(parent), [], ["1.png"])])
    assert photos.find_photos(folder) == ["gs://bucket/a/1.png"]


@pytest.mark.parametrize(("crop", "left"), [("round", 2), ("floor", 1)])
def test_where_an_uneven_crop_starts(crop, left):
    pixels = np.asarray(photo("red", 0, size=(7, 4)))
    fitted = Preprocessing(4, 4, (0,), (1,), crop=crop).fit(Image.fromarray(pixels))
    np.testing.assert_array_equal(fitted, pixels[:, left : left + 4])
