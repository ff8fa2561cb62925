"""Train six detectors on RSOD, then score each on its test images.

    AEROPATCH_DATA=FOLDER python benchmarks/zoo.py [--out zoo] [NAME ...]

A model whose file exists is only scored, and a killed run resumes. Exits 1 if any misses its goal.
"""

import argparse
import logging
import os
import sys
from pathlib import Path

from tables import heading, line

from aeropatch.data import load_dataset
from aeropatch.detectors.saved import load_model, read_card
from aeropatch.jobs.train import train
from aeropatch.settings.training import TrainingSettings
from aeropatch.training.validation import mean_ap50

SECONDS = {
    "yolov5n": 600,
    "ssd": 600,
    "faster-rcnn": 600,
    "swin": 600,
    "yolov3-tiny": 660,
    "yolov5s": 840,
}
MIN_AP50 = dict.fromkeys(SECONDS, 0.85) | {"yolov5n": 0.90}


def row(path: Path, ap50: float) -> str:
    card = read_card(path)
    history = card.provenance["history"]
    best = max(validation["score"] for validation in history["validations"])
    cells = (
        card.architecture,
        card.provenance["hardware"],
        f"{history['seconds']:.0f}",
        str(history["steps"]),
        f"{path.stat().st_size / 1e6:.1f}",
        f"{best:.3f}",
        f"{ap50:.3f}",
    )
    return line(*cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SECONDS))
    parser.add_argument("--out", type=Path, default=Path("zoo"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(SECONDS):
        parser.error(f"not in the zoo: {', '.join(sorted(unknown))}")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("aeropatch").setLevel(logging.INFO)
    rsod = Path(os.environ["AEROPATCH_DATA"]) / "data" / "rsod"
    test, scores = load_dataset(rsod / "test"), {}
    print(heading("Architecture", "Hardware", "Seconds", "Steps", "MB", "val ap50", "test ap50"))
    for name in arguments.names or SECONDS:
        path = arguments.out / f"{name}.safetensors"
        if not path.exists():
            settings = TrainingSettings(arch=name, variant="light", seconds=SECONDS[name])
            train(rsod / "train", settings, val=rsod / "val", out=path)
        scores[name] = mean_ap50(load_model(path), test.samples)
        print(row(path, scores[name]), flush=True)
    return int(any(score < MIN_AP50[name] for name, score in scores.items()))


if __name__ == "__main__":
    sys.exit(main())
