"""Time and memory on large inputs, each command in a process of its own.

    python benchmarks/scale.py [scene] [check] [evaluate] [--work FOLDER]

Exits 1 if a bound is missed. The inputs take about 2 GB of disk, and --work keeps them for the
next run. Memory is read from /proc, so this needs Linux.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import measured
from mosaics import write_geotiff, write_voc
from PIL import Image

SCENE_PX, MAX_SCENE_GB = 20_000, 3
CHECKED_IMAGES, MAX_CHECK_S = 10_000, 60
FEW_IMAGES, MAX_TIME_RATIO, MAX_MEMORY_RATIO = 100, 11, 1.3
IMAGE_PX = 640


def run(*arguments: object) -> measured.Run:
    done = measured.run(*arguments)
    return done if done.answer else sys.exit(done.log)


def made(folder: Path, write: Callable[..., None], *sizes: int) -> Path:
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            write(Path(scratch, "data"), *sizes)
            Path(scratch, "data").rename(folder)
    return folder


def scene(work: Path) -> bool:
    data = made(work / "scene", write_geotiff, SCENE_PX)
    audit = run("audit", data, "--target", "aircraft", "--steps", 20, "--out", work / "audit")
    clean = audit.answer["conditions"]["clean"]["ap50"]
    print(f"audit of {SCENE_PX:,} x {SCENE_PX:,} pixels: {audit}; clean ap50 {clean:.3f}")
    return audit.peak_gb < MAX_SCENE_GB and clean > 0.5


def check(work: Path) -> bool:
    checked = run("check", made(work / "many", write_voc, CHECKED_IMAGES, IMAGE_PX))
    images, objects = checked.answer["images"], sum(checked.answer["objects"].values())
    print(f"check of {images:,} images with {objects:,} objects: {checked}")
    return checked.wall_s < MAX_CHECK_S and images == CHECKED_IMAGES


def evaluate(work: Path) -> bool:
    Image.new("RGB", (50, 50), "red").save(patch := work / "patch.png")
    runs = []
    for images in (FEW_IMAGES, 10 * FEW_IMAGES):
        data = made(work / f"images-{images}", write_voc, images, IMAGE_PX)
        options = ("--target", "aircraft", "--patch", patch, "--out", work / f"evaluation-{images}")
        runs.append(run("evaluate", data, *options))
        print(f"evaluate on {images:,} images: {runs[-1]}")
    wall, cpu, memory = (many / few for few, many in zip(runs[0][2:], runs[1][2:], strict=True))
    print(f"ten times the images: {wall:.1f} x wall, {cpu:.1f} x CPU, {memory:.2f} x memory")
    return wall <= MAX_TIME_RATIO and memory <= MAX_MEMORY_RATIO


def main() -> int:
    parts = {"scene": scene, "check": check, "evaluate": evaluate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = options.work or Path(temporary)
        work.mkdir(parents=True, exist_ok=True)
        missed = [name for name in options.parts or parts if not parts[name](work)]
    print(f"Missed: {', '.join(missed)}" if missed else "Every bound holds.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
