import itertools
import re
import subprocess

import numpy as np
import pikepdf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aeropatch.errors import InputError
from aeropatch.jobs.printing import print_patch
from aeropatch.patch import Origin, Patch
from aeropatch.printing.layout import PrintedPiece, tiles_of
from aeropatch.settings.printing import PrintSettings, lengths_mm
from aeropatch.threat import THREATS


def reddish(width, height, seed=0):
    """Random, but never grey, so that it stands out from paper and marks."""
    low, high = (200, 0, 0, 255), (256, 120, 120, 256)
    return np.random.default_rng(seed).integers(low, high, (height, width, 4)).astype(np.uint8)


def patch_for(name):
    pieces = (reddish(*piece.pixels, seed) for seed, piece in enumerate(THREATS[name].pieces))
    return Patch(tuple(pieces), Origin(threat=THREATS[name]))


def printed(tmp_path, patch, **settings):
    return print_patch(patch, PrintSettings(**settings), out=tmp_path / "out.pdf").pdf


def trims_mm(pdf):
    with pikepdf.open(pdf) as opened:
        boxes = np.array([[float(value) for value in page.TrimBox] for page in opened.pages])
    return (boxes[:, 2:] - boxes[:, :2]) * 25.4 / 72


def inked(page):
    """The rectangle around everything red."""
    red = page[..., 0] // 2 > page[..., 1] // 2 + 20
    rows, columns = (np.flatnonzero(red.any(axis)) for axis in (1, 0))
    return page[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def at_pixel_centers(drawing, picture):
    rows, columns = (
        ((np.arange(count) + 0.5) * length / count).astype(int)
        for count, length in zip(picture.shape[:2], drawing.shape[:2], strict=True)
    )
    return drawing[rows][:, columns]


def text_of(pdf):
    run = subprocess.run(["pdftotext", pdf, "-"], check=True, capture_output=True, encoding="utf-8")
    return run.stdout.split("\f")[:-1]


@pytest.mark.parametrize(("width", "height"), [(3200, 200), (297.3, 211.7), (20, 35)])
def test_a_page_measures_true_and_shows_the_picture(tmp_path, rasterise, width, height):
    picture = reddish(min(int(width / 8), 400), 12)
    pdf = printed(tmp_path, Patch((picture,)), size=f"{width}x{height}mm")
    (page,) = rasterise(pdf, px_per_mm=4)
    artwork = inked(page)
    np.testing.assert_allclose(trims_mm(pdf), [(width, height)], atol=0.001)
    np.testing.assert_allclose(np.divide(artwork.shape[1::-1], 4), (width, height), atol=0.5)
    np.testing.assert_allclose(at_pixel_centers(artwork, picture), picture[..., :3], atol=2)


def test_the_ruler_is_100_mm_long(tmp_path, rasterise):
    (page,) = rasterise(printed(tmp_path, Patch((reddish(4, 4),)), size="30mm"), px_per_mm=10)
    dark = np.pad(page.max(-1) < 128, ((0, 0), (1, 1)))
    runs = np.diff(np.flatnonzero(np.diff(dark.ravel())))[::2]
    assert runs.max() / 10 == pytest.approx(100, abs=0.3)


@pytest.mark.parametrize(("paper", "overlap"), [("A4", 0), ("letter", 10), ("200x400mm", 25)])
def test_tiles_reassemble_into_the_patch(tmp_path, rasterise, paper, overlap):
    picture, per_mm = reddish(30, 21), 4
    pdf = printed(tmp_path, Patch((picture,)), size="600x420mm", paper=paper, overlap_mm=overlap)
    (_, *pages), (assembly_map, *labels) = rasterise(pdf, per_mm), text_of(pdf)
    step_mm = trims_mm(pdf)[1][::-1] - overlap
    whole = np.zeros((425 * per_mm, 605 * per_mm, 3), dtype=np.uint8)
    for number, (page, label) in enumerate(zip(pages, labels, strict=True), start=1):
        name = re.search(rf"Sheet {number} of {len(pages)}, (R(\d+)C(\d+))", label)
        top, left = ((np.array([int(name[2]), int(name[3])]) - 1) * step_mm * per_mm).astype(int)
        tile = inked(page)
        whole[top : top + len(tile), left : left + tile.shape[1]] = tile
        assert name[1] in assembly_map
    whole = inked(whole)
    np.testing.assert_allclose(np.divide(whole.shape[:2], per_mm), (420, 600), atol=0.5)
    expected = picture[..., :3].repeat(20 * per_mm, 0).repeat(20 * per_mm, 1)
    wrong = np.abs(whole[:1678, :2398].astype(np.int16) - expected[:1678, :2398]).max(-1) > 2
    within_half_mm_of_an_edge = np.isin(np.arange(2398) % 80, (0, 1, 78, 79))
    assert not wrong[~within_half_mm_of_an_edge[:1678]][:, ~within_half_mm_of_an_edge].any()


def test_a_strip_of_3200_mm_tiles_over_a4(tmp_path):
    trims = trims_mm(printed(tmp_path, Patch((reddish(400, 25),)), size="3.2x0.2m", paper="A4"))[1:]
    assert trims[:, 0].sum() - 10 * (len(trims) - 1) == pytest.approx(3200, abs=0.01)
    np.testing.assert_allclose(trims[:, 1], 200, atol=0.01)


@given(st.floats(1, 3000), st.floats(100, 400), st.floats(0, 50))
def test_tiles_cover_the_piece_and_none_is_needless(length, window, overlap):
    piece = PrintedPiece("", reddish(7, 3), (length, 50))
    areas = [tile.area for tile in tiles_of(piece, (window, 100), overlap)]
    assert (areas[0].left, areas[-1].right) == pytest.approx((0, length))
    for one, following in itertools.pairwise(areas):
        assert one.right - following.left == pytest.approx(overlap, abs=1e-6)
        assert one.right < length


@pytest.mark.parametrize(
    ("threat", "settings", "expected"),
    [
        ("roof", {}, [(1189, 841)]),
        ("around", {}, [(3200, 200)] * 3),
        ("around", {"scale": "1:20"}, [(160, 10)] * 3),
        ("roof", {"size": "2.378m"}, [(2378, 1682)]),
        ("on", {"object_size": "10x5m"}, [(2000, 2000)]),
        ("on", {"threat": "around"}, [(3200, 200)] * 3),
    ],
)
def test_sizes_come_from_the_threat(tmp_path, threat, settings, expected):
    pdf = printed(tmp_path, patch_for(threat), **settings)
    np.testing.assert_allclose(trims_mm(pdf), expected, atol=0.001)


def test_the_map_says_where_each_piece_goes(tmp_path, rasterise):
    pdf = printed(tmp_path, patch_for("around"), paper="A3", object_size="4x2m")
    left, _, end = text_of(pdf)[:3]
    assert "0 mm right and 1600 mm up" in left
    assert "2600 mm right and 0 mm down" in end


def test_a_shape_is_outlined_and_what_is_cut_away_stays_white(tmp_path, rasterise):
    picture = reddish(10, 10)
    picture[:5, :5, 3] = 0
    (page,) = rasterise(printed(tmp_path, Patch((picture,)), size="100mm"), px_per_mm=10)
    artwork = inked(page)
    assert artwork[:490, :490].min() == 255
    assert artwork[250, 490:502].max(-1).min() < 100
    assert artwork[250, 502:, 0].min() >= 198


@pytest.mark.parametrize("control", ["grey", "noise"])
def test_a_control_keeps_the_shape_and_says_what_it_is(tmp_path, rasterise, control):
    picture = reddish(10, 10)
    picture[:5, :5, 3] = 0
    pdf = printed(tmp_path, Patch((picture,)), size="100mm", control=control)
    colors = at_pixel_centers(rasterise(pdf, 1)[0][10:110, 10:110], picture)
    assert colors[:5, :5].min() == 255
    assert colors[5:].mean((0, 1)) == pytest.approx([128] * 3, abs=25)
    assert (colors[5:].std() > 50) == (control == "noise")
    assert f"{control.title()} control" in text_of(pdf)[0]


def test_names_stay_text(tmp_path, rasterise):
    name = r"é) Tj 0 0 99 99 re f \ 屋"
    threat = THREATS["roof"].replace(pieces=[THREATS["roof"].pieces[0].replace(name=name)])
    pdf = printed(tmp_path, Patch((reddish(4, 4),), Origin(threat=threat)), scale="1:10")
    assert name[:-1] in text_of(pdf)[0]
    with pikepdf.open(pdf) as opened, opened.open_outline() as outline:
        assert name in outline.root[0].title


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "--size"),
        ({"size": "6x1m"}, r"5\.08 m.*--paper"),
        ({"size": "900m", "paper": "A4"}, "over 2000 sheets"),
        ({"size": "1m", "paper": "A5", "overlap_mm": 100}, "--overlap-mm"),
        ({"size": "1m", "paper": "5x5cm"}, "--paper"),
        ({"size": "1m", "scale": "1:5000"}, r"under 0\.5 mm"),
    ],
)
def test_what_cannot_be_printed_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        printed(tmp_path, patch_for("on"), **settings)
    assert not (tmp_path / "out.pdf").exists()


def test_sizes_are_read_in_any_unit():
    assert lengths_mm("12 X 8 in") == pytest.approx((304.8, 203.2))
    assert lengths_mm(".5m") == (500,)


def test_the_command_prints_and_keeps_an_earlier_file(cli, tmp_path):
    patch_for("roof").save(tmp_path / "patch.png")
    (tmp_path / "a.pdf").write_text("earlier")
    run = cli("print", tmp_path / "patch.png", "--out", tmp_path / "a.pdf", "--json")
    assert run.json["pieces_mm"] == [["roof", 1189, 841]]
    assert (tmp_path / "a-previous-1/a.pdf").read_text() == "earlier"


@pytest.mark.parametrize(
    "option",
    [("--size", "300"), ("--size", "0x3m"), ("--paper", "A9"), ("--scale", "18"), ("--chart",)],
)
def test_the_command_explains_bad_options(cli, tmp_path, option):
    run = cli("print", "patch.png", *option, "--out", tmp_path / "a.pdf")
    assert run.status == 2
    assert option[-1] in run.err
