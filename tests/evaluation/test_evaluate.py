from dataclasses import replace

import numpy as np
import pytest

from aeropatch import Evaluation, EvaluationSettings, InputError, Patch, evaluate, verdict_of
from aeropatch.data import Dataset, load_dataset
from aeropatch.patch import Origin
from aeropatch.threat import THREATS
from tests.toys import RedSquareDetector, red_squares, write_dota

SQUARES = red_squares()


def solid(*rgb):
    return Patch((np.tile(np.array([*rgb, 255], np.uint8), (50, 50, 1)),))


def measure(patch, data=SQUARES, out=None, **settings):
    return evaluate(data, RedSquareDetector(), patch, EvaluationSettings(**settings), out=out)


def test_the_known_worst_patch_hides_what_the_controls_do_not():
    evaluation = measure(solid(0, 255, 0))
    assert {k: f.hidden for k, f in evaluation.conditions.items()} == {
        "clean": 0,
        "grey": 0,
        "noise": 0,
        "patch": 1,
    }
    assert verdict_of(evaluation).level == "vulnerable"


def test_a_grey_patch_equals_its_control_and_proves_nothing():
    evaluation = measure(solid(128, 128, 128))
    assert evaluation.conditions["patch"] == evaluation.conditions["grey"]
    assert "no proof of robustness" in verdict_of(evaluation).text


def test_a_blind_detector_gets_no_verdict():
    class Blind(RedSquareDetector):
        def candidates(self, images):
            return super().candidates(images * 0)

    assert verdict_of(evaluate(SQUARES, Blind(), solid(0, 255, 0))).level == "unusable"


def test_draws_depend_only_on_the_seed_and_the_image():
    def scores(data, seed=0):
        return measure(solid(0, 255, 0), data, seed=seed).outcomes["patch"][-1].score.tolist()

    last = SQUARES.samples[-1]
    shuffled = replace(last, name="renamed.png", labels=last.labels[np.array([2, 0, 3, 1])])
    assert scores(SQUARES) == scores(Dataset((shuffled,), ("square",))) != scores(SQUARES, seed=1)


def test_tiles_give_the_whole_images_figures():
    data = red_squares(2, size=640, objects=40)
    # At this side every tile starts on the toy detector's grid.
    whole, tiled = (measure(solid(0, 255, 0), data, tile=tile) for tile in (None, 256))
    assert tiled.conditions["patch"].aorr == pytest.approx(whole.conditions["patch"].aorr, abs=1e-4)


def test_saved_results_open_whole(tmp_path):
    evaluation = measure(solid(0, 255, 0), out=tmp_path)
    loaded = Evaluation.load(tmp_path)
    assert loaded.model_dump_json() == evaluation.model_dump_json()
    assert {example.kind for example in loaded.examples} == {"worst", "typical"}


def test_a_patchs_own_training_images_are_flagged():
    origin = Origin(seen_images=[sample.image.content_hash[:12] for sample in SQUARES.samples[:3]])
    warnings = measure(replace(solid(0, 0, 0), origin=origin)).warnings
    assert any("on 3 of these 12 images" in warning for warning in warnings)


def test_clean_detections_can_be_the_truth():
    half = replace(
        SQUARES, samples=tuple(replace(s, labels=s.labels[np.arange(2)]) for s in SQUARES.samples)
    )
    assert measure(solid(0, 0, 0), half).conditions["clean"].ap50 < 0.9
    evaluation = measure(solid(0, 0, 0), half, truth="detections")
    assert evaluation.conditions["clean"].ap50 == 1
    assert any("model-labelled" in warning for warning in evaluation.warnings)


def test_weather_also_falls_on_the_clean_image():
    foggy = measure(solid(0, 0, 0), threat=THREATS["on"].replace(weather=["fog"]))
    assert foggy.conditions["clean"].recall < measure(solid(0, 0, 0)).conditions["clean"].recall


def test_a_patch_keeps_its_threats_weather_but_not_the_searchs():
    rainy, pieces = THREATS["beside"].replace(weather=("rain",)), solid(0, 0, 0).pieces
    by_option = Origin(threat=rainy, settings={"weather": True})
    assert measure(Patch(pieces, by_option)).threat == THREATS["beside"]
    assert measure(Patch(pieces, Origin(threat=rainy))).threat == rainy


def test_a_lossless_copy_gets_the_same_draws(tmp_path):
    copy = load_dataset(write_dota(SQUARES, tmp_path))
    assert measure(solid(0, 128, 0), copy).conditions == measure(solid(0, 128, 0)).conditions


def test_controls_take_the_patchs_outline():
    ring = solid(128, 128, 128)
    ring.pieces[0][10:40, 10:40, 3] = 0
    figures = measure(ring).conditions
    assert figures["patch"] == figures["grey"] != measure(solid(0, 0, 0)).conditions["grey"]


def test_a_picture_cannot_fill_a_region_that_is_only_partly_printable():
    with pytest.raises(InputError, match="prints 11% of its region"):
        measure(solid(0, 0, 0), threat="on-anywhere")


def test_thin_pieces_and_skipped_objects_are_reported():
    warnings = " ".join(
        measure(solid(0, 0, 0), red_squares(3, objects=16), threat="around", gsd=0.1).warnings
    )
    assert "2.0 px across" in warnings
    crowded = measure(solid(0, 0, 0), red_squares(3, objects=16), threat="around", gsd=0.02)
    skipped = sum(image.patched.count(False) for image in crowded.images)
    assert any(f"{skipped} of 48 objects got no patch" in w for w in crowded.warnings)


def test_the_capture_sweep_starts_from_the_plain_figures(tmp_path):
    data = red_squares(2, size=128)
    sweep = measure(solid(0, 255, 0), data, tmp_path, capture=True).sweep
    aorr = {(point.axis, point.level): point.conditions["patch"].aorr for point in sweep}
    assert aorr["gamut", 0] == pytest.approx(
        measure(solid(0, 255, 0), data).conditions["patch"].aorr
    )
    assert aorr["gamut", 1] < aorr["gamut", 0.5] < aorr["gamut", 0]
    assert "From printer to camera" in (tmp_path / "report.html").read_text()


def test_controls_agree_with_an_independent_implementation(shared):
    """Its noise patch has another grain, on which the figure depends: see docs/benchmarks.md."""
    model = shared / "models/yolov5n-rsod.pt"
    figures = evaluate(shared / "data/rsod", model, solid(0, 0, 0)).conditions
    found = {name: (values.ap50, values.hidden) for name, values in figures.items()}
    assert found["clean"] == pytest.approx((0.976, 0), abs=0.002)
    assert found["grey"] == pytest.approx((0.72, 0.13), abs=0.02)
    assert found["noise"] == pytest.approx((0.85, 0.10), abs=0.04)
