import pytest
import torch

from aeropatch.defenses import Median, defend
from aeropatch.detectors import Accelerable, WhiteBox, Windowed, identify, load_detector
from aeropatch.errors import InputError
from aeropatch.hardware import default_device
from aeropatch.sample import as_tensor
from aeropatch.scenes import generate_scenes
from tests.toys import RedSquareDetector, red_squares


class BlackBox:
    class_names = ("square",)

    def detect(self, images, min_score):
        return RedSquareDetector().detect(images, min_score)


@pytest.fixture(scope="module")
def builtin():
    return load_detector(None)


@pytest.fixture(scope="module")
def scene():
    return as_tensor(generate_scenes(1, 0).samples[0].image.read(), default_device())


def test_capabilities_are_the_detectors_own(builtin):
    def kinds(detector):
        return [isinstance(detector, kind) for kind in (WhiteBox, Windowed)]

    for detector in (BlackBox(), RedSquareDetector(), builtin):
        assert kinds(defend(detector, ["jpeg"])) == kinds(detector)
    defended = defend(builtin, ["median"])
    assert isinstance(defended, Accelerable)
    assert isinstance(defended.accelerated(), Windowed)
    assert defended.accelerated().defenses == (Median(),)


def test_every_way_in_passes_the_defenses_in_order(builtin, scene):
    defended, image = defend(builtin, ["median", lambda x: x**2]), scene[None, :, :128, :128]
    shown = Median()(image) ** 2
    expected = builtin.candidates(shown).class_logits
    assert not torch.allclose(expected, builtin.candidates(image).class_logits, atol=0.1)
    torch.testing.assert_close(defended.candidates(image).class_logits, expected)
    torch.testing.assert_close(defended.window_candidates(image).class_logits, expected)
    ours, theirs = defended.detect([image[0]], 0.001)[0], builtin.detect([shown[0]], 0.001)[0]
    torch.testing.assert_close(ours.corners, theirs.corners)


def test_defenses_run_at_the_detectors_scale_and_boxes_come_back(builtin, scene):
    sides = []

    def watch(images):
        sides.append(max(images.shape[2:]))
        return images

    resized = load_detector(defend(builtin, watch), 288)
    ours, theirs = (d.detect([scene], 0.1)[0] for d in (resized, load_detector(builtin, 288)))
    assert sides == [288]
    assert max(scene.shape) != 288
    assert len(theirs)
    torch.testing.assert_close(ours.corners, theirs.corners, atol=0.01, rtol=0)


def test_a_defense_without_gradients_is_passed_straight_through():
    def rounded(images):
        return images.new_tensor(images.detach().cpu().numpy().round(1))

    images = as_tensor(red_squares(1).samples[0].image.read()[None]).requires_grad_()
    bare = RedSquareDetector()
    ours, theirs = (
        torch.autograd.grad(d.candidates(images).class_logits.sum(), images)[0]
        for d in (defend(bare, rounded), bare)
    )
    assert theirs.abs().sum() > 0
    torch.testing.assert_close(ours, theirs)


def test_identity_tells_defenses_their_settings_and_their_order_apart(builtin):
    chains = (["jpeg"], ["jpeg:60"], ["median"], ["jpeg", "median"], ["median", "jpeg"])
    prints = [identify(defend(builtin, chain)).fingerprint for chain in chains]
    assert len({*prints, identify(builtin).fingerprint}) == 6
    assert identify(defend(builtin, "jpeg:50")).fingerprint == prints[0]
    assert identify(defend(defend(builtin, "median"), "jpeg")).fingerprint == prints[3]
    assert identify(defend(builtin, "jpeg")).name == f"{identify(builtin).name} + jpeg:50"


def test_a_defense_that_moves_pixels_is_refused():
    with pytest.raises(InputError, match="must keep the shape"):
        defend(BlackBox(), lambda images: images[..., 1:]).detect([torch.zeros(3, 64, 64)], 0.5)
