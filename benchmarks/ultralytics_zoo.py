"""Train a YOLO11n and a YOLO11n-OBB on RSOD with ultralytics' own trainer, from their yaml.

    AEROPATCH_DATA=FOLDER python benchmarks/ultralytics_zoo.py [--seconds 60] [--out zoo] [NAME ...]

Nothing is downloaded, and a model whose file exists is kept. A minute suits a GPU; a CPU needs far
longer. RSOD's boxes are upright, so the oriented model learns them as rectangles at right angles.
"""

import argparse
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import yaml
from PIL import Image

from aeropatch.data import load_dataset
from aeropatch.detectors.ultralytics import import_ultralytics
from aeropatch.files import write_bytes
from aeropatch.sample import Sample

NAMES = ("yolo11n", "yolo11n-obb")
PASSES_PER_EPOCH = 4
"""Each epoch ends in a validation and a checkpoint, which one pass over RSOD would not repay."""
SHORT_RUN = {
    "optimizer": "AdamW",
    "lr0": 3e-3,
    "momentum": 0.9,
    "warmup_epochs": 1,
    "warmup_bias_lr": 0.0,
    "close_mosaic": 0,
    "flipud": 0.5,
    "cache": "ram",
    "deterministic": False,
    "plots": False,
}


def label_text(sample: Sample, oriented: bool) -> str:
    labels = sample.labels[~sample.labels.ignore]
    corners = labels.corners / (sample.image.width, sample.image.height)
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
        for index, sample in enumerate(dataset.samples):
            Image.fromarray(sample.image.read()).save(images / f"{index}.jpg", quality=95)
            (labels / f"{index}.txt").write_text(label_text(sample, oriented))
    splits = {"train": ["images/train"] * PASSES_PER_EPOCH, "val": "images/val"}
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
        imgsz=arguments.input_size,
        batch=16,
        nbs=16,
        pretrained=False,
        amp=False,  # Its check downloads a model.
        project=folder / "runs",
        **SHORT_RUN,
    )
    return model.trainer.best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--seconds", type=float, default=60, help="for each model")
    parser.add_argument("--input-size", type=int, default=640)
    parser.add_argument("--out", type=Path, default=Path("zoo"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        keep_offline(Path(scratch))
        for name in arguments.names:
            if not (path := arguments.out / f"{name}.pt").exists():
                write_bytes(path, trained(name, Path(scratch) / name, arguments).read_bytes())


if __name__ == "__main__":
    main()
