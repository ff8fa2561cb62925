"""Pixels and ground resolution, whatever the file."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngImageFile
from rasterio.enums import ColorInterp

from aeropatch.data import load_dataset, open_image
from aeropatch.errors import InputError
from aeropatch.sample import Region
from tests.data import writers as w

PIXELS = w.scene("a", 0).pixels
BANDS = PIXELS.transpose(2, 0, 1)


def assert_shows(path, expected, tolerance=0):
    image = open_image(path)
    assert (image.height, image.width, 3) == expected.shape
    assert np.abs(image.read().astype(int) - expected).max() <= tolerance
    assert (image.read(Region(7, 11, 50, 40)) == image.read()[11:51, 7:57]).all()


def save_turned(path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(path, exif=exif)
    return path


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_modes_match_pillow(tmp_path, mode, suffix):
    picture = Image.fromarray(PIXELS).convert(mode)
    picture.save(path := tmp_path / f"a{suffix}")
    assert_shows(path, np.asarray(picture.convert("RGB")))


@pytest.mark.parametrize("kind", ["PNG", "BMP", "WEBP", "JPEG2000", "TIFF"])
def test_contents_decide_the_format(tmp_path, kind):
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", kind, lossless=True)
    assert_shows(tmp_path / "a.jpg", PIXELS)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_matches_pillow(tmp_path, orientation, suffix):
    path = save_turned(tmp_path / f"a{suffix}", orientation)
    with path.open("rb") as file:
        assert_shows(path, np.asarray(ImageOps.exif_transpose(Image.open(file))))


@pytest.mark.parametrize("orientation", range(5, 9))
def test_labels_drawn_on_stored_pixels_turn_with_them(tmp_path, orientation):
    save_turned(tmp_path / "a.png", orientation)
    w.put(tmp_path / "a.xml", w.voc_text(w.scene("a", 0)))
    sample = load_dataset(tmp_path).samples[0]
    (left, top), (right, bottom) = sample.labels.corners[0, ::2].astype(int)
    assert (sample.image.read()[top:bottom, left:right] == (255, 0, 0)).all()


@pytest.mark.parametrize(
    ("factor", "dtype"),
    [(257, "uint16"), (256, "uint16"), (16, "uint16"), (1, "int16"), (1 / 255, "float32")],
)
def test_deep_pixels_give_the_8_bit_picture(tmp_path, factor, dtype):
    assert_shows(w.put_tiff(tmp_path / "a.tif", (BANDS * float(factor)).astype(dtype)), PIXELS, 1)


def test_16_bit_png(tmp_path):
    grey = PIXELS[..., 0]
    assert_shows(w.put(tmp_path / "a.png", grey.astype(np.uint16) * 16), np.dstack([grey] * 3), 1)


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("uint16", 65535), ("float32", np.nan), ("int16", -9999)]
)
def test_nodata_is_black_and_does_not_set_the_brightness(tmp_path, dtype, nodata):
    bands, expected = BANDS.astype(dtype) * 8, PIXELS.copy()
    bands[:, 70:], expected[70:] = nodata, 0
    assert_shows(w.put_tiff(tmp_path / "a.tif", bands, nodata=nodata), expected, 1)


@pytest.mark.parametrize("by", ["descriptions", "colorinterp"])
def test_named_bands_are_found_among_others(tmp_path, by):
    path = w.put_tiff(tmp_path / "a.tif", BANDS[[0, 2, 1, 0, 1]], photometric="minisblack")
    names = ("undefined", "blue", "green", "red", "undefined")
    with rasterio.open(path, "r+") as file:
        setattr(file, by, names if by == "descriptions" else [ColorInterp[name] for name in names])
    assert_shows(path, PIXELS)


def test_choices_of_bands_and_depth_are_stated(tmp_path):
    w.put_tiff(tmp_path / "a.tif", BANDS[[0, 1, 2, 0, 1]].astype(np.uint16))
    assert load_dataset(tmp_path).notes == (
        "Scaled 1 image from uint16 to 8 bits (a.tif).",
        "Read bands 1, 2 and 3 as RGB in 1 image of 5 bands (a.tif).",
    )


MERCATOR_60_NORTH = 6378137 * math.log(math.tan(math.radians(75)))


@pytest.mark.parametrize(
    ("crs", "transform", "gsd_m"),
    [
        (w.UTM, w.GRID, 0.5),
        (w.UTM, rasterio.Affine(0.4, 0.3, 500_000, 0.3, -0.4, 5_000_000), 0.5),
        ("EPSG:2263", rasterio.Affine(1, 0, 1e6, 0, -1, 2e5), 0.3048),
        ("EPSG:3857", rasterio.Affine(1, 0, 0, 0, -1, MERCATOR_60_NORTH), 0.5),
        ("EPSG:4326", rasterio.Affine(2e-5, 0, 10, 0, -1e-5, 60), 1.115),
        (None, w.GRID, None),
    ],
)
def test_ground_resolution_is_in_true_metres(tmp_path, crs, transform, gsd_m):
    sample = load_dataset(w.put_tiff(tmp_path / "a.tif", BANDS, crs, transform)).samples[0]
    assert sample.gsd_m == (gsd_m and pytest.approx(gsd_m, rel=0.003))


def test_regions_do_not_decode_the_file_again(tmp_path, monkeypatch):
    image, decodes, load_end = (
        open_image(w.put(tmp_path / "a.png", PIXELS)),
        [],
        PngImageFile.load_end,
    )
    monkeypatch.setattr(PngImageFile, "load_end", lambda file: decodes.append(load_end(file)))
    for left in range(20):
        image.read(Region(left, 0, 32, 32))
    assert len(decodes) == 1


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_threads_read_the_same_pixels(tmp_path, suffix):
    images = [open_image(w.put(tmp_path / f"{n}{suffix}", w.texture(n))) for n in range(6)]
    with ThreadPoolExecutor(4) as pool:
        regions = pool.map(lambda n: images[n % 6].read(Region(n, 0, 32, 32)), range(48))
    for n, region in enumerate(regions):
        assert (region == w.texture(n % 6)[:32, n : n + 32]).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp"])
def test_scenes_past_pillows_own_limit_open(tmp_path, monkeypatch, suffix):
    path = w.put(tmp_path / f"a{suffix}", PIXELS)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert open_image(path).read().shape == PIXELS.shape
    assert Image.MAX_IMAGE_PIXELS == 1000


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp"])
def test_damaged_images_give_pixels_or_our_error(tmp_path, suffix):
    path = w.put(tmp_path / f"a{suffix}", PIXELS[:32, :32])
    clean, rng = path.read_bytes(), random.Random(0)
    for damaged in (b"", b"<html>", clean[: len(clean) // 2]):
        with pytest.raises(InputError, match=path.name):
            open_image(w.put(path, damaged)).read()
    for _ in range(40):
        content = bytearray(clean)
        content[rng.randrange(min(200, len(clean)))] = rng.randrange(256)
        with suppress(InputError):
            assert open_image(w.put(path, bytes(content))).read(Region(0, 0, 1, 1)).shape == (
                1,
                1,
                3,
            )
