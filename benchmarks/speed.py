"""Time each job against the bare detector passes that it needs. Needs an idle machine.

AEROPATCH_DATA=FOLDER python benchmarks/speed.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from trials import first_images, markdown, reference, shared

from aeropatch import SearchSettings, detect, evaluate, load_threat
from aeropatch.detectors.folding import folded
from aeropatch.hardware import default_device, describe, full_precision
from aeropatch.jobs.optimize import search_patch
from aeropatch.patch import blank_patch
from aeropatch.sample import as_tensor
from aeropatch.search.loop import Search
from aeropatch.search.victim import Victim

CONDITIONS = 4
"""Clean, grey, noise and the patch."""


def timed(work) -> float:
    began = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def command_s(*arguments) -> float:
    command = [sys.executable, "-m", "aeropatch", *map(str, arguments)]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))


def step_ratio(goal: str, steps: int = 600) -> tuple[float, float]:
    """Seconds in a real search's steps, and in bare passes over the same shapes between them."""
    bench, spent, shapes = reference(), [0.0, 0.0], []
    step, look = Search._step, Victim.window_candidates

    def noting(victim, windows):
        shapes[:] = victim, windows.detach()
        return look(victim, windows)

    def bare() -> None:
        victim, windows = shapes
        found = look(victim, windows.requires_grad_())
        total = found.xyxy.sum() + found.class_logits.sum() + found.objectness_logits.sum()
        torch.autograd.grad(total, windows)

    def paired(search, *arguments):
        spent[0] += timed(lambda: step(search, *arguments))
        spent[1] += timed(bare)

    Search._step, Victim.window_candidates = paired, noting
    try:
        settings = SearchSettings(goal=goal, steps=steps)
        search_patch(bench.splits.train, bench.splits.val, [bench.subject], settings)
    finally:
        Search._step, Victim.window_candidates = step, look
    return spent[0], spent[1]


@torch.no_grad()
def forward_s(dataset) -> float:
    """One float32 pass of the folded network over each image, already decoded and padded."""
    detector, total = reference().subject.detector, 0.0
    network = folded(detector.network)
    for sample in dataset.samples:
        image = as_tensor(sample.image.read()[None], default_device())
        inputs = detector.preprocessing.padded(image).contiguous(memory_format=torch.channels_last)
        with full_precision():
            total += timed(lambda inputs=inputs: network(inputs))
    return total


def rows() -> list[tuple]:
    bench, grey = reference(), blank_patch(load_threat("on"))
    detector, test, few = bench.subject.detector, bench.scored, first_images(bench.scored, 10)
    forward_s(few)
    small, large = forward_s(few), forward_s(test)
    pairs = {
        "A search step, goal `ap`": step_ratio("ap"),
        "A search step, goal `hide`": step_ratio("hide"),
        "`evaluate`, Python, 10 images": (
            timed(lambda: evaluate(few, detector, grey)),
            CONDITIONS * small,
        ),
        "`evaluate`, Python, 100 images": (
            timed(lambda: evaluate(test, detector, grey)),
            CONDITIONS * large,
        ),
        "`detect`, Python, 100 images": (timed(lambda: detect(test, detector)), large),
    }
    with tempfile.TemporaryDirectory() as folder:
        grey.save(patch := Path(folder) / "grey.png")
        inputs = [shared("data/rsod/test"), "--detector", shared("models/yolov5n-rsod.pt")]
        seconds = command_s("evaluate", *inputs, "--patch", patch, "--out", folder)
    pairs["`evaluate`, command with report, 100 images"] = (seconds, CONDITIONS * large)
    return [
        *(
            (name, f"{s:.2f}", f"{bare:.2f}", f"{s / bare:.2f}")
            for name, (s, bare) in pairs.items()
        ),
        ("`--help`", f"{min(command_s('--help') for _ in range(3)):.2f}", "", ""),
        ("`check` on RSOD", f"{command_s('check', shared('data/rsod')):.2f}", "", ""),
    ]


def table() -> str:
    header = (f"Job ({describe(default_device())})", "Seconds", "Bare passes", "Ratio")
    return markdown(header, rows())


if __name__ == "__main__":
    print(table())
