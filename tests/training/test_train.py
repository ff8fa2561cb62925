from dataclasses import replace

import pytest
import torch
from PIL import Image
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator

from aeropatch.detectors import load_detector
from aeropatch.detectors.network import NetworkDetector, Preprocessing
from aeropatch.detectors.saved import load_model, read_card
from aeropatch.detectors.torchvision import TorchvisionNetwork
from aeropatch.errors import InputError
from aeropatch.jobs.train import train
from aeropatch.scenes import generate_scenes
from aeropatch.settings.training import TrainingSettings
from aeropatch.training.crops import CropBatches
from aeropatch.training.loop import Schedule
from aeropatch.training.validation import affordable, mean_ap50

QUICK = TrainingSettings(arch="builtin", steps=2, crops=4)


@pytest.fixture(scope="module")
def scenes():
    return generate_scenes(8, seed=11, size_px=160)


@pytest.fixture
def folder(scenes, tmp_path):
    """The scenes in DOTA's format."""
    for part in ("images", "labelTxt"):
        (tmp_path / "data" / part).mkdir(parents=True)
    for sample in scenes.samples:
        Image.fromarray(sample.image.read()).save(tmp_path / "data/images" / sample.name)
        rows = sample.labels.of_class(0).corners.reshape(-1, 8)
        text = "".join(f"{' '.join(map(str, row))} plane 0\n" for row in rows)
        (tmp_path / "data/labelTxt" / sample.name).with_suffix(".txt").write_text(text)
    return tmp_path / "data"


def test_the_command_trains_a_model_that_finds_aircraft_in_new_scenes(cli, folder, tmp_path):
    out = tmp_path / "model"
    options = ["--arch", "builtin", "--steps", 150, "--crops", 4, "--out", out, "--json"]
    result = cli("train", folder, *options).json
    assert (result["classes"], result["steps"]) == (["plane"], 150)
    assert mean_ap50(load_detector(out), generate_scenes(4, seed=12, size_px=160).samples) > 0.8
    assert read_card(out).provenance["settings"]["steps"] == 150


def test_steps_and_seed_decide_the_weights_even_across_a_kill(scenes, tmp_path, monkeypatch):
    def weights(name, seed):
        settings = QUICK.replace(steps=4, seed=seed)
        return train(scenes, settings, out=tmp_path / name).detector.network.head.weight

    unbroken, other = weights("unbroken", 1), weights("other", 2)
    draw, steps = CropBatches.__call__, []

    def killed_once(batches, step):
        steps.append(step)
        if steps == [0, 1, 2]:
            raise KeyboardInterrupt
        return draw(batches, step)

    monkeypatch.setattr(CropBatches, "__call__", killed_once)
    monkeypatch.setattr("aeropatch.training.loop.CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        weights("resumed", 1)
    assert torch.equal(weights("resumed", 1), unbroken)
    assert steps == [0, 1, 2, 2, 3]
    assert not torch.equal(other, unbroken)


def test_fine_tuning_matches_classes_by_name(scenes, tmp_path):
    reordered = scenes.aligned_to(["car", "aircraft"])
    trained = train(reordered, QUICK, init=load_detector(None), out=tmp_path / "model")
    assert trained.detector.class_names == ("aircraft", "car")
    assert trained.history.validations[0].score > 0.9


@pytest.mark.parametrize("names", [("jet", "van"), ("jet", "van", "boat")])
def test_fine_tuning_on_other_classes_keeps_the_features(scenes, tmp_path, names):
    start, settings = load_detector(None), QUICK.replace(learning_rate=1e-6)
    train(replace(scenes, class_names=names), settings, init=start, out=tmp_path / "model")
    tuned = load_model(tmp_path / "model")
    assert tuned.class_names == names
    features = [one.network.merge.conv.weight for one in (tuned, start)]
    torch.testing.assert_close(*features, atol=1e-3, rtol=0)


def test_another_librarys_network_is_fine_tuned_but_gets_no_new_classes(scenes, tmp_path):
    body = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 16, 16))
    body.out_channels = 32
    network = TorchvisionNetwork(FCOS(body, 2, anchor_generator=AnchorGenerator([[16]], [[1.0]])))
    start = NetworkDetector(network, scenes.class_names, Preprocessing())
    trained = train(scenes, QUICK.replace(arch=None), init=start, out=tmp_path / "model")
    assert load_detector(trained.saved_as).class_names == scenes.class_names
    assert [validation.step for validation in trained.history.validations] == [0, 2]
    with pytest.raises(InputError, match="no class 'jet'"):
        train(replace(scenes, class_names=("jet", "car")), init=start, out=tmp_path / "other")


def test_large_scenes_are_validated_on_a_bounded_draw_of_tiles():
    scene = replace(generate_scenes(1, size_px=640).samples[0], tile_px=256)
    watched = affordable([scene] * 50, Schedule(1e-3, seconds=1))
    assert 4e6 <= sum(tile.image.width * tile.image.height for tile in watched) < 4.1e6
    assert mean_ap50(load_detector(None), watched[:12]) > 0.85


def test_a_diverging_run_says_so_and_leaves_finite_weights(scenes, tmp_path):
    with pytest.raises(InputError, match=r"finite.*--learning-rate"):
        train(scenes, QUICK.replace(steps=30, learning_rate=1e30), out=tmp_path / "model")
    weights = load_model(tmp_path / "model").network.state_dict().values()
    assert all(weight.isfinite().all() for weight in weights)


def test_data_without_objects_is_refused_before_training(scenes, tmp_path):
    bare = scenes.subset(replace(one, labels=one.labels[:0]) for one in scenes.samples)
    with pytest.raises(InputError, match=r"training images.*no labelled object"):
        train(bare, QUICK, out=tmp_path / "model")
    with pytest.raises(InputError, match=r"validation images.*--val"):
        train(scenes, QUICK, val=bare, out=tmp_path / "model")


def test_an_architecture_that_contradicts_init_is_refused(scenes, tmp_path):
    with pytest.raises(InputError, match="Leave out --arch"):
        train(scenes, QUICK.replace(arch="ssd"), init=load_detector(None), out=tmp_path / "model")


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--steps", 5, "--seconds", 5], "not both"), (["--arch", "yolov9"], "yolov5n")],
)
def test_bad_options_exit_2(cli, tmp_path, options, message):
    run = cli("train", tmp_path, "--out", tmp_path / "model", *options)
    assert run.status == 2
    assert message in run.err
