"""One adapter of each kind by default; AEROPATCH_ALL_ADAPTERS=1 takes every trainable one."""

import os
from dataclasses import replace

import pytest
import torch

from aeropatch.data import Splits
from aeropatch.detectors import identify, load_detector
from aeropatch.jobs.harden import fine_tune
from aeropatch.jobs.sparring import Sparring
from aeropatch.scenes import generate_scenes
from aeropatch.settings.hardening import HardenSettings
from tests.detectors.catalog import TRAINABLE

SOME = ("darknet-tiny", "faster-rcnn", "factory")


@pytest.mark.parametrize("name", TRAINABLE if os.environ.get("AEROPATCH_ALL_ADAPTERS") else SOME)
def test_an_adapter_learns_and_loads_again(name, tmp_path):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        detector = load_detector(TRAINABLE[name](tmp_path).source)
    untouched = identify(detector).fingerprint
    scenes = replace(generate_scenes(1, 41, 128), class_names=(detector.class_names[-1], "other"))
    settings = HardenSettings(target=detector.class_names[-1], steps=2, crops=4)
    sparring = Sparring(Splits(scenes, scenes, scenes), detector, settings)
    training = fine_tune(sparring, "teacher", tmp_path / "hardened")

    old, new = (one.network.state_dict() for one in (detector, load_detector(training.model)))
    assert {key: one.shape for key, one in old.items()} == {k: v.shape for k, v in new.items()}
    assert any(not torch.equal(old[key].half(), new[key].half()) for key in old)
    assert all(torch.equal(old[key], new[key]) for key in old if "running_" in key)
    assert identify(detector).fingerprint == untouched
    assert name != "faster-rcnn" or training.method == "labels"
