import json

import pytest
import safetensors.torch
import torch

from aeropatch.detectors import load_detector
from aeropatch.detectors.architectures import NAMES, build_network
from aeropatch.detectors.network import NetworkDetector, Preprocessing
from aeropatch.detectors.saved import load_model, read_card, save_model
from aeropatch.errors import InputError
from benchmarks.overfit import overfit
from tests.detectors.thorough import cases

# As the YOLOv5 and Darknet repositories publish them, for 80 classes.
MILLIONS_OF_WEIGHTS = {
    "yolov5n": 1.9,
    "yolov5s": 7.2,
    "yolov5m": 21.2,
    "yolov5l": 46.5,
    "yolov5x": 86.7,
    "yolov3": 61.9,
    "yolov3-tiny": 8.85,
    "yolov2": 50.95,
}


def detector_of(name):
    torch.manual_seed(0)
    preprocessing = Preprocessing(input_size=96)
    return NetworkDetector(build_network(name, 2), ["Flugzeug ✈", "car"], preprocessing, 0.6)


def rewrite_card(path, **changes):
    card = read_card(path).model_dump(mode="json") | changes
    tensors = safetensors.torch.load(path.read_bytes())
    safetensors.torch.save_file(tensors, path, {"aeropatch": json.dumps(card)})


@pytest.fixture
def saved(tmp_path):
    save_model(tmp_path / "model", detector_of("builtin"))
    return tmp_path / "model"


@pytest.mark.parametrize("name", MILLIONS_OF_WEIGHTS)
def test_yolos_have_their_published_sizes(name):
    with torch.device("meta"):
        count = sum(weight.numel() for weight in build_network(name, 80).parameters())
    assert count / 1e6 == pytest.approx(MILLIONS_OF_WEIGHTS[name], abs=0.07)


@pytest.mark.parametrize(
    "name", cases(["builtin", "yolov3-tiny-light", "faster-rcnn-light"], slow=["faster-rcnn-light"])
)
def test_small_architectures_overfit_two_scenes(name):
    before, after = overfit(name, steps=49)
    assert before < 0.3
    assert after > 0.9


@pytest.mark.parametrize("name", ["builtin", "yolov5n", "yolov2-light", "ssd-light", "swin-light"])
def test_a_saved_model_comes_back_the_same(name, tmp_path):
    assert name in NAMES
    original, path = detector_of(name), tmp_path / "model.pt"
    for weight in original.network.parameters():
        weight.data = weight.data.half().float()
    save_model(path, original, {"note": ["kept", 1]})
    loaded, image = load_model(path), torch.rand(1, 3, 75, 131)
    assert loaded.class_names == original.class_names
    assert loaded.nms_iou == original.nms_iou
    assert read_card(path).provenance == {"note": ["kept", 1]}
    theirs, ours = original.candidates(image), loaded.candidates(image)
    torch.testing.assert_close((ours.xyxy, ours.scores), (theirs.xyxy, theirs.scores))
    assert all(weight.requires_grad for weight in loaded.network.parameters())


def test_values_beyond_float16_survive(tmp_path):
    detector = detector_of("builtin")
    detector.network.head.weight.data[0, 0] = 1e6
    detector.network.merge.bn.running_var[:2] = torch.tensor([1e-9, 1e7])
    save_model(tmp_path / "model", detector)
    loaded = load_model(tmp_path / "model").network
    assert torch.equal(loaded.head.weight, detector.network.head.weight)
    assert torch.equal(loaded.merge.bn.running_var, detector.network.merge.bn.running_var)


def test_a_model_is_recognised_without_a_suffix(saved):
    assert load_detector(saved).class_names == ("Flugzeug ✈", "car")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2, "novelty": 1}, "newer aeropatch"),
        ({"class_names": ["one"]}, "do not fit"),
        ({"architecture": "yolov99"}, "do not fit"),
        ({"class_names": []}, "class_names"),
    ],
)
def test_a_card_that_cannot_be_honored_is_refused(saved, changes, message):
    rewrite_card(saved, **changes)
    with pytest.raises(InputError, match=message):
        load_model(saved)


def test_truncated_and_foreign_files_are_refused(saved, tmp_path):
    saved.write_bytes(saved.read_bytes()[:-100])
    safetensors.torch.save_file({"weight": torch.ones(1)}, tmp_path / "foreign")
    for path in (saved, tmp_path / "foreign"):
        with pytest.raises(InputError, match=path.name):
            load_model(path)


def test_an_original_yolov5_checkpoint_survives_saving(shared, tmp_path):
    original, image = load_detector(shared / "models/yolov5n-rsod.pt"), torch.rand(1, 3, 96, 96)
    save_model(tmp_path / "model", original)
    again = load_model(tmp_path / "model")
    torch.testing.assert_close(again.candidates(image).scores, original.candidates(image).scores)
