"""Time each job against the bare detector passes that it needs. Needs an idle machine.

AEROPATCH_DATA=FOLDER python benchmarks/speed.py
"""

import subprocess
import sys
import tempfile
import time
from collections import deque
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch
from tables import markdown
from trials import first_images, reference, shared

from aeropatch import SearchSettings, detect, evaluate, load_threat
from aeropatch.detectors.folding import folded
from aeropatch.hardware import default_device, describe, full_precision
from aeropatch.jobs.optimize import search_patch
from aeropatch.lanes import opened_lanes
from aeropatch.patch import blank_patch
from aeropatch.sample import as_tensor
from aeropatch.search.loop import Search
from aeropatch.search.step import Stepper
from aeropatch.search.victim import Victim

CONDITIONS = 4
"""Clean, grey, noise and the patch."""
SEARCH_STEPS, BARE_STEPS = 1200, 150


class Timing(NamedTuple):
    seconds: float
    bare: float | None = None
    """The same passes, one after another on every thread."""
    bare_in_lanes: float | None = None
    """The same again, two at a time as aeropatch runs them."""

    def cells(self) -> list[str]:
        ratios = (f"{self.seconds / bare:.2f}" if bare else "" for bare in self[1:])
        return [f"{self.seconds:.2f}", f"{self.bare:.2f}" if self.bare else "", *ratios]


def timed(work) -> float:
    began = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def command_s(*arguments) -> float:
    command = [sys.executable, "-m", "aeropatch", *map(str, arguments)]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))


def bare_s(work, inputs) -> tuple[float, float]:
    """Of `work` on every input, in one lane and in two, once its kernels are built."""
    seconds = []
    for wanted in (False, True):
        with opened_lanes(wanted) as lanes:
            list(lanes.map(work, inputs[:4]))
            seconds.append(timed(lambda: list(lanes.map(work, inputs, rounds=3))))
    return tuple(seconds)


def step_timing(goal: str) -> Timing:
    """Every step of a real search, decoding included, against passes over its last batches."""
    bench, spent, last = reference(), [], deque(maxlen=BARE_STEPS)
    steps, learn = Search._steps, Stepper.learn

    def timed_steps(*arguments):
        spent.append(timed(lambda: list(steps(*arguments))))
        return ()

    def noting(stepper, turn, pull):
        last.append(turn)
        learn(stepper, turn, pull)

    with patch.object(Search, "_steps", timed_steps), patch.object(Stepper, "learn", noting):
        settings = SearchSettings(goal=goal, steps=SEARCH_STEPS)
        search_patch(bench.splits.train, bench.splits.val, [bench.subject], settings)
    victim = Victim.of(bench.subject.detector, bench.subject.target)

    def bare(windows) -> None:
        windows = windows.detach().requires_grad_()
        found = victim.window_candidates(windows)
        total = found.xyxy.sum() + found.class_logits.sum() + found.objectness_logits.sum()
        torch.autograd.grad(total, windows)

    times = bare_s(bare, [turn.batches[0].render(turn.textures) for turn in last])
    return Timing(sum(spent), *(seconds * SEARCH_STEPS / BARE_STEPS for seconds in times))


def forward_s(dataset) -> tuple[float, float]:
    """One float32 pass of the folded network over each image, already decoded and padded."""
    detector = reference().subject.detector
    network, padded = folded(detector.network), detector.preprocessing.padded
    images = (as_tensor(s.image.read()[None], default_device()) for s in dataset.samples)
    inputs = [padded(image).contiguous(memory_format=torch.channels_last) for image in images]
    with full_precision():
        return bare_s(lambda image: network(image).xyxy.shape, inputs)


@cache
def timings() -> dict[str, Timing]:
    bench, grey = reference(), blank_patch(load_threat("on"))
    detector, test, few = bench.subject.detector, bench.scored, first_images(bench.scored, 10)
    found = {f"A search's steps, goal `{goal}`": step_timing(goal) for goal in ("ap", "hide")}
    for images in (few, test):
        once = forward_s(images)
        four_times, count = [CONDITIONS * seconds for seconds in once], f"{len(images)} images"
        seconds = timed(lambda images=images: evaluate(images, detector, grey))
        found[f"`evaluate`, Python, {count}"] = Timing(seconds, *four_times)
    found[f"`detect`, Python, {count}"] = Timing(timed(lambda: detect(test, detector)), *once)
    inputs = [shared("data/rsod/test"), "--detector", shared("models/yolov5n-rsod.pt")]
    with tempfile.TemporaryDirectory() as folder:
        grey.save(picture := Path(folder) / "grey.png")
        seconds = command_s("evaluate", *inputs, "--patch", picture, "--out", folder)
        found[f"`evaluate`, command with report, {count}"] = Timing(seconds, *four_times)
        seconds = command_s("detect", *inputs, "--out", Path(folder) / "found.json")
        found[f"`detect`, command, {count}"] = Timing(seconds, *once)
    for name, words in {"`--help`": ["--help"], "`check`": ["check", shared("data/rsod")]}.items():
        found[name] = Timing(sorted(command_s(*words) for _ in range(3))[1])
    return found


def table() -> str:
    job = f"Job ({describe(default_device())})"
    header = (job, "Seconds", "Bare passes", "Ratio", "Ratio to bare passes in two lanes")
    return markdown(header, [(name, *timing.cells()) for name, timing in timings().items()])


if __name__ == "__main__":
    print(table())
