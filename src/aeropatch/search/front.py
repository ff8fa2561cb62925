"""A search's problem, and its dealings with each of the detectors in it."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from aeropatch import distributed
from aeropatch.lanes import Lanes
from aeropatch.render.placement import Floats, Sites, find_sites, place
from aeropatch.sample import Sample
from aeropatch.search.artwork import printed_size
from aeropatch.search.batch import Batch
from aeropatch.search.capacity import window_count
from aeropatch.search.losses import Loss
from aeropatch.search.probe import choose_window
from aeropatch.search.recipes import Recipe
from aeropatch.search.validation import Validation, Validator
from aeropatch.search.victim import Victim
from aeropatch.search.views import View, Views, WholeImages, Windows, window_sides
from aeropatch.settings.search import Goal
from aeropatch.threat import Threat

SHOWINGS = 4
"""Of a staged batch of windows, on average."""
KEPT_BATCHES, KEPT_BYTES = 64, 64 << 20
"""Bytes count the windows' own pixels. With what those pin, a batch holds about thrice that."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Every sample has at least one object that receives a patch."""

    train: Sequence[Sample]
    val: Sequence[Sample]
    victims: Sequence[Victim]
    threat: Threat
    recipe: Recipe
    goal: Goal
    palette: NDArray[np.float32]
    seed: int

    def color_sizes(self, density: float | None) -> list[tuple[int, int]]:
        """Each piece's searched height and width, at `density` pixels for each image pixel."""
        sizes = []
        for piece, seen_px in zip(self.threat.pieces, self._piece_sizes_px, strict=True):
            width, height = printed_size(piece)
            shares = np.minimum(seen_px * (density or math.inf) / piece.pixels, 1)
            # Resampling blurs, which is not worth a small saving.
            shares = np.where(shares > 0.8, 1, shares)
            sizes.append((math.ceil(height * shares[1]), math.ceil(width * shares[0])))
        return sizes

    @cached_property
    def _piece_sizes_px(self) -> Floats:
        label_id, some = self.victims[0].target.label_id, self.train[:: len(self.train) // 32 + 1]
        sites = Sites.concatenate([find_sites(sample, label_id, self.threat) for sample in some])
        sizes = place(sites, self.threat).sizes.reshape(len(sites), -1, 2)
        return np.asarray(np.median(sizes, axis=0))


class Front:
    """Draws batches for one detector, and returns its gradients and validation figures."""

    def __init__(self, problem: Problem, victim: Victim) -> None:
        self._problem, self._victim = problem, victim
        recipe, train, threat = problem.recipe, problem.train, problem.threat
        probed = recipe.side_px or choose_window(train, victim, threat)
        side_px = distributed.from_leader(probed)
        self._sides_px = () if side_px is None else window_sides(side_px)
        self.side_px = side_px if recipe.windows else None
        seed = problem.seed * distributed.world_size() + distributed.rank()
        self._deck: deque[Batch] = deque()
        self._dealt = 0
        self._views: Views
        if self.side_px is None:
            self._views = WholeImages(train, victim, threat, seed)
        else:
            sharers = len(problem.victims) * distributed.world_size()
            counts = {s: window_count(recipe.windows, s, victim, sharers) for s in self._sides_px}
            self._views = Windows(train, victim, threat, seed, counts)

    @cached_property
    def examples(self) -> list[View]:
        """Some training views to cut starts from. The same in every process."""
        rng = np.random.default_rng([self._problem.seed, 3])
        takes = 2 if self.side_px else 1
        views = [view for _ in range(takes) for view in self._views.take(rng)]
        return distributed.from_leader(views)

    def draw(self, rng: np.random.Generator) -> Batch:
        return Batch.draw(self._views.take(rng), self._problem.threat, rng)

    def deal(self, rng: np.random.Generator) -> Batch:
        """A batch for a step. Windows are shown several times, as staging them is no small cost."""
        if self.side_px is None:
            return self.draw(rng)
        self._dealt += 1
        if self._dealt % SHOWINGS and len(self._deck) >= SHOWINGS:
            return self._deck[int(rng.integers(len(self._deck)))]
        self._deck.append(batch := self.draw(rng))
        while len(self._deck) > min(KEPT_BATCHES, KEPT_BYTES // batch.pixel_bytes):
            self._deck.popleft()
        return batch

    def pull(
        self, textures: Sequence[Tensor], loss_function: Loss, batch: Batch
    ) -> tuple[Tensor, list[Tensor]]:
        """The loss on a batch, and its gradient for each texture."""
        inputs = [texture.detach().requires_grad_() for texture in textures]
        candidates = batch.look(self._victim, inputs)
        loss = loss_function(candidates, self._victim.target.detector_id, batch)
        if not loss.requires_grad:
            return loss, [torch.zeros_like(texture) for texture in inputs]
        return loss.detach(), list(torch.autograd.grad(loss, inputs, materialize_grads=True))

    def prepare_validation(self, objects: int) -> None:
        val, threat = self._problem.val, self._problem.threat
        self._validator = Validator(val, self._victim, threat, self._sides_px, objects)

    def validate(self, textures: Sequence[Tensor], share: float, lanes: Lanes) -> Validation:
        return self._validator(textures, self._problem.goal, share, lanes)
