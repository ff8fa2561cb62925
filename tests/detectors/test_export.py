"""Exported models, read back by aeropatch and by the tools they came from."""

import copy

import pytest
import torch

from aeropatch.detectors import load_detector
from aeropatch.detectors.architectures import build_network
from aeropatch.detectors.network import NetworkDetector, Preprocessing
from aeropatch.detectors.tuned import save_tuned
from aeropatch.errors import InputError
from aeropatch.jobs.export import export
from aeropatch.settings.export import ExportSettings
from tests.detectors import (
    darknet_subjects,
    torchvision_subjects,
    transformers_subjects,
    ultralytics_subjects,
    yolov5_subjects,
)
from tests.detectors.catalog import TRAINABLE
from tests.detectors.subjects import (
    MIN_SCORE,
    NAMES,
    anchor_head,
    assert_same_boxes,
    calibrate,
    calibration_batch,
    picture,
)
from tests.detectors.thorough import cases

IMAGE = picture(301, 173, seed=1)
SAME_GRAPHS = ("yolov8", "yolov10", "yolo11", "yolo26", "rt-detr-v2", "factory")
DISTINCT_GRAPHS = [name for name in TRAINABLE if name not in SAME_GRAPHS]
QUICK_GRAPHS = {"yolov5", "darknet-v2", "faster-rcnn", "yolo11-obb"}


def found(detector):
    return detector.detect([IMAGE], MIN_SCORE)[0]


def nudged(detector):
    """Other weights, as after hardening."""
    network = copy.deepcopy(detector.network)
    next(network.parameters()).data.mul_(1.0625)
    changed = detector.with_network(network)
    assert not torch.equal(found(changed).scores, found(detector).scores)
    return changed


@pytest.mark.parametrize("name", cases(DISTINCT_GRAPHS, slow=TRAINABLE.keys() - QUICK_GRAPHS))
def test_onnx_detects_what_its_source_does(name, detectors, tmp_path):
    (path,) = export(detectors(name), tmp_path / "model.onnx")
    assert load_detector(path).class_names == detectors(name).class_names
    assert_same_boxes(found(load_detector(path)), found(detectors(name)))


@pytest.mark.parametrize("name", ["yolov5", "yolov8"])
def test_yolo_onnx_is_in_the_usual_layout_even_without_its_card(name, detectors, tmp_path):
    onnx = pytest.importorskip("onnx")
    settings = ExportSettings(input_size=160, fixed_size=True)
    (path,) = export(detectors(name), tmp_path / "model.onnx", settings)
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    square, bare = picture(160, 160), load_detector(path)
    assert bare.class_names == ("0", "1", "2")
    assert_same_boxes(*(one.detect([square], MIN_SCORE)[0] for one in (bare, detectors(name))))
    with pytest.raises(InputError, match="takes only 160x160"):
        load_detector(path, 320)


def test_onnx_that_differs_at_another_size_is_not_written(detectors, tmp_path):
    class Frozen(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = detectors("yolov5").network

        def forward(self, images):
            return self.inner(images * (int(images.shape[-1]) / 256))

    with pytest.raises(InputError, match=r"other boxes.*--fixed-size"):
        export(detectors("yolov5").with_network(Frozen()), tmp_path / "model.onnx")
    assert all(path.suffix == ".lock" for path in tmp_path.iterdir())


@pytest.mark.parametrize("name", ["yolov5", "yolov5-old"])
def test_a_yolov5_checkpoint_loads_with_its_original_classes(name, subjects, detectors, tmp_path):
    changed = nudged(detectors(name))
    (path,) = export(changed, tmp_path / "new.pt", ExportSettings(like=subjects(name).source))
    with yolov5_subjects.original_modules():
        checkpoint = torch.load(path, weights_only=False)
    assert checkpoint["opt"]["weights"].name == "yolov5n.pt"
    assert checkpoint["wandb_id"] == 1
    assert_same_boxes(
        yolov5_subjects.detections(checkpoint["model"].float(), IMAGE), found(changed)
    )


@pytest.mark.parametrize("name", ["yolo11-obb", "ultralytics-rtdetr"])
def test_ultralytics_predicts_with_the_checkpoint(name, subjects, detectors, tmp_path, cli):
    changed, like = nudged(detectors(name)), subjects(name).source
    hardened, out = save_tuned(tmp_path / "hard.safetensors", changed), tmp_path / like.name
    assert cli("export", hardened, "--like", like, "--out", out, "--json").json == {
        "files": [str(out)]
    }
    theirs = ultralytics_subjects.predicted(ultralytics_subjects.opened(out), IMAGE)
    assert_same_boxes(theirs, found(changed))


@pytest.mark.parametrize("name", ["darknet-v2", "darknet-v3", "darknet-tiny"])
def test_darknet_weights_fit_the_old_cfg_and_the_new(name, subjects, detectors, tmp_path):
    changed, old = nudged(detectors(name)), subjects(name).source
    weights, config, _ = export(changed, tmp_path / "new.weights")
    assert load_detector(config).class_names == changed.class_names
    assert_same_boxes(darknet_subjects.opencv_detections(weights, IMAGE), found(changed))
    config.write_text(old.with_suffix(".cfg").read_text())
    assert_same_boxes(darknet_subjects.opencv_detections(weights, IMAGE), found(changed))


def test_a_yolov3_trained_here_runs_in_opencv(tmp_path):
    torch.manual_seed(0)
    network = build_network("yolov3-light", len(NAMES))
    heads = dict.fromkeys(network.heads, anchor_head(3))
    calibrate(network, lambda: network(calibration_batch()), heads)
    detector = NetworkDetector(
        network, NAMES, Preprocessing(input_size=128, stretch=True, resizer="opencv")
    )
    weights, *_ = export(detector, tmp_path / "new.weights")
    theirs = darknet_subjects.opencv_detections(weights, IMAGE, (128, 128))
    assert_same_boxes(theirs, found(detector))


def test_transformers_loads_the_folder(detectors, tmp_path):
    library, changed = pytest.importorskip("transformers"), nudged(detectors("detr"))
    export(changed, tmp_path / "new")
    model = library.AutoModelForObjectDetection.from_pretrained(tmp_path / "new")
    processor = library.AutoImageProcessor.from_pretrained(tmp_path / "new")
    assert_same_boxes(transformers_subjects.detections(model, processor, IMAGE), found(changed))


def test_torchvision_loads_the_weights(detectors, tmp_path):
    changed, (model, _) = nudged(detectors("faster-rcnn")), torchvision_subjects.faster_rcnn()
    model.load_state_dict(torch.load(*export(changed, tmp_path / "new.pth")))
    assert_same_boxes(torchvision_subjects.detections(model.eval(), IMAGE), found(changed))


@pytest.mark.parametrize(
    ("name", "out", "like", "message"),
    [
        ("yolov5", "new.pt", None, "--like"),
        ("yolov5", "new.pt", "yolov3", "other layers"),
        ("yolov5", "new.pt", "yolov8", "other layers"),
        ("yolov5", "new.weights", None, "only YOLOv2 and YOLOv3"),
        ("yolov5", "new.engine", None, "names no format"),
        ("detr", "new.pt", None, "no checkpoint format"),
        ("onnx-yolov8", "new.onnx", None, "no network"),
    ],
)
def test_impossible_exports_are_explained(name, out, like, message, subjects, tmp_path, cli):
    options = ["--like", subjects(like).source] if like else []
    run = cli("export", subjects(name).source, "--out", tmp_path / out, *options)
    assert run.status == 2
    assert message in run.err
    assert all(path.suffix == ".lock" for path in tmp_path.iterdir())


def test_a_checkpoint_with_other_anchors_is_no_template(detectors, tmp_path):
    model = yolov5_subjects.build_model("v5")
    model.model[-1].anchors *= 2
    settings = ExportSettings(like=yolov5_subjects.save(tmp_path / "other.pt", model))
    with pytest.raises(InputError, match="anchors"):
        export(detectors("yolov5"), tmp_path / "new.pt", settings)


def test_an_earlier_file_is_set_aside_and_a_failed_export_puts_it_back(detectors, tmp_path):
    (out := tmp_path / "best.pt").write_text("other weights")
    with pytest.raises(InputError, match="--like"):
        export(detectors("yolov5"), out)
    assert out.read_text() == "other weights"
    (tmp_path / "best.cfg").write_text("another design")
    export(detectors("darknet-v2"), tmp_path / "best.weights")
    assert (tmp_path / "best-previous-1" / "best.cfg").read_text() == "another design"


@pytest.mark.parametrize("name", ["yolov5", "darknet-v3", "detr"])
def test_an_input_is_never_overwritten(name, subjects):
    with pytest.raises(InputError, match="would be overwritten"):
        export(subjects(name).source, subjects(name).source)


@pytest.mark.parametrize(
    "name",
    cases(
        ["builtin", "ssd-light", "faster-rcnn-light", "swin-light"],
        slow=["swin-light", "faster-rcnn-light", "ssd-light"],
    ),
)
def test_every_family_that_train_makes_exports_to_onnx(name, tmp_path):
    torch.manual_seed(0)
    detector = NetworkDetector(build_network(name, 2), NAMES[:2], Preprocessing())
    (path,) = export(detector, tmp_path / "model.onnx")
    ours, exported = (one.detect([IMAGE], 0)[0] for one in (detector, load_detector(path)))
    torch.testing.assert_close(exported.scores[:5], ours.scores[:5], atol=0, rtol=1e-3)
