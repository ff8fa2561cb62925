import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from aeropatch.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real imagery and fixed detectors."""
    if not os.environ.get("AEROPATCH_DATA"):
        pytest.skip("needs real imagery and detectors: set AEROPATCH_DATA")
    return Path(os.environ["AEROPATCH_DATA"]).resolve()


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Run(status, *capsys.readouterr())

    return run
