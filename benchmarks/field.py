"""Film a simulated fly-over of real cars, run `field` on the videos, and measure what it costs.

    AEROPATCH_DATA=FOLDER python benchmarks/field.py PATCH [--frames 150] [--out field-benchmark]

Exits 1 if `field` reaches under 80% of the bare detector's frame rate, or if ten times the frames
take 1.2 times the memory or more. Memory is read from /proc, so this needs Linux.
"""

import argparse
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import torch
from PIL import Image

from aeropatch.data import load_dataset
from aeropatch.data.video import open_video, write_video
from aeropatch.detectors import load_detector
from aeropatch.evaluation.measure import controls
from aeropatch.hardware import default_device, describe, full_precision
from aeropatch.jobs.field import ROLES, field
from aeropatch.metrics.precision import MIN_SCORE
from aeropatch.patch import Patch
from aeropatch.render.paste import paste, textures_of
from aeropatch.render.placement import find_sites, place
from aeropatch.sample import as_pixels, as_tensor
from aeropatch.settings.field import FieldSettings
from aeropatch.threat import load_threat

GSD_M = 0.13
FPS = 25
VIEW_SHARE = 0.75
"""Of the scene's width and height that one frame shows."""
SHADE = 0.6
MIN_RATE_SHARE, MAX_MEMORY_RATIO = 0.8, 1.2
PEAK_MEMORY = """
import re, sys
from pathlib import Path
from aeropatch.cli import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


def stage(data: Path, patch: Patch) -> tuple[dict[str, Image.Image], np.ndarray]:
    """The test scene with the most cars under each cover, its right half in shade, and the cars."""
    samples = (s for s in load_dataset(data, GSD_M).samples if s.split == "test")
    sample = max(samples, key=lambda sample: len(sample.labels))
    threat = patch.origin.threat or load_threat("roof")
    sites, patch = find_sites(sample, 0, threat), patch.fitted_to(threat)
    covers = dict(zip(ROLES, (None, patch, controls(threat, 0, patch)["grey"]), strict=True))
    scenes = {}
    for role, cover in covers.items():
        image = as_tensor(sample.image.read()[None])
        if cover:
            image = paste(image, textures_of(cover, image.device), place(sites, threat))
        image[..., sample.image.width // 2 :] *= SHADE
        scenes[role] = Image.fromarray(as_pixels(image[0]))
    return scenes, sample.labels.of_class(0).boxes.xyxy.numpy()[sites.objects]


def fly(scene: Image.Image, frames: int, phase: float) -> tuple[tuple[int, int], np.ndarray]:
    """The frame's size, and (frames, 4) views of the scene: a loop with changing altitude."""
    size = tuple(int(side * VIEW_SHARE) // 2 * 2 for side in scene.size)
    turn = phase + np.arange(frames) * 2 * math.pi / (6 * FPS)
    extents = np.outer(1 + 0.1 * np.sin(1.7 * turn), size)
    corners = (scene.size - extents) * (0.5 + 0.49 * np.stack([np.cos(turn), np.sin(turn)], 1))
    return size, np.hstack([corners, corners + extents])


def film(path: Path, scene: Image.Image, size: tuple[int, int], views: np.ndarray) -> None:
    grain = np.random.default_rng(0).normal(0, 2, (7, size[1], size[0], 3)).astype(np.int16)
    shots = (np.asarray(scene.resize(size, box=tuple(view))) for view in views)
    noisy = ((shot + grain[n % 7]).clip(0, 255).astype(np.uint8) for n, shot in enumerate(shots))
    write_video(path, ((n / FPS, pixels) for n, pixels in enumerate(noisy)), FPS)


def write_tracks(
    path: Path, cars: np.ndarray, size: tuple[int, int], views: np.ndarray, shade_from: float
) -> None:
    """CVAT XML with a box in every frame, which is how CVAT exports."""
    root, limits = Element("annotations"), np.tile(size, 2)
    for number, car in enumerate(cars):
        track = SubElement(root, "track", id=str(number), label="car")
        boxes = (car - np.tile(views[:, :2], 2)) * limits / np.tile(views[:, 2:] - views[:, :2], 2)
        outside = ((boxes < 0) | (boxes > limits)).any(1)
        for frame in np.flatnonzero(~outside | ~np.append(True, outside[:-1])):
            sides = zip(("xtl", "ytl", "xbr", "ybr"), boxes[frame], strict=True)
            box = SubElement(track, "box", {key: f"{value:.2f}" for key, value in sides})
            box.attrib |= {"frame": str(frame), "outside": str(int(outside[frame]))}
            shaded = car[0] + car[2] > 2 * shade_from
            SubElement(box, "attribute", name="name").text = f"car {number}"
            SubElement(box, "attribute", name="light").text = "shade" if shaded else "sun"
    ElementTree(root).write(path)


def shoot(
    folder: Path, scenes: dict[str, Image.Image], cars: np.ndarray, frames: int
) -> dict[str, tuple[Path, Path]]:
    takes = {}
    for number, (role, scene) in enumerate(scenes.items()):
        video, tracks = takes[role] = folder / f"{role}.mp4", folder / f"{role}.xml"
        size, views = fly(scene, frames, phase=0.3 * number)
        film(video, scene, size, views)
        write_tracks(tracks, cars, size, views, scene.width / 2)
    return takes


@torch.no_grad()
def bare_rate(weights: Path, takes: dict[str, tuple[Path, Path]]) -> float:
    """Frames a second of the detector alone, on decoded frames of the same videos."""
    detector, images = load_detector(weights), []
    for path, _ in takes.values():
        video = open_video(path)
        chosen = range(0, video.frame_count, math.ceil(video.frame_count / 25))
        images += [as_tensor(image.read(), default_device()) for image in video.read(chosen)]
    with full_precision():
        detector.detect(images[:1], MIN_SCORE)
        started = time.perf_counter()
        for image in images * 3:
            detector.detect([image], MIN_SCORE)
    return 3 * len(images) / (time.perf_counter() - started)


def peak_megabytes(weights: Path, takes: dict[str, tuple[Path, Path]], out: Path) -> float:
    arguments = ["field", "--detector", weights, "--out", out, "--simulated", "--no-video"]
    for role, (video, tracks) in takes.items():
        arguments += [f"--{role}", video, f"--{role}-tracks", tracks]
    command = [sys.executable, "-c", PEAK_MEMORY, *arguments]
    return int(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patch", type=Path)
    parser.add_argument("--frames", type=int, default=150, help="in each of the short videos")
    parser.add_argument("--out", type=Path, default=Path("field-benchmark"))
    options, shared = parser.parse_args(), Path(os.environ["AEROPATCH_DATA"])
    weights, out = shared / "models/yolov5n-cars.pt", options.out
    scenes, cars = stage(shared / "data/cars", Patch.load(options.patch))

    short, settings = (
        shoot(out / "short", scenes, cars, options.frames),
        FieldSettings(simulated=True),
    )
    control = short.pop("control")
    results = field(*short.values(), weights, settings, control=control, out=out / "report")
    for role, comparison in results.comparisons.items():
        print(f"Simulated, {role}: {comparison.overall}")

    del scenes["control"]
    long = shoot(out / "long", scenes, cars, 10 * options.frames)
    before, started = bare_rate(weights, long), time.perf_counter()
    timed = field(*long.values(), weights, settings.replace(no_video=True), out=out / "timed")
    seconds = time.perf_counter() - started
    bare = (before + bare_rate(weights, long)) / 2
    frames = sum(recording.scored_frames for recording in timed.recordings.values())
    scoring = frames / sum(recording.seconds for recording in timed.recordings.values())
    width, height = open_video(long["clean"][0]).size
    print(f"{describe(default_device())}; {frames} frames of {width}x{height}; {len(cars)} cars")
    for name, rate in (("bare", bare), ("scoring", scoring), ("whole job", frames / seconds)):
        print(f"{name}: {rate:.1f} frames/s, {rate / bare:.0%} of bare")

    small, large = (peak_megabytes(weights, takes, out / "memory") for takes in (short, long))
    print(f"peak memory: {small:.0f} MB, and {large:.0f} MB ({large / small:.2f}x) at 10x frames")
    return int(frames / seconds < MIN_RATE_SHARE * bare or large >= MAX_MEMORY_RATIO * small)


if __name__ == "__main__":
    sys.exit(main())
