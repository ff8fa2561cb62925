from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aeropatch.data import Dataset
from aeropatch.errors import InputError
from aeropatch.inference import detect_sample, model_labelled, tiles
from aeropatch.target import resolve_target
from tests.toys import RedSquareDetector, boxes_of, red_squares, sample_of


@given(st.integers(100, 900), st.integers(100, 900), st.integers(128, 400), st.integers(0, 999))
def test_every_object_is_whole_in_each_tile_that_owns_it(width, height, side, seed):
    low = np.random.default_rng(seed).uniform(0, (width - 40, height - 40), (20, 2))
    sample = sample_of(boxes_of(np.hstack([low, low + 40]).tolist()), (width, height), tile_px=side)
    for x, y in low + 20:
        owners = [r for r, c in tiles(sample) if c[0] <= x < c[2] and c[1] <= y < c[3]]
        assert owners
        for left, top, across, down in owners:
            assert left <= x - 20 <= x + 20 <= left + across <= width
            assert top <= y - 20 <= y + 20 <= top + down <= height


def test_tiles_find_each_object_once():
    (sample,) = red_squares(1, size=640, objects=90).samples
    found = detect_sample(replace(sample, tile_px=192), RedSquareDetector(), 0.4)
    assert len(found) == 90
    assert (found.iou(sample.labels.boxes).amax(0) > 0.8).all()


def test_clean_detections_become_labels():
    dataset = red_squares(2)
    relabelled = model_labelled(dataset, RedSquareDetector())
    assert not relabelled.labelled
    for ours, truth in zip(relabelled.samples, dataset.samples, strict=True):
        np.testing.assert_array_equal(
            ours.labels.of_class(0).corners, truth.labels.of_class(0).corners
        )


def test_scores_that_are_not_probabilities_are_refused():
    class Percentages(RedSquareDetector):
        def detect(self, images, min_score):
            return [boxes_of([[0, 0, 5, 5]], [97.0])]

    with pytest.raises(InputError, match=r"outside \[0, 1\]"):
        detect_sample(red_squares(1).samples[0], Percentages())


def dataset_of(*names):
    return Dataset(
        (sample_of(boxes_of([[0, 0, 9, 9]] * len(names), None, range(len(names)))),), names
    )


@pytest.mark.parametrize(
    ("labels", "detector", "wanted", "ids"),
    [
        (["airplane"], ["aircraft"], None, (0, 0)),
        (["bus", "car"], ["car"], None, (1, 0)),
        (["ship", "small-vehicle"], ["plane", "Small Vehicle"], None, (1, 1)),
        (["ship", "aircraft"], ["plane", "ship"], "aircraft=plane", (1, 0)),
        (["=1+1", "b"], ["b", "=1+1"], "=1+1", (0, 1)),
    ],
)
def test_the_target_is_found(labels, detector, wanted, ids):
    target = resolve_target(dataset_of(*labels), detector, wanted)
    assert (target.label_id, target.detector_id) == ids


@pytest.mark.parametrize(
    ("detector", "wanted", "cause"),
    [
        (["bus", "car"], None, "Several classes fit"),
        (["plane"], None, "No class name is shared"),
        (["car"], "bus", "--target bus=NAME"),
        (["car"], "boat", "They have: bus, car"),
    ],
)
def test_an_unclear_target_is_explained(detector, wanted, cause):
    with pytest.raises(InputError, match=cause):
        resolve_target(dataset_of("bus", "car"), detector, wanted)
