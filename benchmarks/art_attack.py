"""ART's AdversarialPatchPyTorch on our detector: pip install adversarial-robustness-toolbox

ART pastes one patch on each image, so it is given a window around each object and the position and
range of sizes of threat `on`. It gets the same folded, reduced-precision network as our search.
"""

import time

import numpy as np
import torch
from trials import Bench

from aeropatch import Boxes, Patch, load_threat
from aeropatch.sample import as_pixels
from aeropatch.search.victim import Victim
from aeropatch.search.views import Windows
from aeropatch.training.losses import label_loss

SIDE_PX = 128
BATCH = 16


class LossModule(torch.nn.Module):
    """What ART wants of a detector in training mode."""

    def __init__(self, victim: Victim):
        super().__init__()
        self.victim = victim

    def forward(self, images, targets):
        truth = [Boxes.from_xyxy(target["boxes"], target["labels"]) for target in targets]
        return {"loss": label_loss(self.victim.window_candidates(images.float()), truth)}


def art_patch(bench: Bench, seconds: float, seed: int) -> Patch:
    from art.attacks.evasion import AdversarialPatchPyTorch
    from art.estimators.object_detection import PyTorchObjectDetector

    rng = np.random.default_rng(seed)
    np.random.seed(seed)  # noqa: NPY002 - ART draws from the global generator
    victim = Victim.of(bench.subject.detector, bench.subject.target)
    windows = Windows(bench.splits.train.samples, victim, load_threat("on"), seed, {SIDE_PX: BATCH})
    sizes = np.concatenate([sample.labels.sizes_px for sample in bench.splits.train.samples])
    smallest, largest = np.quantile(sizes, [0.1, 0.9]) * 0.08**0.5 / SIDE_PX
    attack = AdversarialPatchPyTorch(
        PyTorchObjectDetector(
            LossModule(victim), (3, SIDE_PX, SIDE_PX), clip_values=(0, 1), attack_losses=("loss",)
        ),
        rotation_max=20,
        scale_min=smallest,
        scale_max=largest,
        learning_rate=0.03,
        max_iter=1,
        batch_size=BATCH,
        patch_shape=(3, 50, 50),
        patch_type="square",
        targeted=False,
        verbose=False,
    )
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        views = [v for v in windows.take(rng) if v.pixels.shape[:2] == (SIDE_PX, SIDE_PX)]
        colors, _ = attack.generate(**_inputs(views))
    return Patch((as_pixels(torch.cat([torch.tensor(colors), torch.ones(1, 50, 50)])),))


def _inputs(views) -> dict:
    centers, truth = np.zeros((len(views), SIDE_PX, SIDE_PX), dtype=bool), []
    for center, view in zip(centers, views, strict=True):
        corners = view.corners[view.scored]
        x, y = corners[0].mean(0).clip(SIDE_PX / 4, SIDE_PX * 3 / 4).astype(int)
        center[y, x] = True
        boxes = np.hstack([corners.min(1), corners.max(1)])
        truth.append({"boxes": boxes, "labels": np.zeros(1, int), "scores": np.ones(1)})
    images = np.stack([view.pixels for view in views]).transpose(0, 3, 1, 2) / np.float32(255)
    return {"x": images, "y": truth, "mask": centers}
