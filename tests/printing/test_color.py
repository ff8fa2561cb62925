import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from aeropatch.errors import InputError
from aeropatch.jobs.printing import print_chart, print_patch
from aeropatch.patch import Origin, Patch
from aeropatch.printing.chart_photo import read_chart
from aeropatch.printing.palette import default_palette, load_palette, save_palette
from aeropatch.printing.proof import color_lattice, measured_proof, profile_proof
from aeropatch.settings.printing import PrintSettings
from aeropatch.threat import THREATS


@pytest.fixture
def dull_profile(tmp_path):
    """sRGB with each primary moved a third of the way to white."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    entries = (profile.index(tag) for tag in (b"rXYZ", b"gXYZ", b"bXYZ"))
    offsets = [struct.unpack_from(">I", profile, entry + 4)[0] + 8 for entry in entries]
    primaries = np.array([struct.unpack_from(">3i", profile, offset) for offset in offsets])
    for offset, primary in zip(offsets, primaries, strict=True):
        struct.pack_into(
            ">3i", profile, offset, *((2 * primary + primaries.mean(0)) // 3).astype(int)
        )
    (tmp_path / "dull.icc").write_bytes(profile)
    return tmp_path / "dull.icc"


@pytest.fixture
def chart(tmp_path, rasterise):
    return rasterise(print_chart(out=tmp_path / "chart.pdf").pdf, px_per_mm=4)[0]


def in_print(colors):
    """A printer that lifts black, and whose magenta ink leaks into blue."""
    return 30 + colors @ np.array([[1, 0, 0], [0, 1, 0.2], [0, 0, 0.8]]) * (210 / 255)


def photograph(page, path, turns=0, gain=1.0):
    """Askew on a dark table, in warm light that fades to one side."""
    height, width = page.shape[:2]
    corners = np.float32([(0, 0), (width, 0), (width, height), (0, height)])
    seen = np.float32([(150, 60), (880, 130), (960, 1240), (40, 1150)])
    mapping = cv2.getPerspectiveTransform(corners, seen)
    photo = cv2.warpPerspective(in_print(page), mapping, (1000, 1300), borderValue=(70, 50, 40))
    light = np.linspace(0.65, 0.95, 1000)[:, None] * (1, 0.93, 0.8) * gain
    photo = cv2.GaussianBlur(photo * light, (0, 0), 1)
    photo += np.random.default_rng(0).normal(0, 3, photo.shape)
    Image.fromarray(np.rot90(photo, turns).clip(0, 255).astype(np.uint8)).save(path, quality=92)
    return path


def test_the_default_palette_has_thirty_distinct_colors_short_of_the_extremes():
    palette = default_palette()
    assert np.unique(palette, axis=0).shape == (30, 3)
    assert 0.05 < palette.min() < palette.max() < 0.96


@pytest.mark.parametrize(
    "text",
    [
        "#ff0033\n#000000",
        "\ufeffR,G,B\r\n255,0,51\r\n0,0,0\r\n\r\n",
        "# inks\n1.0 0 0.2\n0\t0\t0",
        '"255";"0";"51";\n000000',
        "sep=;\r\n1,0;0;0,2\r\n0;0;0",
    ],
)
def test_palettes_read_the_same_however_they_are_written(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    np.testing.assert_allclose(load_palette(tmp_path / "p.csv"), [(1, 0, 0.2), (0, 0, 0)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "0 colours"),
        ("1,2", "line 1"),
        ("0,0,0\n300,0,0", "line 2"),
        ("nan,0,0", "line 1"),
        ("0.5,0.5,0.5\n200,0,0", "mixes"),
        ("# aeropatch palette 2\n#000000", "newer"),
    ],
)
def test_bad_palettes_are_refused(tmp_path, text, message):
    (tmp_path / "p.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        load_palette(tmp_path / "p.txt")


def test_a_saved_palette_loads_unchanged(tmp_path):
    save_palette(default_palette(), tmp_path / "p.txt")
    assert np.array_equal(load_palette(tmp_path / "p.txt"), default_palette())


def test_a_profile_dulls_only_what_is_out_of_its_gamut(dull_profile):
    colors = np.array([[(128, 128, 128), (150, 130, 120), (255, 0, 0)]], dtype=np.uint8)
    proofed = profile_proof(dull_profile)(colors)
    np.testing.assert_allclose(proofed[0, :2], colors[0, :2], atol=2)
    # The red primary is 7/9 red and 1/9 each of green and blue, in linear light.
    np.testing.assert_allclose(proofed[0, 2], (228, 94, 94), atol=2)
    assert np.ptp(load_palette(dull_profile), axis=1).max() < 0.6


def test_a_file_that_is_no_profile_is_refused(tmp_path):
    (tmp_path / "p.icc").write_text("hello")
    with pytest.raises(InputError, match=r"p\.icc as an ICC profile"):
        load_palette(tmp_path / "p.icc")


def test_the_proof_is_a_patch_with_the_same_threat(tmp_path, dull_profile):
    red = np.tile(np.uint8([255, 0, 0, 255]), (4, 4, 1))
    patch, settings = (
        Patch((red,), Origin(threat=THREATS["roof"])),
        PrintSettings(profile=dull_profile),
    )
    done = print_patch(patch, settings, out=tmp_path / "a.pdf")
    proof = Patch.load(done.proof)
    assert proof.origin.threat == THREATS["roof"]
    assert proof.pieces[0][..., 1].min() > 80
    assert np.array_equal(load_palette(done.palette), load_palette(dull_profile))


@pytest.mark.parametrize("turns", range(4))
def test_a_photograph_of_the_chart_gives_the_printers_colors(tmp_path, chart, turns):
    read = read_chart(photograph(chart, tmp_path / "photo.jpg", turns))
    np.testing.assert_allclose(read, in_print(color_lattice()), atol=7)
    others = np.random.default_rng(0).integers(256, size=(9, 9, 3), dtype=np.uint8)
    np.testing.assert_allclose(measured_proof(read)(others), in_print(others), atol=7)


def test_unusable_photographs_are_refused(tmp_path, chart):
    covered = chart.copy()
    covered[:250, :150] = 255
    grey = chart.mean(-1, keepdims=True).repeat(3, -1)
    for page, gain, message in (
        (covered, 1, "3 of"),
        (grey, 1, "colour"),
        (chart, 2, "overexposed"),
    ):
        with pytest.raises(InputError, match=message):
            read_chart(photograph(page, tmp_path / "photo.jpg", gain=gain))


def test_the_command_turns_a_photograph_into_a_palette(cli, tmp_path, chart):
    photo, out = photograph(chart, tmp_path / "photo.jpg"), tmp_path / "palette.txt"
    assert cli("print", "--chart-photo", photo, "--out", out, "--json").json["colors"] == 216
    assert load_palette(out).min() == pytest.approx(30 / 255, abs=0.03)
