"""Recognizing files as users really have them, and explaining those that cannot be used."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torchvision.io import decode_image
from torchvision.models import detection

from aeropatch.boxes import Boxes
from aeropatch.detectors import load_detector, pickles, require_gradients
from aeropatch.errors import InputError
from tests.detectors import own_subjects, ultralytics_subjects, yolov5_subjects
from tests.detectors.subjects import MIN_SCORE, assert_same_boxes, picture

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_detector.py"
IMAGE = picture(160, 128)


def found(source, input_size=None):
    return load_detector(source, input_size).detect([IMAGE], MIN_SCORE)[0]


@pytest.fixture
def copied(subjects, tmp_path):
    """A subject's folder, to alter."""

    def copy(name):
        source = Path(subjects(name).source)
        return Path(shutil.copytree(source if source.is_dir() else source.parent, tmp_path / name))

    return copy


def test_detections_match_the_original_yolov5_code(shared):
    detector = load_detector(shared / "models/yolov5n-rsod.pt")
    expected = json.loads((shared / "models/yolov5n-rsod.expected.json").read_text())
    for name, rows in expected.items():
        image = decode_image(next((shared / "data/rsod/test").rglob(name))) / 255
        (boxes,), rows = detector.detect([image], 0.25), torch.tensor(rows)
        torch.testing.assert_close(boxes.xyxy, rows[:, :4], atol=0.02, rtol=0)
        torch.testing.assert_close(boxes.scores, rows[:, 4], atol=2e-4, rtol=0)


def test_the_older_coco_checkpoint_finds_aircraft(shared):
    detector = load_detector(shared / "models/yolov5n-coco.pt")
    image = decode_image(next((shared / "data/rsod/test").rglob("aircraft_798.jpg"))) / 255
    (boxes,) = detector.detect([image], 0.1)
    assert len(detector.class_names) == 80
    assert "airplane" in {detector.class_names[label] for label in boxes.labels}


def test_the_worked_example_is_short_finds_objects_and_has_gradients():
    assert len(EXAMPLE.read_text().splitlines()) < 30
    detector, image = load_detector(f"{EXAMPLE}:build"), torch.full((3, 100, 150), 0.2)
    image[:, 20:52, 80:112] = 0.9
    (boxes,) = detector.detect([image], 0.5)
    assert boxes.xyxy.tolist() == [[80, 20, 112, 52]]
    require_gradients(detector).candidates(image.requires_grad_()[None]).log_odds(
        0
    ).max().backward()
    assert (image.grad[:, 20:52, 80:112] > 0).all()


def test_a_factory_module_is_found_in_the_working_folder(tmp_path, monkeypatch):
    shutil.copy(EXAMPLE, tmp_path / "a_users_module.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert load_detector("a_users_module:build").class_names == ("aircraft",)
    with pytest.raises(InputError, match="Leave out --input-size"):
        load_detector("a_users_module:build", 320)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("", "has no attribute 'build'"),
        ("import no_such_package", "no_such_package"),
        ("def build(weights): ...", "takes no arguments"),
        ("def build(): return 3", "is a int, not a detector"),
        ("def build(:", "SyntaxError"),
    ],
)
def test_a_broken_factory_is_explained(code, message, tmp_path):
    (tmp_path / "broken.py").write_text(code)
    with pytest.raises(InputError, match=message):
        load_detector(f"{tmp_path / 'broken.py'}:build")


def test_maite_models_may_score_every_class(subjects):
    protocols = pytest.importorskip("maite.protocols.object_detection")
    assert isinstance(subjects("maite").source, protocols.Model)

    class Model(own_subjects.MaiteModel):
        def __call__(self, batch):
            return [own_subjects.Target([[1, 2, 3, 4]], [self.model], [[0.1, 0.7, 0.2]])]

    boxes = found(Model(4))
    assert (boxes.labels.item(), boxes.scores.item()) == (1, pytest.approx(0.7))
    with pytest.raises(InputError, match="label 5"):
        found(Model(5))


@pytest.mark.parametrize("name", ["yolov5", "yolov8", "onnx-yolov8", "faster-rcnn"])
def test_files_are_recognized_by_content(name, subjects, tmp_path):
    shutil.copy(subjects(name).source, tmp_path / "download")
    assert_same_boxes(found(tmp_path / "download"), subjects(name).oracle(IMAGE))


@pytest.mark.parametrize("name", ["yolov5", "yolov8", "onnx-yolov8", "darknet-v3", "detr"])
def test_a_half_copied_file_is_named(name, subjects, copied):
    source, folder = Path(subjects(name).source), copied(name)
    path = folder / ("model.safetensors" if source.is_dir() else source.name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"{folder.name}.* again"):
        load_detector(folder if source.is_dir() else path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a weights file"),
        (b"<!DOCTYPE html>", "not a weights file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (safetensors.torch.save({"weight": torch.ones(1)}), "which network"),
    ],
    ids=["empty", "page", "pointer", "anonymous"],
)
def test_what_is_not_a_model_is_explained(content, message, tmp_path):
    (tmp_path / "best.pt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_detector(tmp_path / "best.pt")


@pytest.mark.parametrize("source", ["", "best.pt", "weights/best.pt", "tests/missing", "a/b/c"])
def test_a_mistyped_path_is_not_taken_for_a_hub_name(source, monkeypatch):
    monkeypatch.chdir(EXAMPLE.parents[1])
    monkeypatch.setattr("aeropatch.detectors.transformers.snapshot_download", None)
    with pytest.raises(InputError, match="There is no detector at"):
        load_detector(source)


def test_a_hub_name_fetches_only_settings_and_weights(subjects, monkeypatch):
    asked = []

    def download(name, allow_patterns):
        asked.append((name, allow_patterns))
        return subjects("detr").source

    monkeypatch.setattr("aeropatch.detectors.transformers.snapshot_download", download)
    assert_same_boxes(found("someone/detr-v1.5"), subjects("detr").oracle(IMAGE))
    assert asked == [("someone/detr-v1.5", ["*.json", "model*.safetensors"])]


@pytest.mark.parametrize(
    ("name", "package", "extra"),
    [
        ("yolov8", "ultralytics", "ultralytics"),
        ("detr", "transformers", "transformers"),
        ("onnx-yolov8", "onnxruntime", "onnx"),
    ],
)
def test_a_missing_extra_names_its_install_command(name, package, extra, subjects, monkeypatch):
    source = subjects(name).source
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=rf"pip install .*\[{extra}\]"):
        load_detector(source)


def test_the_recorded_input_size_is_the_default(tmp_path):
    model = yolov5_subjects.build_model("v5")
    path = yolov5_subjects.save(tmp_path / "best.pt", model, opt={"imgsz": 320})
    scales = [load_detector(path, size).input_scale(640, 480) for size in (None, 160, "native")]
    assert scales == [(0.5, 0.5), (0.25, 0.25), (1, 1)]


def test_an_unfinished_run_is_read_from_its_moving_average(tmp_path):
    torch.manual_seed(0)
    raw, average = (yolov5_subjects.build_model("v5") for _ in range(2))
    path = yolov5_subjects.save(tmp_path / "last.pt", raw, ema=average)
    assert_same_boxes(found(path), yolov5_subjects.detections(average, IMAGE))


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (lambda block: block["cv1"]["conv"].state.update(dilation=(2, 2)), "unusual settings"),
        (lambda block: block["cv1"].state["_modules"].update(act=block["m"]), "is not a standard"),
        (lambda block: block["cv1"]["conv"]["weight"].data.fill_(torch.nan), "NaN"),
    ],
)
def test_an_altered_yolov5_is_refused_rather_than_misread(alter, message, subjects, tmp_path):
    checkpoint = pickles.read_checkpoint(subjects("yolov5").source)
    alter(checkpoint["model"]["model"]["3"])
    pickles.write_checkpoint(tmp_path / "fork.pt", checkpoint)
    with pytest.raises(InputError, match=message):
        load_detector(tmp_path / "fork.pt")


def test_a_fused_ultralytics_checkpoint_loads(subjects, tmp_path):
    wrapper = ultralytics_subjects.opened(subjects("yolov10").source)
    wrapper.model.end2end = True
    torch.save({"model": wrapper.model.fuse(verbose=False)}, tmp_path / "fused.pt")
    assert_same_boxes(
        found(tmp_path / "fused.pt", 160), ultralytics_subjects.predicted(wrapper, IMAGE)
    )


def test_darknet_files_as_its_trainer_and_windows_leave_them(subjects, copied):
    folder = copied("darknet-v3")
    config = folder / "model.cfg"
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    (folder / "other.cfg").write_text("[net]")
    (folder / "model.names").rename(folder / "obj.names")
    (folder / "model.weights").rename(folder / "model_best.weights")
    for source in (folder, config, folder / "model_best.weights"):
        assert load_detector(source).class_names == subjects("darknet-v3").class_names
        assert_same_boxes(found(source), subjects("darknet-v3").oracle(IMAGE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[upsample]", "[lstm]", r"\[lstm\] is not supported"),
        ("classes=3", "classes=3\nnew_coords=1", "new_coords"),
        ("classes=3", "classes=4", "describes"),
        ("filters=8", "filters=16000", "describes"),
        ("layers=-3", "layers=-2", "reads a detection head"),
        ("layers=-3", "layers=99", "not a Darknet detector"),
        ("width = 160", "", "'width' is missing"),
    ],
)
def test_a_darknet_cfg_that_does_not_fit_is_explained(old, new, message, copied):
    config = copied("darknet-v3") / "model.cfg"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_detector(config)


def test_pickled_transformers_weights_load_and_missing_ones_are_refused(subjects, copied):
    folder = copied("detr")
    weights = {
        k: v.clone() for k, v in safetensors.torch.load_file(folder / "model.safetensors").items()
    }
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    assert_same_boxes(found(folder / "pytorch_model.bin"), subjects("detr").oracle(IMAGE))
    del weights["class_labels_classifier.weight"]
    torch.save(weights, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="no weights for class_labels_classifier"):
        load_detector(folder)


@pytest.mark.parametrize(
    "builder",
    [
        "fasterrcnn_resnet50_fpn",
        "fasterrcnn_resnet50_fpn_v2",
        "fasterrcnn_mobilenet_v3_large_320_fpn",
        "retinanet_resnet50_fpn",
        "retinanet_resnet50_fpn_v2",
        "fcos_resnet50_fpn",
        "ssd300_vgg16",
    ],
)
def test_stock_torchvision_weights_are_recognized(builder, monkeypatch):
    from aeropatch.detectors.torchvision import adapter

    with torch.device("meta"):  # Shapes are all that recognition reads.
        model = getattr(detection, builder)(weights_backbone=None, num_classes=5)
        monkeypatch.setattr(adapter, "_detector", lambda rebuilt, names: rebuilt)
        rebuilt = adapter.from_weights(Path(f"{builder}.pth"), model.state_dict())
        if "mobilenet" in builder:
            with pytest.raises(InputError, match="fits both"):
                adapter.from_weights(Path("model.pth"), model.state_dict())
    assert repr(rebuilt) == repr(model)


def test_a_detector_passes_through():
    class Nothing:
        class_names = ("a",)

        def detect(self, images, min_score):
            return [Boxes.empty() for _ in images]

    detector = Nothing()
    assert load_detector(detector) is detector
