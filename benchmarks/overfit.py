"""Show that each architecture outside the zoo can learn, by overfitting two small scenes.

    python benchmarks/overfit.py [NAME ...]

Every network starts from random weights. Exits 1 if any fails to reach the goal.
"""

import argparse
import sys

import numpy as np
import torch
from tables import heading, line

from aeropatch.detectors.architectures import build_network, learning_rate
from aeropatch.detectors.network import NetworkDetector, Preprocessing
from aeropatch.hardware import default_device
from aeropatch.sample import as_tensor
from aeropatch.scenes import generate_scenes
from aeropatch.training.crops import Batch
from aeropatch.training.loop import Objective, Schedule, fit
from aeropatch.training.supervised import batch_loss
from aeropatch.training.validation import mean_ap50

OUTSIDE_THE_ZOO = (
    "yolov2-light",
    "yolov3-light",
    "yolov2",
    "yolov3-tiny",
    "yolov3",
    "yolov5m",
    "yolov5l",
    "yolov5x",
    "ssd",
    "faster-rcnn",
    "swin",
)
MIN_AP50 = 0.9


def overfit(name: str, steps: int) -> tuple[float, float]:
    """ap50 on the training images, before and after."""
    scenes, device = generate_scenes(2, seed=0, size_px=128), default_device()
    images = as_tensor(np.stack([scene.image.read() for scene in scenes.samples]), device)
    batch = Batch(images, [scene.labels.boxes.to(device) for scene in scenes.samples])
    torch.manual_seed(0)
    network = build_network(name, len(scenes.class_names))
    detector = NetworkDetector(network, scenes.class_names, Preprocessing())
    objective = Objective(
        batches=lambda step: batch,
        loss=lambda network, batch: batch_loss(detector, network, batch),
        score=lambda network: mean_ap50(detector.with_network(network), scenes.samples),
    )
    schedule = Schedule(learning_rate(name), steps=steps, score_start=True)
    validations = fit(detector.network, objective, schedule).history.validations
    return validations[0].score, validations[-1].score


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=OUTSIDE_THE_ZOO)
    parser.add_argument("--steps", type=int, default=150)
    arguments = parser.parse_args()
    print(heading("Architecture", "ap50 before", "ap50 after"))
    scores = []
    for name in arguments.names:
        before, after = overfit(name, arguments.steps)
        print(line(name, before, after), flush=True)
        scores.append(after)
    return int(min(scores) < MIN_AP50)


if __name__ == "__main__":
    sys.exit(main())
