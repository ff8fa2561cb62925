"""`check` finds each planted fault, and none in clean data."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from aeropatch.jobs.check import check
from aeropatch.jobs.check.sheet import COLORS
from aeropatch.settings.check import CheckSettings
from tests.data import writers as w
from tests.data.colors import ColorDetector


def write(root, **splits):
    for name, scenes in splits.items():
        w.write("voc", root / name, scenes)
    return root


def relabelled(scene, move):
    return replace(scene, objects=[(name, move(corners)) for name, corners in scene.objects])


@pytest.fixture
def clean(tmp_path):
    return write(tmp_path / "set", train=w.scenes(3), test=w.scenes(2, start=3))


def test_clean_data(cli, clean):
    found = cli("check", clean, "--detector", "tests.data.colors:ColorDetector", "--json").json
    assert (found["images"], found["objects"]) == (5, {"car": 15, "bus": 5})
    assert found["splits"]["test"] == {"images": 2, "objects": 8, "scenes": 2}
    assert (found["clean_recall"], found["warnings"], found["notes"]) == (1, [], [])
    sides = [np.ptp(s.objects[2][1], axis=0).prod() ** 0.5 for s in w.scenes(5)]
    assert found["sizes"]["bus"]["median_px"] == pytest.approx(np.median(sides), abs=0.06)
    assert "Found nothing" in cli("check", clean).out


def test_the_built_in_detector_has_a_name(cli, clean):
    assert "Add --detector" in cli("check", clean).out
    classes = cli("check", clean, "--detector", "builtin", "--json").json["detector"]["classes"]
    assert classes["car"]["detector_class"] == "car"


def test_recall_counts_missed_objects(tmp_path):
    scenes = w.scenes(2)
    scenes[0].objects.append(("car", w.corners(10, 90, 30, 110)))
    found = check(write(tmp_path, test=scenes), ColorDetector(), CheckSettings(target="car"))
    assert found.clean_recall == found.detector.classes["car"].recall == 6 / 7


def test_leaks_across_splits(clean):
    darker = replace(w.scene("copy", 0), pixels=w.scene("", 0).pixels // 4 * 3)
    write(clean, test=[darker, w.scene("P1__512__0___0", 7)], train=[w.scene("P1__512__9___0", 8)])
    pictures, scenes = check(clean).warnings
    assert "test/JPEGImages/copy.png = train/JPEGImages/site0a.png" in pictures
    assert "1 scene in more than one split" in scenes


def test_empty_labels(cli, clean):
    for file in (clean / "test").rglob("*.xml"):
        file.write_text("")
    found = cli("check", clean, "--json").json
    assert len(found["images_without_objects"]) == 2
    assert "2 empty label files" in found["notes"][0]
    assert "test split has no objects" in found["warnings"][0]


@pytest.mark.parametrize(
    ("move", "advice"),
    [
        (lambda c: c * (1, -1) + (0, w.HEIGHT), "mirrored top to bottom"),
        (lambda c: c + np.ptp(c, axis=0) / 2, "top-left corner were read as its center"),
        (lambda c: c + np.array([0, 41]), "contact sheet"),
    ],
)
def test_labels_that_do_not_line_up(clean, move, advice):
    write(clean, test=[relabelled(w.scene("site3a", 3), move)])
    found = check(clean, ColorDetector())
    assert found.detector.misaligned == ("test/JPEGImages/site3a.png",)
    assert advice in found.warnings[0]
    assert "recall is only 50%" in found.warnings[1]


def test_class_names_that_do_not_match(clean):
    (warning,) = check(clean, ColorDetector(("vehicle", "coach"))).warnings
    assert '--target "car=vehicle"' in warning
    settings = CheckSettings(target="car=vehicle")
    assert check(clean, ColorDetector(("vehicle", "coach")), settings).clean_recall == 1
    swapped = check(clean, ColorDetector(("bus", "car"))).warnings
    assert "labelled bus are mostly detected as car" in swapped[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--gsd", 0.5], "too small"),
        (["--gsd", 0.1], "Found nothing"),
        ([], "no ground resolution"),
    ],
)
def test_objects_too_small_for_the_threat(cli, clean, options, expected):
    assert expected in cli("check", clean, "--threat", "roof", *options).out


def test_contact_sheet_shows_labels_and_detections(clean, tmp_path):
    colors = {}
    for name, detector in (("labels.png", None), ("folder", ColorDetector())):
        with Image.open(check(clean, detector, out=tmp_path / name).contact_sheet) as sheet:
            pixels = np.asarray(sheet)[30:]
        drawn = {k: (pixels == ImageColor.getrgb(c)).all(2).sum() for k, c in COLORS.items()}
        # The captions' smoothed edges hold a few pixels of every grey.
        colors[name] = {kind for kind, count in drawn.items() if count > 100}
    assert colors == {"labels.png": {"label"}, "folder": {"label", "detection"}}


def test_unlabelled_images_with_a_detector(tmp_path):
    w.put(tmp_path / "a.png", w.scene("a", 0).pixels)
    found = check(tmp_path, ColorDetector())
    assert (found.labelled, found.detector.detections) == (False, {"car": 3, "bus": 1})


def test_bad_input_exits_2(cli, clean):
    assert cli("check", clean, "--target", "ship").status == 2
    image = next(clean.rglob("*.png"))
    image.write_bytes(image.read_bytes()[:500])
    run = cli("check", clean)
    assert (run.status, run.out) == (2, "")
    assert image.name in run.err
