"""Finds the smallest window in which a detector judges objects as it does in the whole image."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from aeropatch.hardware import default_device
from aeropatch.inference import decoded
from aeropatch.patch import blank_patch
from aeropatch.render.paste import textures_of
from aeropatch.sample import Region, Sample
from aeropatch.search.batch import Batch
from aeropatch.search.losses import centered_logits
from aeropatch.search.victim import WINDOW_MULTIPLE, Victim
from aeropatch.search.views import CONTEXT_PX, View, survey, whole_view
from aeropatch.threat import Threat, Variation

PROBED_IMAGES = 4
PROBED_OBJECTS = 8
"""In each image."""
TOLERANCE = 0.06
"""The mean difference in score that a window may cause."""
MAX_AREA_SHARE = 1 / 4
"""Of the whole image. Larger windows save too little to be worth their error."""
_STILL = Variation(rotation_deg=0, contrast=(1, 1), brightness=0, noise=0)


@torch.no_grad()
def choose_window(samples: Sequence[Sample], victim: Victim, threat: Threat) -> int | None:
    """A side in detector pixels, or None where only whole images will do.

    Objects are probed under a grey patch, because clean scores saturate and hide the error.
    """
    threat = threat.replace(variation=_STILL, weather=(), capture=None)
    grey = textures_of(blank_patch(threat), default_device())
    rng = np.random.default_rng(0)
    scenes = []
    for sample in _spread(samples, PROBED_IMAGES):
        view = whole_view(decoded(sample), survey(sample, victim.target.label_id, threat), rng)
        view = replace(view, scored=view.scored & (np.cumsum(view.scored) <= PROBED_OBJECTS))
        scenes.append((view, np.array(victim.input_scale(sample))))

    def scores(views: Sequence[View]) -> Tensor:
        batch = Batch.draw(views, threat, rng)
        logits = centered_logits(batch.look(victim, grey), victim.target.detector_id, batch, 0.01)
        return logits.sigmoid().flatten()

    area = np.median([np.prod(view.pixels.shape[1::-1] * scale) for view, scale in scenes])
    sides = _ladder(_smallest_side(samples, victim, threat), math.sqrt(area * MAX_AREA_SHARE))
    whole = torch.cat([scores([view]) for view, _ in scenes]) if sides else torch.zeros(0)
    for side in sides:
        windowed = torch.cat([scores(_aligned(view, scale, side)) for view, scale in scenes])
        if (windowed - whole).abs().mean() <= TOLERANCE:
            return side
    return None


def _spread(samples: Sequence[Sample], count: int) -> Sequence[Sample]:
    return samples[:: max(len(samples) // count, 1)][:count]


def _smallest_side(samples: Sequence[Sample], victim: Victim, threat: Threat) -> int:
    """Holds three objects in four, with their pieces and some context."""
    spans = []
    for sample in _spread(samples, 32):
        view = survey(sample, victim.target.label_id, threat)
        zones = view.zones[view.scored]
        spans.append(((zones[:, 2:] - zones[:, :2]) * victim.input_scale(sample)).max(1))
    side = np.quantile(np.concatenate(spans), 0.75) + 2 * CONTEXT_PX
    return max(round(side / WINDOW_MULTIPLE), 2) * WINDOW_MULTIPLE


def _ladder(smallest: int, largest: float) -> list[int]:
    sides = [smallest]
    while sides[-1] <= max(largest, smallest):
        sides.append(math.ceil(sides[-1] * 1.3 / WINDOW_MULTIPLE) * WINDOW_MULTIPLE)
    return sides[:-1]


def _aligned(view: View, scale: np.ndarray, side_px: int) -> list[View]:
    """A window on each scored object, on the whole image's grid, so only context differs."""
    size, cell = np.round(side_px / scale).astype(int), WINDOW_MULTIPLE / scale
    last = np.ceil((np.array(view.pixels.shape[1::-1]) - size).clip(0) / cell)
    windows = []
    for index in np.flatnonzero(view.scored):
        corner = view.zones[index].reshape(2, 2).mean(0) - size / 2
        origin = np.round(np.round(corner / cell).clip(0, last) * cell).astype(int)
        alone = replace(view, scored=np.arange(len(view.scored)) == index)
        window = alone.cut(Region(*origin.tolist(), *size.tolist()))
        windows.append(replace(window, window_size=tuple(size.tolist()), side_px=side_px))
    return windows
