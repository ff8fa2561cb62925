"""One suite over every adapter."""

import copy

import pytest
import torch

from aeropatch.detectors import (
    Accelerable,
    Trainable,
    WhiteBox,
    identify,
    load_detector,
    require_gradients,
)
from aeropatch.detectors.tuned import save_tuned
from aeropatch.errors import InputError
from tests.detectors.catalog import EVERY, TRAINABLE, VICTIMS
from tests.detectors.subjects import MIN_SCORE, assert_same_boxes, picture
from tests.detectors.thorough import cases

TWINS = ("yolov5-old", "yolov8", "yolov10", "yolo26", "yolo26-obb-nms-free", "rt-detr-v2")
"""Their parity is always tested. The rest of their path is that of a sibling."""
every = pytest.mark.parametrize("name", EVERY)
trainable = pytest.mark.parametrize("name", cases(TRAINABLE, slow=TWINS))


@every
def test_a_batch_of_odd_and_mixed_sizes_matches_the_models_own_predictor(name, subjects, detectors):
    images = [picture(160, 128), picture(301, 173, seed=1), picture(97, 131, seed=2)]
    found = detectors(name).detect(images, MIN_SCORE)
    assert tuple(detectors(name).class_names) == subjects(name).class_names
    for image, boxes in zip(images, found, strict=True):
        assert_same_boxes(boxes, subjects(name).oracle(image))
        assert (boxes.scores.diff() <= 0).all()


@every
def test_no_detections_and_no_images(name, detectors):
    (boxes,) = detectors(name).detect([picture(96, 64)], min_score=1.01)
    assert boxes.corners.shape == (0, 4, 2)
    assert boxes.scores.shape == boxes.labels.shape == (0,)
    assert detectors(name).detect([], MIN_SCORE) == []


@pytest.mark.parametrize("name", VICTIMS)
def test_searching_without_gradients_says_what_to_do(name, detectors):
    with pytest.raises(InputError, match=r"no gradients.*aeropatch evaluate"):
        require_gradients(detectors(name))


@trainable
def test_candidates_of_a_batch_hold_each_images_detections(name, detectors):
    detector, images = detectors(name), torch.stack([picture(201, 147, seed) for seed in (3, 4)])
    assert isinstance(detector, WhiteBox)
    with torch.no_grad():
        together = detector.candidates(images)
    for scores, boxes in zip(
        together.scores, detector.detect(list(images), MIN_SCORE), strict=True
    ):
        assert len(boxes)
        apart = (scores[:, boxes.labels].cpu() - boxes.scores).abs().amin(0)
        assert apart.max() < 0.002


@trainable
def test_gradients_reach_the_pixels_and_leave_the_detector_unchanged(name, subjects):
    detector = load_detector(subjects(name).source)
    before, identity = copy.deepcopy(detector.network.state_dict()), identify(detector)
    assert isinstance(detector, Accelerable)
    fast = detector.accelerated()
    with torch.inference_mode():  # Must not leave cached tensors that break a backward pass.
        detector.detect([picture(96, 64)], MIN_SCORE)
    for look in (detector.candidates, fast.window_candidates):
        pixels = torch.stack([picture(96, 64, seed) for seed in (0, 1)]).requires_grad_()
        candidates = look(pixels)
        assert candidates.xyxy.dtype == candidates.class_logits.dtype == torch.float32
        (gradient,) = torch.autograd.grad(candidates.log_odds(1).amax(1).sum(), pixels)
        assert gradient.isfinite().all()
        assert (gradient.abs().sum((1, 2, 3)) > 0).all()
    torch.testing.assert_close(detector.network.state_dict(), before, rtol=0, atol=0)
    assert identify(detector) == identity


@trainable
@torch.no_grad()
def test_the_accelerated_copy_scores_like_the_original(name, detectors):
    detector, window = detectors(name), picture(128, 128)[None]
    exact, rough = (
        one.window_candidates(window).scores.flatten().topk(10).values
        for one in (detector, detector.accelerated())
    )
    assert (exact - rough).abs().mean() < 0.15


@trainable
def test_fine_tuned_weights_are_saved_and_loaded(name, detectors, tmp_path):
    original, image = detectors(name), picture(160, 128)
    assert isinstance(original, Trainable)
    network = copy.deepcopy(original.network).requires_grad_()
    tuned = original.with_network(network)
    tuned.window_candidates(image[None]).scores.square().sum().backward()
    with torch.no_grad():
        for weight in (one for one in network.parameters() if one.grad is not None):
            weight.add_(2e-4 * weight.grad.sign())
            weight.copy_(weight.half())  # aeropatch's own format stores kernels in float16.
    reloaded = load_detector(save_tuned(tmp_path / "tuned.safetensors", tuned, {"seed": 1}))
    (before,), (after,), (again,) = (
        one.detect([image], MIN_SCORE) for one in (original, tuned, reloaded)
    )
    assert_same_boxes(again, after)
    assert not torch.equal(after.scores, before.scores)
    assert reloaded.class_names == original.class_names
    assert identify(reloaded).fingerprint != identify(original).fingerprint
