"""One step of a search, in three parts. None reads a value back from a GPU within an epoch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aeropatch import distributed
from aeropatch.errors import InputError
from aeropatch.hardware import default_device
from aeropatch.search.batch import Batch
from aeropatch.search.contender import Contender
from aeropatch.search.front import Front, Problem


class Turn(NamedTuple):
    contender: Contender
    step: int
    """Counted from 1."""
    progress: float
    textures: list[Tensor]
    batches: list[Batch]
    """One for each detector."""


class Pull(NamedTuple):
    loss: Tensor
    gradients: list[Tensor]
    """One for each texture."""


class Stepper:
    """`pull` only fills caches, so it may run in a lane while other steps are drawn and learned."""

    def __init__(self, problem: Problem, fronts: Sequence[Front]) -> None:
        self._problem, self._fronts = problem, fronts
        self._palette = torch.tensor(problem.palette, device=default_device())
        self._epoch_loss, self._bad_steps, self.gradient_size = self._palette.new_zeros(3)

    def turn(self, contender: Contender, step: int, progress: float) -> Turn:
        rng = np.random.default_rng([self._problem.seed, 2, step, distributed.rank()])
        batches = [front.deal(rng) for front in self._fronts]
        return Turn(contender, step, progress, contender.textures(), batches)

    def pull(self, turn: Turn) -> tuple[Turn, Pull]:
        # One detector's graph at a time, so that an ensemble takes no more memory than its largest.
        pairs, loss = zip(self._fronts, turn.batches, strict=True), self._problem.recipe.loss
        losses, pulls = zip(*(f.pull(turn.textures, loss, b) for f, b in pairs), strict=True)
        return turn, Pull(torch.stack(losses).mean(), _balanced(pulls))

    def learn(self, turn: Turn, pull: Pull) -> None:
        self.gradient_size += pull.gradients[0].nan_to_num().abs().sum()
        gradients, penalty = turn.contender.gradients(pull.gradients, self._palette)
        loss = pull.loss + penalty
        distributed.average([*gradients, loss])
        finite = torch.cat([gradient.flatten() for gradient in gradients]).isfinite().all()
        self._bad_steps += ~finite
        turn.contender.update([torch.where(finite, one, 0) for one in gradients], turn.progress)
        if self._problem.recipe.schedule == "plateau":
            self._count_towards_epoch(turn, loss)

    def check_gradients(self, steps: int) -> None:
        if self._bad_steps > steps / 2:
            raise InputError(
                "The detector's gradients are NaN or infinite in most steps, so the search stopped "
                "and kept its best patch so far. Check the weights, and `candidates` in a plug-in."
            )

    def _count_towards_epoch(self, turn: Turn, loss: Tensor) -> None:
        self._epoch_loss += loss.nan_to_num()
        epoch_steps = len(self._problem.train)
        if turn.step % epoch_steps == 0:
            turn.contender.end_epoch(float(self._epoch_loss) / epoch_steps)
            self._epoch_loss.zero_()


def _balanced(pulls: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """The mean of each detector's gradients, scaled alike so that none drowns out the others."""
    if len(pulls) == 1:
        return list(pulls[0])
    norms = torch.stack([torch.cat([part.flatten() for part in pull]).norm() for pull in pulls])
    weights = norms.mean() / norms.clamp(min=1e-12) / len(pulls)
    return [torch.tensordot(weights, torch.stack(parts), 1) for parts in zip(*pulls, strict=True)]
