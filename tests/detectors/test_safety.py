"""Loading a file never runs code from it."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from aeropatch.detectors import load_detector, pickles, tuned
from aeropatch.errors import InputError
from aeropatch.jobs.export import export
from aeropatch.settings.export import ExportSettings
from tests.detectors.subjects import MIN_SCORE, assert_same_boxes, picture


class Call:
    """Unpickling it calls a function."""

    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def writing_code(marker):
    return f"open({str(marker)!r}, 'w').close()"


@pytest.fixture
def marker(tmp_path):
    path = tmp_path / "marker"
    yield path
    assert not path.exists()


@pytest.fixture
def trap(marker):
    payload = Call(exec, writing_code(marker))
    pickle.loads(pickle.dumps(payload))
    marker.unlink()  # It was written, so the trap works.
    return payload


@pytest.mark.parametrize("name", ["yolov5", "yolov3", "yolo11", "faster-rcnn", "ssd"])
def test_a_real_checkpoint_with_a_trap_in_it_is_refused(name, subjects, trap, tmp_path):
    checkpoint = pickles.read_checkpoint(subjects(name).source)
    (checkpoint if isinstance(checkpoint, dict) else checkpoint.state)["notes"] = trap
    pickles.write_checkpoint(tmp_path / "model.pt", checkpoint)
    with pytest.raises(InputError, match=r"refused.*exec"):
        load_detector(tmp_path / "model.pt")


@pytest.mark.parametrize("suffix", [".pt", ".bin", ".safetensors", ".onnx", ".weights", ".cfg", ""])
@pytest.mark.parametrize("form", ["zip", "legacy", "bare", "protocol 4"])
def test_a_trap_is_refused_under_any_name_and_in_any_form(suffix, form, trap, tmp_path):
    path = tmp_path / f"model{suffix}"
    if form == "bare":
        path.write_bytes(pickle.dumps(trap))
    else:
        protocol, zipped = 4 if form == "protocol 4" else 2, form != "legacy"
        torch.serialization.save({"model": trap}, path, pickle, protocol, zipped)
    with pytest.raises(InputError, match="refused"):
        load_detector(path)


def test_a_transformers_folder_with_a_trap_is_refused(subjects, trap, tmp_path):
    folder = Path(shutil.copytree(subjects("detr").source, tmp_path / "model"))
    (folder / "model.safetensors").unlink()
    torch.save({"weight": trap}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="refused"):
        load_detector(folder)


def test_code_that_a_transformers_folder_names_is_ignored(subjects, marker, tmp_path):
    folder = Path(shutil.copytree(subjects("detr").source, tmp_path / "model"))
    (folder / "mine.py").write_text(writing_code(marker))
    named = {"auto_map": {"AutoConfig": "mine.A", "AutoModelForObjectDetection": "mine.B"}}
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | named))
    assert load_detector(folder).class_names == subjects("detr").class_names


def test_a_trap_within_a_tuned_model_is_refused(detectors, trap, tmp_path):
    path = Path(tuned.save_tuned(tmp_path / "model.safetensors", detectors("yolov8")))
    card = {tuned.TunedCard.KEY: tuned.TunedCard.read(path).model_dump_json()}
    torch.save(trap, tmp_path / "trap")
    content = torch.tensor(list((tmp_path / "trap").read_bytes()), dtype=torch.uint8)
    safetensors.torch.save_file({tuned.LAYERS_KEY: content}, path, card)
    with pytest.raises(InputError, match="refused"):
        load_detector(path)


def test_tuned_weights_do_not_choose_the_factory_to_run(detectors, subjects, tmp_path):
    path = tmp_path / "model.safetensors"
    assert tuned.save_tuned(path, detectors("factory")) == f"{subjects('factory').source}+{path}"
    with pytest.raises(InputError, match=r"Pass --detector .*mine.py:build\+"):
        load_detector(path)


def test_a_trap_as_the_template_of_an_export_is_refused(detectors, trap, tmp_path):
    torch.save({"model": trap}, tmp_path / "like.pt")
    with pytest.raises(InputError, match="refused"):
        export(detectors("yolov5"), tmp_path / "new.pt", ExportSettings(like=tmp_path / "like.pt"))


def test_a_library_constructor_that_evaluates_text_is_never_called(subjects, marker, tmp_path):
    subjects("yolov8")
    model_class = sys.modules["ultralytics.nn.tasks"].DetectionModel
    config = {"activation": writing_code(marker), "nc": 1, "backbone": [], "head": []}
    torch.save({"model": Call(model_class, config)}, tmp_path / "model.pt")
    with torch.serialization.safe_globals([model_class]):  # As the library itself may have done.
        with pytest.raises(InputError):
            load_detector(tmp_path / "model.pt")
        assert model_class in torch.serialization.get_safe_globals()


def test_hooks_and_replaced_methods_in_a_checkpoint_are_dropped(subjects, tmp_path):
    checkpoint = pickles.read_checkpoint(subjects("yolov8").source)
    layer = checkpoint["ema"]["model"]["0"]
    layer.state["_forward_pre_hooks"] = {0: layer["conv"]}
    layer.state["forward"] = layer.state["_call_impl"] = layer["act"]
    pickles.write_checkpoint(tmp_path / "model.pt", checkpoint)
    image = picture(160, 128)
    (found,) = load_detector(tmp_path / "model.pt").detect([image], MIN_SCORE)
    assert_same_boxes(found, subjects("yolov8").oracle(image))


@pytest.mark.parametrize("name", ["yolov5", "yolov8"])
def test_a_module_that_contains_itself_is_refused(name, subjects, tmp_path):
    checkpoint = pickles.read_checkpoint(subjects(name).source)
    block = pickles.pickled_model(checkpoint)["model"]["3"]
    block.state["_modules"]["loop"] = block
    pickles.write_checkpoint(tmp_path / "model.pt", checkpoint)
    with pytest.raises(InputError):
        load_detector(tmp_path / "model.pt")
