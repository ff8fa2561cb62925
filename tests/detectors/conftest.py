from functools import cache

import pytest
import torch

from aeropatch.detectors import load_detector
from tests.detectors.catalog import EVERY


@pytest.fixture(scope="session")
def subjects(tmp_path_factory):
    """Builds a subject by its name, once."""

    @cache
    def build(name):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return EVERY[name](tmp_path_factory.mktemp(name))

    return build


@pytest.fixture(scope="session")
def detectors(subjects):
    """Loads a subject by its name, once."""
    return cache(lambda name: load_detector(subjects(name).source))
