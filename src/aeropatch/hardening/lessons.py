"""Training batches: the same crops clean and under the adversary's patches."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from aeropatch import distributed
from aeropatch.boxes import Boxes
from aeropatch.detectors import Candidates, Windowed
from aeropatch.errors import InputError
from aeropatch.hardening.adversary import Adversary
from aeropatch.hardening.scenery import Scenery
from aeropatch.hardening.squad import Ride, Squad, Textures
from aeropatch.hardware import default_device
from aeropatch.lanes import ONE_LANE, Lanes
from aeropatch.render.conditions import Staging, stage
from aeropatch.render.paste import paste
from aeropatch.render.placement import Sites, find_sites, patchable
from aeropatch.sample import ArrayImage, Labels, Sample
from aeropatch.target import Target
from aeropatch.threat import Threat

STEPS_BETWEEN_SNAPSHOTS = 10
"""Attacks run on a frozen copy, which is much faster but costs about a step to make."""
SEARCHERS_SHOWN = 2
FRAGMENTS_SHOWN = 2
SHARES = (0.24, 0.16, 0.15, 0.04, 0.11, 0.2)
"""Of the objects: under a searcher, a rider, a retired patch, and each kind of unsearched one. The
rest stay clean."""
GROUND_SHARE = 0.15
"""Patches on empty ground, for each object."""
SCALE_SLACK = (0.9, 1.2)
POSITION_SLACK = 0.03
"""A deviation in object sizes. With the slack in scale, it keeps one exact outline from being
all that the model learns."""
_NO_PIXELS = ArrayImage(np.zeros((0, 0, 3), np.uint8))


@dataclass(frozen=True, eq=False)
class Lesson:
    """Images are (B, 3, H, W) in [0, 1], at the detector's scale, under the same weather.

    Some of the patches learn from any backward pass through `patched`, to raise that loss.
    """

    clean: Tensor
    patched: Tensor
    truth: list[Boxes]
    """The target class and ignored regions, on the CPU."""
    answers: Candidates | None
    """The teacher's, on the clean crops."""
    staging: Staging
    textures: Textures

    @torch.no_grad()
    def coverage(self) -> Tensor:
        """(B, 1, H, W) the share of each pixel that a patch covers."""
        placed = self.staging.placements
        none = np.zeros(len(placed))
        unlit = replace(placed, contrasts=none, brightnesses=none + 1, noises=none)
        return paste(torch.zeros_like(self.patched), self.textures, unlit)[:, :1]


class _Made(NamedTuple):
    lesson: Lesson
    squad: Squad
    rides: list[Ride]


class Lessons:
    """Labels must number the classes as the detector does."""

    def __init__(
        self,
        samples: Sequence[Sample],
        detector: Windowed,
        target: Target,
        threats: Sequence[Threat],
        *,
        crops: int,
        seed: int,
        scratch: Path | None = None,
        teacher: Windowed | None = None,
        lanes: Lanes = ONE_LANE,
    ) -> None:
        self._teacher, self._lanes = teacher, lanes
        self._next: Future[_Made] | None = None
        self._given: _Made | None = None
        self._target, self._seed = target, seed
        self._kept_labels = torch.tensor([target.label_id, -1])
        by_threat = [(threat, _patchable(samples, target, threat)) for threat in threats]
        self._loosened = {threat: _loosened(threat, own, target) for threat, own in by_threat}
        self._scenery = Scenery(samples, target, detector.input_scale, crops, seed)
        self._adversary = Adversary(
            by_threat,
            detector,
            target,
            fallback_side_px=self._scenery.roomy_px,
            seed=seed,
            scratch=scratch,
        )
        self._snapshot_step = -STEPS_BETWEEN_SNAPSHOTS

    def prepare(self, step: int, learner: Callable[[], Windowed]) -> Lesson:
        """Let the patches attack the detector that `learner` gives, then paste them.

        Steps must follow one another. With a second lane, it makes the next lesson meanwhile.
        """
        with torch.autocast(default_device().type, enabled=False):
            made = self._next.result() if self._next else self._order(step, learner)()
            if self._lanes.pool:
                self._next = self._lanes.pool.submit(self._order(step + 1, learner))
        self._given = made
        return made.lesson

    def _order(self, step: int, learner: Callable[[], Windowed]) -> Callable[[], _Made]:
        """Takes what a lesson needs of the training now, before the training moves on."""
        if step - self._snapshot_step >= STEPS_BETWEEN_SNAPSHOTS:
            self._adversary.opponent.become(learner())
            self._snapshot_step = step
        return partial(self._make, step, self._given)

    def _make(self, step: int, learned: _Made | None) -> _Made:
        rng = np.random.default_rng([self._seed, 5, step, distributed.rank()])
        if learned:
            learned.squad.ride(learned.rides, rng)
        squad = self._adversary.attack(step, rng)
        images, labelled = self._scenery.draw(step, rng)
        truth = [boxes[torch.isin(boxes.labels, self._kept_labels)] for boxes in labelled]
        return self._pasted(images.to(default_device(), non_blocking=True), truth, squad, rng)

    def _pasted(self, images: Tensor, truth: list[Boxes], squad: Squad, rng: Generator) -> _Made:
        threat, rides = self._loosened[squad.threat], squad.riders()
        kinds = [squad.searchers(SEARCHERS_SHOWN, rng), [ride.textures for ride in rides]]
        kinds += [[squad.retired(rng)], [squad.unsearched("start", rng)]]
        kinds += [[squad.unsearched("blank", rng)]]
        kinds += [[squad.unsearched("fragment", rng) for _ in range(FRAGMENTS_SHOWN)]]
        shares = [
            share / len(kind) for share, kind in zip(SHARES, kinds, strict=True) for _ in kind
        ]
        sites = _sites(truth, self._target.label_id, threat, images.shape[-1], rng)
        staging = _dealt(stage(sites, threat, rng), len(threat.pieces), shares, rng)
        textures = [texture for kind in kinds for patch in kind for texture in patch]
        clean, patched = (
            _resized(staging.render(images.clone(), pasted), images) for pasted in (None, textures)
        )
        with torch.no_grad():
            answers = self._teacher.window_candidates(clean) if self._teacher else None
        return _Made(Lesson(clean, patched, truth, answers, staging, textures), squad, rides)


def _patchable(samples: Sequence[Sample], target: Target, threat: Threat) -> list[Sample]:
    found = patchable(samples, target.label_id, threat)
    if not found:
        raise InputError(
            f"The training images hold no {target.name} that threat {threat.name} can patch. Use "
            "other images, or another --target or --threat."
        )
    return found


def _loosened(threat: Threat, samples: Sequence[Sample], target: Target) -> Threat:
    """With some slack, and for crops, which are zoomed and so have no ground resolution."""
    scale = np.multiply(threat.variation.scale, SCALE_SLACK).clip(0.1, 10).tolist()
    loose = threat.replace(variation=threat.variation.replace(scale=scale))
    if not threat.in_metres:
        return loose
    along = threat.replace(follow_heading=True)
    sites = Sites.concatenate([find_sites(sample, target.label_id, along) for sample in samples])
    return loose.replace(object_length_m=float(np.median(sites.extents[:, 0] / sites.px_per_m)))


def _sites(
    truth: Sequence[Boxes], label_id: int, threat: Threat, side_px: int, rng: Generator
) -> Sites:
    parts = []
    for canvas, boxes in enumerate(truth):
        labels = Labels.from_boxes(boxes)
        on_objects = find_sites(Sample("", _NO_PIXELS, labels, ""), label_id, threat)
        for sites in (on_objects, _on_ground(on_objects, labels, side_px, rng)):
            miss = rng.normal(0, POSITION_SLACK, (len(sites), 2)) * sites.sizes_px[:, None]
            canvases = np.full(len(sites), canvas)
            parts.append(replace(sites, centers=sites.centers + miss, canvases=canvases))
    return Sites.concatenate(parts)


def _on_ground(sites: Sites, labels: Labels, side_px: int, rng: Generator) -> Sites:
    """Some of the sites again, moved to where no object is."""
    copies = sites[rng.random(len(sites)) < GROUND_SHARE]
    centers = rng.uniform(0, side_px, (len(copies), 1, 2))
    inside = (centers > labels.corners.min(1)) & (centers < labels.corners.max(1))
    return replace(copies, centers=centers[:, 0])[~inside.all(2).any(1)]


def _dealt(staging: Staging, pieces: int, shares: Sequence[float], rng: Generator) -> Staging:
    """Each site takes its pieces from one of the patches that `shares` weighs, or stays clean."""
    placed = staging.placements
    patch = np.searchsorted(np.cumsum(shares), rng.random(len(placed) // pieces)).repeat(pieces)
    dealt = replace(placed, pieces=placed.pieces + pieces * patch)
    return replace(staging, placements=dealt[patch < len(shares)])


def _resized(images: Tensor, like: Tensor) -> Tensor:
    """Undoes the camera's change of size, so that the labels still fit."""
    if images.shape == like.shape:
        return images
    return functional.interpolate(images, like.shape[2:], mode="bilinear")
