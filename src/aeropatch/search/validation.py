"""Scores a patch on fixed views of validation images, to choose between patches."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aeropatch.boxes import Boxes
from aeropatch.inference import prefetched
from aeropatch.lanes import ONE_LANE, Lanes
from aeropatch.metrics.matching import match
from aeropatch.metrics.precision import Ranking, average_precision
from aeropatch.sample import Sample
from aeropatch.search.batch import Batch
from aeropatch.search.losses import OPERATING_LOGIT, centered_logits
from aeropatch.search.victim import Victim
from aeropatch.search.views import View, jittered, survey, whole_view, window_view
from aeropatch.settings.search import Goal
from aeropatch.threat import Threat

WINDOWS_PER_BATCH = 32
MIN_SCORE = 0.01
OBJECTS_PER_IMAGE = 6
"""At least this many from each image where it has them, as decoding costs more than a window."""
_MOSAIC_COLUMNS = 16


class Validation(NamedTuple):
    damage: float
    """More is a stronger patch. Smoother than `figure`, so less often fooled by chance."""
    figure: float
    """ap50, or the share hidden."""


class Validator:
    def __init__(
        self,
        samples: Sequence[Sample],
        victim: Victim,
        threat: Threat,
        sides_px: Sequence[int],
        objects: int,
    ) -> None:
        """Without `sides_px`, it shows whole images."""
        rng = np.random.default_rng(0)
        views = _fixed_views(samples, victim, threat, sides_px, objects, rng)
        size = WINDOWS_PER_BATCH if sides_px else 1
        # Weather and camera are drawn once for a batch, so smaller ones see more of them.
        size = min(size, 8) if threat.weather or threat.capture else size
        self._victim = victim
        self._batches = [Batch.draw(group, threat, rng) for group in _grouped(views, size)]
        self._seen_clean: dict[Batch, Tensor] = {}

    def __call__(
        self, textures: Sequence[Tensor], goal: Goal, share: float = 1, lanes: Lanes = ONE_LANE
    ) -> Validation:
        """`share` below 1 gives a rougher answer sooner."""
        batches = self._batches[: max(round(len(self._batches) * share), 1)]
        if goal == "ap":
            ap50 = average_precision(list(lanes.map(partial(self._ranking, textures), batches)))
            return Validation(1 - ap50, ap50)
        margins = torch.cat(list(lanes.map(partial(self._margins, textures), batches)))
        seen = torch.cat(list(lanes.map(self._seen, batches)))
        margins = margins[seen] if seen.any() else margins
        return Validation(
            float((-2 * margins).sigmoid().mean()), float((margins < 0).float().mean())
        )

    def _seen(self, batch: Batch) -> Tensor:
        if batch not in self._seen_clean:
            self._seen_clean[batch] = self._margins(None, batch) >= 0
        return self._seen_clean[batch]

    @torch.no_grad()
    def _margins(self, textures: Sequence[Tensor] | None, batch: Batch) -> Tensor:
        candidates = batch.look(self._victim, textures)
        logits = centered_logits(candidates, self._victim.target.detector_id, batch, blend=0.01)
        return logits[batch.present > 0] - OPERATING_LOGIT

    @torch.no_grad()
    def _ranking(self, textures: Sequence[Tensor], batch: Batch) -> Ranking:
        """The views are laid out side by side, so that one call of the matcher serves them all."""
        found = batch.look(self._victim, textures).detections(MIN_SCORE)
        pitch = 3 * max(max(view.pixels.shape) for view in batch.views)
        origins = pitch * np.stack(np.divmod(np.arange(len(found)), _MOSAIC_COLUMNS), axis=1)
        moved = [
            boxes.moved(shift=origin) for boxes, origin in zip(found, origins.tolist(), strict=True)
        ]
        detections = Boxes.concatenate(moved).to("cpu")
        placed = list(zip(batch.views, origins, strict=True))
        corners = torch.tensor(np.concatenate([view.corners + at for view, at in placed])).float()
        zones = torch.tensor(np.concatenate([view.zones + np.tile(at, 2) for view, at in placed]))
        scored = torch.tensor(np.concatenate([view.scored for view in batch.views]))
        truth = Boxes(corners, torch.zeros_like(scored).long(), oriented=batch.views[0].oriented)
        own = detections[detections.labels == self._victim.target.detector_id]
        near = Boxes.from_xyxy(zones.float(), truth.labels)[scored].contains(own.centers).any(0)
        return match(own[near], replace(truth, ignore=~scored))


def _grouped(views: Sequence[View], size: int) -> list[list[View]]:
    """Up to `size` windows of one side at a time, the fullest groups first."""
    by_side: defaultdict[int | None, list[View]] = defaultdict(list)
    for view in views:
        by_side[view.side_px].append(view)
    groups = (own[at : at + size] for own in by_side.values() for at in range(0, len(own), size))
    return sorted(groups, key=lambda group: (-len(group), group[0].side_px or 0))


def _fixed_views(
    samples: Sequence[Sample],
    victim: Victim,
    threat: Threat,
    sides_px: Sequence[int],
    objects: int,
    rng: np.random.Generator,
) -> list[View]:
    images = objects // (OBJECTS_PER_IMAGE if sides_px else 24)
    chosen = [samples[index] for index in rng.permutation(len(samples))[: max(images, 2)]]
    geometries = [survey(sample, victim.target.label_id, threat) for sample in chosen]
    share = objects / sum(len(geometry.sites) for geometry in geometries)
    views = []
    for sample, geometry in zip(prefetched(chosen), geometries, strict=True):
        if not sides_px:
            views.append(whole_view(sample, geometry, rng))
            continue
        # Few objects are shown twice, under different draws.
        count = int(np.ceil(len(geometry.sites) * min(share, 2)))
        for index in np.resize(rng.permutation(geometry.sites.objects), count):
            window = window_view(sample, geometry, index, victim, sides_px)
            views.append(jittered(window, rng))
    return [views[index] for index in rng.permutation(len(views))[:objects]]
