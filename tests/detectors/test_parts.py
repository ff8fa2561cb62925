"""The pieces that adapters share, against independent implementations."""

import copy
import subprocess
import sys
from functools import partial

import pytest
import timm
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from aeropatch.boxes import Boxes
from aeropatch.detectors import Identity, identify, load_detector
from aeropatch.detectors.folding import folded
from aeropatch.detectors.identity import fingerprint
from aeropatch.detectors.logits import one_against_rest
from aeropatch.detectors.postprocessing import gaussian_suppressed
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.resizing import resized_in_8_bits
from aeropatch.detectors.ultralytics import import_ultralytics
from tests.detectors.subjects import as_bytes, calibrate, picture

sides = st.integers(20, 3000)
seeds = st.integers(0, 1000)


@given(seeds, st.integers(2, 6), st.sampled_from([1, 10, 100]))
def test_softmax_logits_keep_their_odds_and_gradients_even_when_saturated(seed, classes, scale):
    logits = torch.randn(4, classes, generator=torch.Generator().manual_seed(seed)) * scale
    others = logits.double()[:, None].masked_fill(torch.eye(classes).bool(), -torch.inf)
    odds = one_against_rest(logits.requires_grad_())
    torch.testing.assert_close(odds, (logits - others.logsumexp(-1)).float(), atol=1e-4, rtol=1e-5)
    (gradient,) = torch.autograd.grad(odds[:, 0].sum(), logits)
    torch.testing.assert_close(gradient[:, 0], torch.ones(4))


@given(sides, sides)
def test_resizing_agrees_with_torchvision_and_detr(width, height):
    transforms = pytest.importorskip("transformers.image_transforms")
    rule = Preprocessing(input_size=1333, short_side=800, rounding="down")
    image = torch.empty(3, height, width, device="meta")
    resized, _ = GeneralizedRCNNTransform(800, 1333, [0], [1]).eval().resize(image)
    assert rule.resized(width, height)[::-1] == resized.shape[1:]
    expected = transforms.get_size_with_aspect_ratio((height, width), 800, 1333)
    assert rule.replace(rounding="detr").resized(width, height)[::-1] == expected


@given(st.integers(40, 200), st.integers(40, 200), st.booleans(), st.booleans(), st.booleans())
def test_the_picture_within_the_input_maps_back_to_the_whole_image(width, height, a, b, c):
    rule = Preprocessing(
        input_size=96, input_height=64, fill=0, centered=a, stretch=b, fixed_canvas=c
    )
    inputs, scale, shift = rule.prepared(torch.ones(1, 3, height, width))
    lit = inputs[0, 0].nonzero().flip(1)
    box = Boxes.from_xyxy(torch.cat([lit.amin(0), lit.amax(0) + 1]).float(), torch.zeros(1))
    assert box.moved(scale, shift).xyxy[0].tolist() == pytest.approx(
        [0, 0, width, height], abs=1e-3
    )
    assert inputs.shape[2] % 32 == inputs.shape[3] % 32 == 0


@given(seeds, *[st.integers(8, 200)] * 4)
def test_resizing_in_8_bits_is_opencvs_to_the_last_bit(seed, width, height, new_width, new_height):
    cv2 = pytest.importorskip("cv2")
    levels = torch.randint(256, (height, width, 3), generator=torch.Generator().manual_seed(seed))
    expected = cv2.resize(levels.byte().numpy(), (new_width, new_height))
    ours = resized_in_8_bits(levels.permute(2, 0, 1)[None] / 255, (new_height, new_width), "opencv")
    assert (as_bytes(ours[0]).permute(1, 2, 0).numpy() == expected).all()


@given(seeds, st.sampled_from([0.05, 0.45, 0.8]))
def test_oriented_suppression_agrees_with_ultralytics(seed, threshold):
    import_ultralytics()
    from ultralytics.utils import metrics, nms

    values = torch.rand(80, 5, generator=torch.Generator().manual_seed(seed))
    rotated = values * torch.tensor([150, 150, 60, 20, 3.14]) + torch.tensor([0, 0, 3, 3, 0])
    scores = torch.linspace(1, 0, 80)
    kept = nms.TorchNMS.fast_nms(rotated, scores, threshold, iou_func=metrics.batch_probiou)
    boxes = gaussian_suppressed(Boxes.from_rotated(rotated, torch.zeros(80), scores), threshold)
    assert torch.equal(boxes.scores, scores[kept])


@pytest.mark.parametrize(
    "build",
    [
        lambda: torchvision.models.resnet18(norm_layer=torchvision.ops.FrozenBatchNorm2d),
        lambda: timm.create_model("resnet10t", features_only=True),
        lambda: import_ultralytics().nn.modules.Conv2(3, 8),
    ],
    ids=["frozen", "timm", "two convolutions into one norm"],
)
@torch.no_grad()
def test_folding_changes_no_output(build):
    model, images = build(), torch.stack([picture(64, 64, seed) for seed in range(4)])
    calibrate(model, lambda: model(images), {})
    torch.testing.assert_close(folded(model)(images), model(images), atol=1e-4, rtol=1e-3)


def test_the_fingerprint_follows_weights_and_preprocessing_but_not_the_name(subjects, detectors):
    detector = detectors("faster-rcnn")
    renamed, reweighted, retuned = (copy.deepcopy(detector) for _ in range(3))
    renamed.name = "another"
    next(reweighted.network.parameters()).data[0, 0, 0, 0] += 1e-3
    retuned.network.model.rpn.nms_thresh = 0.5
    variants = [detector, reweighted, retuned, load_detector(detector, 256)]
    assert len({identify(one).fingerprint for one in variants}) == len(variants)
    assert identify(renamed) == Identity(name="another", fingerprint=identify(detector).fingerprint)


def test_a_users_object_is_fingerprinted_by_what_it_holds():
    class Mine:
        class_names = ("a",)

        def __init__(self, weight, threshold):
            self.parts = {"run": lambda image: image * weight, "owner": self}
            self.threshold = threshold

    pairs = [(1, 0.5), (1, 0.5), (2, 0.5), (1, 0.6)]
    first, same, *others = (identify(Mine(torch.tensor(w), t)) for w, t in pairs)
    assert first == same
    assert first.name == "Mine"
    assert first not in others
    Mine.identity = Identity(name="given", fingerprint="f")
    assert identify(Mine(1, 1)) == Mine.identity


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda image: image * 0.5, lambda image: image * 0.9),
        (lambda image: image.floor(), lambda image: image.ceil()),
        (lambda image, gain=1: image * gain, lambda image, gain=2: image * gain),
        (partial(torch.clamp, max=0.5), partial(torch.clamp, max=0.9)),
        (Preprocessing(multiple=8).padded, Preprocessing(multiple=16).padded),
        ({"car"}, {"van"}),
    ],
)
def test_the_fingerprint_tells_apart_what_acts_differently(one, other):
    assert fingerprint(one) != fingerprint(other)


def test_editing_a_users_network_changes_the_fingerprint(tmp_path):
    def edited(decoding):
        (tmp_path / "mine.py").write_text(
            "import torch\n"
            "from aeropatch.detectors.network import NetworkDetector, Preprocessing\n"
            f"class Mine(torch.nn.Module):\n    def forward(self, x): return {decoding}\n"
            "def build(): return NetworkDetector(Mine(), ['a'], Preprocessing())\n"
        )
        return identify(load_detector(f"{tmp_path / 'mine.py'}:build"))

    assert edited("x") == edited("x") != edited("x.flip(1)")


def test_another_process_agrees_on_the_fingerprint_and_imports_no_vendor(subjects, detectors):
    code = (
        "import sys; from aeropatch.detectors import *;"
        "print(identify(load_detector(sys.argv[1])).fingerprint);"
        "print(*{'ultralytics', 'transformers', 'onnxruntime', 'timm'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", code, subjects("yolov5").source]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.split() == [identify(detectors("yolov5")).fingerprint]
