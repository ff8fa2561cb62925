"""Two processes under torchrun, over gloo on the loopback address, against one.

torchrun runs this very file, once for all the tests.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from aeropatch import Patch, SearchSettings, distributed, evaluate, optimize
from aeropatch.jobs.study import study
from aeropatch.reporting import study as reporting
from tests.study import lab
from tests.toys import RedSquareDetector, red_squares

GREEN = Patch((np.tile(np.array([0, 255, 0, 255], np.uint8), (50, 50, 1)),))
SHARDS = {"uneven": 3, "empty": 1}
NO_CHARTS = dict.fromkeys(reporting._CHARTS, lambda study: [])


def evaluated(images):
    evaluation = evaluate(red_squares(images, size=128), RedSquareDetector(), GREEN)
    return evaluation.model_dump_json(exclude={"hardware"})


def claim_while_one_is_busy(folder):
    """Whoever takes the first item holds it until the other process has finished all the rest."""
    taken = []
    for _, item in distributed.claimed(range(6)):
        taken.append(item)
        (folder / f"item{item}").touch()
        while item == 0 and not (folder / "item5").exists():
            time.sleep(0.01)
    return taken


def work(folder):
    found = {name: evaluated(images) for name, images in SHARDS.items()}
    found["claimed"] = claim_while_one_is_busy(folder)
    patch = optimize(
        folder / "train", RedSquareDetector(), SearchSettings(steps=3), val=folder / "val"
    )
    found["patch"] = patch.fingerprint
    reporting._CHARTS = NO_CHARTS
    found["failed"] = len(study(folder / "study.toml", out=folder / "shared").failed)
    found["calls"] = [lab.CALLS["steps"], lab.CALLS["images"]]
    (folder / f"rank{distributed.rank()}.json").write_text(json.dumps(found))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = lab.write_data(tmp_path_factory.mktemp("ranks"))
    lab.write_study(folder, detectors=[lab.toy(name) for name in ("a", "b", "broken")])
    return folder


@pytest.fixture(scope="module")
def ranks(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *address]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    command = [*torchrun, "-m", "tests.test_distributed", folder]
    subprocess.run(command, cwd=lab.ROOT, env=environment, check=True, timeout=600)
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1)]


@pytest.mark.parametrize("shards", SHARDS)
def test_two_processes_give_the_evaluation_of_one(ranks, shards):
    assert ranks[0][shards] == ranks[1][shards] == evaluated(SHARDS[shards])


def test_a_busy_process_holds_up_no_other(ranks):
    assert sorted(rank["claimed"] for rank in ranks) == [[0], [1, 2, 3, 4, 5]]


def test_both_processes_end_a_search_with_one_patch(ranks):
    assert ranks[0]["patch"] == ranks[1]["patch"]


def test_a_shared_study_does_each_piece_once_and_equals_a_lone_one(ranks, folder, monkeypatch):
    monkeypatch.setattr(reporting, "_CHARTS", NO_CHARTS)
    lab.CALLS.clear()
    alone = study(folder / "study.toml", out=folder / "alone")
    calls = np.array([rank["calls"] for rank in ranks])
    assert calls.sum(0).tolist() == [lab.CALLS["steps"], lab.CALLS["images"]]
    assert [rank["failed"] for rank in ranks] == [len(alone.failed)] * 2 == [6, 6]
    assert (folder / "shared/matrix.csv").read_text() == (folder / "alone/matrix.csv").read_text()


if __name__ == "__main__":
    work(Path(sys.argv[1]))
