import numpy as np
import pytest

from aeropatch.detectors import Trainable, load_detector
from aeropatch.detectors.builtin import BUILTIN_WEIGHTS
from aeropatch.detectors.saved import read_card
from aeropatch.errors import InputError
from aeropatch.sample import as_tensor
from aeropatch.scenes import generate_scenes
from aeropatch.training.validation import mean_ap50


def test_a_scene_depends_only_on_seed_and_number():
    few, more, other = (generate_scenes(*arguments, 128) for arguments in ((2, 1), (3, 1), (2, 2)))
    prints = [[sample.fingerprint for sample in part.samples] for part in (few, more, other)]
    assert prints[0] == prints[1][:2]
    assert len({*prints[1], *prints[2]}) == 5


@pytest.mark.parametrize("size_px", [96, 161, 384])
def test_every_scene_holds_a_whole_aircraft_of_the_promised_size(size_px):
    for sample in generate_scenes(20, 3, size_px).samples:
        assert sample.image.read().shape == (size_px, size_px, 3)
        assert 0 <= sample.labels.corners.min() < sample.labels.corners.max() <= size_px
        lengths = np.ptp(sample.labels.of_class(0).corners, axis=1).max(1)
        assert 35 < lengths.min() <= lengths.max() < 70


def test_cars_are_as_long_as_real_ones_at_the_stated_resolution():
    for sample in generate_scenes(3).samples:
        lengths_m = np.ptp(sample.labels.of_class(1).corners, axis=1).max(1) * sample.gsd_m
        assert 4 < lengths_m.min() <= lengths_m.max() < 5.2


def test_a_size_too_small_for_an_aircraft_is_refused():
    with pytest.raises(InputError, match="96"):
        generate_scenes(1, size_px=64)


def test_the_builtin_detector_is_right_and_confident_on_new_scenes():
    detector, scenes = load_detector(None), generate_scenes(6, seed=7)
    assert isinstance(detector, Trainable)
    assert mean_ap50(detector, scenes.samples) > 0.98
    for sample in scenes.samples:
        found = detector.detect([as_tensor(sample.image.read())], 0.6)[0]
        assert (found.labels == 0).sum() == len(sample.labels.of_class(0))


def test_the_builtin_weights_are_small_and_carry_their_credits():
    assert BUILTIN_WEIGHTS.stat().st_size < 1_000_000
    assert "GDIT" in " ".join(read_card(BUILTIN_WEIGHTS).provenance["credits"])
