from dataclasses import replace

import pytest

from aeropatch import TrainingSettings, load_detector, train
from aeropatch.scenes import generate_scenes
from tests.detectors.catalog import TRAINABLE


@pytest.mark.parametrize("name", ["ultralytics-rtdetr", "ssd"])
def test_another_librarys_network_trains_on_the_smallest_batch(name, tmp_path):
    detector = load_detector(TRAINABLE[name](tmp_path).source)
    scenes = replace(generate_scenes(2, 41, 128), class_names=detector.class_names[-2:])
    settings = TrainingSettings(steps=2, crops=4)
    trained = train(scenes, settings, init=detector, val=scenes, out=tmp_path / "tuned.safetensors")
    assert trained.history.steps == 2
