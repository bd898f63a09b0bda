"""Photos as people have them give the pixels of the clean image."""

import io
import os
import struct

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from real_jax.data.images import photos, pixels
from real_jax.support.errors import UsageError

BLOCKS = np.random.RandomState(0).randint(20, 220, (5, 6, 3)).astype(np.uint8)
CLEAN = Image.fromarray(BLOCKS).resize((48, 40), Image.Resampling.NEAREST)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
GREY = CLEAN.convert("L")
DEEP = np.asarray(GREY).astype(np.uint16) * 257


def encoded(image, form, **options):
    photos._formats()  # Registers HEIF.
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def decoded(image, form, **options):
    return np.asarray(photos.load(encoded(image, form, **options), "photo"))


@pytest.mark.parametrize(
    ("form", "mode"),
    [
        *((form, "RGB") for form in ("PNG", "BMP", "TIFF", "WEBP", "PPM")),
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


def test_a_phones_jpeg_with_a_second_picture_gives_the_first():
    found = decoded(CLEAN, "MPO", save_all=True, append_images=[CLEAN.rotate(180)])
    np.testing.assert_array_equal(found, decoded(CLEAN, "JPEG"))


@pytest.mark.parametrize("form", ["TIFF", "PNG", "WEBP"])
def test_the_first_frame_is_the_photo(form):
    options = {"save_all": True, "append_images": [CLEAN.rotate(180)], "lossless": True}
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
        photos.load(content, "my.jpg")


@pytest.mark.parametrize("side", [16_001, 60_000])
def test_an_oversized_image_is_refused_by_its_header(side):
    header = bytearray(encoded(CLEAN, "BMP"))
    header[18:26] = side.to_bytes(4, "little") * 2
    with pytest.raises(UsageError, match="more than 256 megapixels"):
        photos.load(bytes(header), "huge.bmp")


def test_heic_without_the_extra_names_it(monkeypatch):
    content = encoded(CLEAN, "HEIF")
    monkeypatch.setattr(photos, "_formats", lambda: ["JPEG"])
    with pytest.raises(UsageError, match=r"real_jax\[heic\]"):
        photos.load(content, "IMG_1.HEIC")


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(UsageError, match="not a file"):
        photos.load(str(tmp_path / "pipe.jpg"))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("image", [GREY, CLEAN], ids=["grey", "colour"])
def test_fewer_bits_in_a_16_bit_file_keep_their_contrast(image, suffix, bits):
    deep = np.atleast_3d(image).astype(np.uint16)[..., ::-1] << bits - 8  # OpenCV's order.
    found = np.asarray(photos.load(cv2.imencode(suffix, deep)[1].tobytes()), int)
    assert np.abs(found - np.asarray(image.convert("RGB"))).max() <= (suffix == ".pnm")


def test_a_dark_8_bit_photo_stays_dark():
    dark = CLEAN.point(lambda value: value // 8)
    np.testing.assert_array_equal(decoded(dark, "PNG"), dark)


def test_a_16_bit_tiff_in_which_white_is_zero():
    found = decoded(Image.fromarray(65535 - DEEP), "TIFF", tiffinfo={262: 0})
    np.testing.assert_array_equal(found, GREY.convert("RGB"))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize("colours", [["white"], ["black"], ["grey"], ["white", "black"]])
def test_art_of_any_shade_shows_on_a_transparent_ground(mode, colours):
    icon = Image.new("RGBA", (30, 10))
    for place, colour in enumerate(colours, 1):
        icon.paste(colour, (10 * place, 0, 10 * place + 10, 10))
    ground, *art = decoded(icon.convert(mode), "PNG")[0, ::10, 0].astype(int)
    assert all(abs(shade - ground) > 100 for shade in art[: len(colours)])


def display_p3():
    """The sRGB profile, with Display P3's primaries."""
    profile = bytearray(SRGB)
    for tag, xyz in {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(value * 2**16) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize(
    ("form", "mode"), [("PNG", "RGB"), ("PNG", "RGBA"), ("PNG", "P"), ("TIFF", "RGB")]
)
def test_a_colour_profile_is_applied_once(form, mode):
    srgb_to_p3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
    linear = ((np.asarray(CLEAN) / 255 + 0.055) / 1.055) ** 2.4 @ srgb_to_p3.T
    p3 = Image.fromarray(np.rint(255 * (1.055 * linear ** (1 / 2.4) - 0.055)).astype(np.uint8))
    p3 = p3.convert(mode, palette=Image.Palette.ADAPTIVE)
    found = photos.load(encoded(p3, form, icc_profile=display_p3()))
    assert np.abs(decoded(p3, form) - np.asarray(CLEAN, int)).mean() > 5
    assert np.abs(np.asarray(found) - np.asarray(CLEAN, int)).mean() < 1
    np.testing.assert_array_equal(photos.load(found), found)


@pytest.mark.parametrize("profile", [SRGB, b"junk", bytes(1_500_000)], ids=len)
@pytest.mark.parametrize("image", [CLEAN, GREY], ids=["colour", "grey"])
def test_an_srgb_or_unusable_profile_changes_nothing(image, profile):
    np.testing.assert_array_equal(decoded(image, "PNG", icc_profile=profile), image.convert("RGB"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", range(14))
def test_a_mistyped_exif_field_does_not_stop_the_turn(kind):
    fields = [(274, 3, 1, b"\x06"), (282, kind, 3, b"72")]  # The orientation and the resolution.
    packed = b"".join(struct.pack("<HHI4s", *field) for field in fields)
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + packed + bytes(4)
    upright = photos.load(encoded(CLEAN, "JPEG", exif=exif))
    assert upright.size == photos.load(upright).size == (40, 48)


@pytest.mark.parametrize("exif", [b"no TIFF here", b"II*\0"])
def test_unreadable_exif_is_passed_over(exif):
    np.testing.assert_array_equal(decoded(CLEAN, "PNG", exif=b"Exif\0\0" + exif), CLEAN)


def test_only_a_jpeg_that_needs_no_correction_is_plain():
    def is_plain(**options):
        return pixels.is_plain(photos.open_header(io.BytesIO(encoded(CLEAN, "JPEG", **options))))

    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert is_plain() and is_plain(icc_profile=SRGB)
    assert not is_plain(icc_profile=display_p3()) and not is_plain(exif=exif)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["JPEG", "TIFF"])
def test_pillows_pixel_limit_neither_applies_nor_changes(monkeypatch, form):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert photos.load(encoded(CLEAN, form)).size == CLEAN.size
    assert Image.MAX_IMAGE_PIXELS == 100


def test_200_megapixels_are_allowed():
    header = bytearray(encoded(CLEAN, "BMP"))
    header[18:26] = struct.pack("<II", 16320, 12240)
    assert photos.open_header(io.BytesIO(header)).size == (16320, 12240)


def test_the_suffixes_of_cameras_and_scanners():
    assert all(map(photos.is_photo, ["DSC.HIF", "a.ppm", "a.pgm"]))
    assert not photos.is_photo("notes.txt")


def test_every_way_of_giving_a_photo_gives_the_same_one(tmp_path):
    CLEAN.save(path := tmp_path / "clean.png")
    content, array = path.read_bytes(), np.asarray(CLEAN)
    ways = [path, str(path), content, bytearray(content), io.BytesIO(content), CLEAN]
    ways += [Image.open(io.BytesIO(content)), array, array.astype(int), array / 255]
    assert {photos.identity(photos.load(way)) for way in ways} == {photos.identity(CLEAN)}


def test_identity_covers_every_pixel_and_the_size():
    blank = Image.new("RGB", (1200, 1000))
    marked = blank.copy()
    marked.putpixel((1199, 999), (0, 0, 1))
    assert len({*map(photos.identity, [blank, marked, Image.new("RGB", (1000, 1200))])}) == 3


@pytest.mark.parametrize(
    ("photo", "cause"),
    [
        (None, "a NoneType, and not a path"),
        (bytes(300_000), "no supported format"),
        ("A" * 300_000, "not a file"),
        (np.zeros((3, 40, 48), np.uint8), r"shape is \(3, 40, 48\)"),
        (np.zeros((0, 0, 3), np.uint8), "shape is"),
        (np.full((4, 4), 200.5), "floats from 0 to 1"),
        (np.full((4, 4), np.nan), "floats from 0 to 1"),
        (np.full((4, 4), -1), "range is unknown"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_photo_gets_a_short_error(photo, cause):
    with pytest.raises(UsageError, match=cause) as error:
        photos.load(photo)
    assert len(str(error.value)) < 400


def test_the_pixels_that_a_model_of_format_1_knows():
    def old(image, **options):
        return np.asarray(photos.load(encoded(image, "PNG", **options), as_format_1=True))

    np.testing.assert_array_equal(old(CLEAN, icc_profile=display_p3()), CLEAN)
    assert old(Image.fromarray(DEEP >> 6)).max() <= 3
    assert old(Image.new("RGBA", (4, 4), (255, 255, 255, 128))).min() == 255
