"""Train a YOLO11n and a YOLO11n-OBB on RSOD with ultralytics' own trainer, from their yaml.

    AEROPATCH_DATA=FOLDER python benchmarks/ultralytics_zoo.py [--seconds N] [--out zoo] [NAME ...]

Nothing is downloaded, and a model whose file exists is kept. Small crops let a CPU do it.
RSOD's boxes are upright, so the oriented model learns them as rectangles at right angles.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from aeropatch.data import load_dataset
from aeropatch.detectors.ultralytics import import_ultralytics
from aeropatch.files import write_bytes
from aeropatch.sample import Labels, Pixels, Sample

NAMES = ("yolo11n", "yolo11n-obb")
CROP_PX = 160
CROPS = {"train": 1200, "val": 64}
INPUT_SIZE = 1024
"""Recorded for prediction: RSOD's images then keep about the scale of the crops."""
SHORT_RUN = {
    "optimizer": "AdamW",
    "lr0": 3e-3,
    "momentum": 0.9,
    "warmup_epochs": 1,
    "warmup_bias_lr": 0.0,
    "mosaic": 0.0,
    "close_mosaic": 0,
    "scale": 0.3,
    "workers": 0,
    "flipud": 0.5,
    "cache": "ram",
    "deterministic": False,
    "plots": False,
}


def crops(samples: Sequence[Sample], count: int) -> Iterator[tuple[Pixels, Labels]]:
    """Three in four lie around an object. Labels keep the boxes that are mostly inside."""
    rng = np.random.default_rng(0)
    visits = Counter(rng.integers(len(samples), size=count).tolist())
    for index, times in visits.items():
        pixels, labels = samples[index].image.read(), samples[index].labels
        room = np.array(pixels.shape[1::-1]) - CROP_PX
        for _ in range(times):
            origin = rng.uniform(0, room)
            if len(labels) and rng.random() < 0.75:
                origin = rng.choice(labels.corners).mean(0) - rng.uniform(0.3, 0.7, 2) * CROP_PX
            left, top = origin.clip(0, room).astype(int)
            cut = (labels.corners - (left, top)).clip(0, CROP_PX).astype(np.float32)
            inside = np.ptp(cut, axis=1).prod(1) > np.ptp(labels.corners, axis=1).prod(1) / 2
            crop = pixels[top : top + CROP_PX, left : left + CROP_PX]
            yield crop, replace(labels, corners=cut)[inside & ~labels.ignore]


def label_text(labels: Labels, oriented: bool) -> str:
    corners = labels.corners / CROP_PX
    lines = []
    for class_id, outline in zip(labels.class_ids, corners, strict=True):
        low, high = outline.min(0), outline.max(0)
        values = outline.ravel() if oriented else (*(low + high) / 2, *(high - low))
        lines.append(f"{class_id} {' '.join(f'{value:.6f}' for value in values)}\n")
    return "".join(lines)


def convert(rsod: Path, folder: Path, oriented: bool) -> Path:
    """Write the train and val splits as ultralytics reads them, and return their data.yaml."""
    for split in ("train", "val"):
        dataset = load_dataset(rsod / split)
        images, labels = folder / "images" / split, folder / "labels" / split
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for index, (pixels, boxes) in enumerate(crops(dataset.samples, CROPS[split])):
            Image.fromarray(pixels).save(images / f"{index}.jpg", quality=95)
            (labels / f"{index}.txt").write_text(label_text(boxes, oriented))
    splits = {"train": "images/train", "val": "images/val"}
    (folder / "data.yaml").write_text(yaml.safe_dump(splits | {"names": dataset.class_names}))
    return folder / "data.yaml"


def keep_offline(folder: Path) -> None:
    """Even offline, the trainer fetches a font for its plots unless its settings hold one."""
    os.environ["YOLO_CONFIG_DIR"] = str(folder)
    (folder / "Ultralytics").mkdir()
    (folder / "Ultralytics" / "Arial.ttf").touch()


def trained(name: str, folder: Path, arguments: argparse.Namespace) -> Path:
    """The checkpoint that the trainer found best on the val split."""
    rsod = Path(os.environ["AEROPATCH_DATA"]) / "data" / "rsod"
    model = import_ultralytics().YOLO(f"{name}.yaml")
    model.train(
        data=convert(rsod, folder, oriented=name.endswith("obb")),
        time=arguments.seconds / 3600,
        imgsz=CROP_PX,
        batch=16,
        nbs=16,
        pretrained=False,
        amp=False,  # Its check downloads a model.
        project=folder / "runs",
        **SHORT_RUN,
    )
    best = import_ultralytics().YOLO(model.trainer.best)
    best.model.args["imgsz"] = best.ckpt["train_args"]["imgsz"] = INPUT_SIZE
    best.save(folder / "resized.pt")
    return folder / "resized.pt"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--seconds", type=float, default=420, help="for each model")
    parser.add_argument("--out", type=Path, default=Path("zoo"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        keep_offline(Path(scratch))
        for name in arguments.names:
            if not (path := arguments.out / f"{name}.pt").exists():
                write_bytes(path, trained(name, Path(scratch) / name, arguments).read_bytes())


if __name__ == "__main__":
    main()
