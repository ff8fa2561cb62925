"""The one search loop."""

import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from aeropatch import distributed, progress
from aeropatch.checkpoints import load_state, save_state
from aeropatch.errors import InputError
from aeropatch.hardware import default_device
from aeropatch.patch import Origin, Patch, Snapshot
from aeropatch.render.paste import textures_of
from aeropatch.search.artwork import artworks_for
from aeropatch.search.contender import Contender
from aeropatch.search.front import Front, Problem
from aeropatch.search.plan import Budget, Plan, plan_for
from aeropatch.search.validation import Validation
from aeropatch.settings.search import Effort

CHECKPOINT_FORMAT_VERSION = 1
AUDITION_SHARE = 1 / 8
"""Of the validation objects."""
MAX_SETUP_SHARE = 0.5
"""Of the time: auditions stop there, however slow the detector."""
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Best:
    patch: Patch
    validation: Validation


class Search:
    """`keep` receives each new best patch. With a `checkpoint` file, a stopped search resumes."""

    def __init__(
        self,
        problem: Problem,
        effort: Effort,
        origin: Origin,
        keep: Callable[[Patch], None] = lambda patch: None,
        checkpoint: Path | None = None,
    ) -> None:
        self._budget = Budget(effort)
        self._problem, self._origin = problem, origin
        self._keep, self._checkpoint = keep, checkpoint
        self._palette = torch.tensor(problem.palette, device=default_device())
        self._fronts = [Front(problem, victim) for victim in problem.victims]
        self._history: list[Snapshot] = []
        self._best: _Best | None = None
        self._epoch_loss, self._bad_steps, self._gradient_size = self._palette.new_zeros(3)

    def run(self) -> Patch:
        problem, budget = self._problem, self._budget
        with progress.task(f"Searching ({problem.recipe.name}, goal {problem.goal})") as show:
            plan, contenders, done = self._resume() or self._begin()
            for index, (until, survivors) in enumerate(plan.stops[done:], start=done):
                while (share := budget.progress) < until or not budget.steps:
                    self._step(contenders[budget.steps % len(contenders)], share)
                    show(share, self._note())
                self._check_gradients()
                contenders = self._ranked(contenders)[:survivors]
                self._save(plan, contenders, done=index + 1)
                if budget.progress >= 1:
                    break
        return self._result()

    def _begin(self) -> tuple[Plan, list[Contender], int]:
        recipe = self._problem.recipe
        steps = self._budget.step_limit or self._budget.expected_steps(self._time_step())
        plan = plan_for(recipe, steps)
        for front in self._fronts:
            front.prepare_validation(plan.validation_objects)
        contenders = self._audition(plan)
        self._ranked(contenders[:1])
        self._budget.begin_steps()
        return plan, contenders, 0

    def _time_step(self) -> float:
        """The first pass also builds kernels, so the second is the one timed."""
        contender = self._new_contender(0)
        for _ in range(2):
            began = time.perf_counter()
            float(self._gradients(contender, np.random.default_rng(0))[1])
        return time.perf_counter() - began

    def _audition(self, plan: Plan) -> list[Contender]:
        """The best start of each kind, then the second best of each, and so on.

        A first look favours bold kinds, while others may only show their worth after some steps.
        """
        kinds = self._problem.recipe.starts
        if plan.auditions == 1:
            return [self._new_contender(0)]
        drawn, damage = [], []
        for index in range(plan.auditions):
            drawn.append(self._new_contender(index))
            damage.append(self._validate(Patch(drawn[-1].pictures()), AUDITION_SHARE).damage)
            if self._budget.has_spent(MAX_SETUP_SHARE):
                break
        best_first = np.argsort(distributed.from_leader(damage), kind="stable")[::-1].tolist()
        places: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
        place = {index: next(places[index % len(kinds)]) for index in best_first}
        chosen = sorted(best_first, key=place.__getitem__)[: plan.contenders]
        return [drawn[index] for index in chosen]

    def _new_contender(self, index: int) -> Contender:
        problem, recipe = self._problem, self._problem.recipe
        rng = np.random.default_rng([problem.seed, 1, index])
        start, views = recipe.starts[index % len(recipe.starts)], self._fronts[0].examples
        colors = (start(size, views, rng) for size in problem.color_sizes(recipe.density))
        artworks = artworks_for(problem.threat, colors, rng)
        return Contender(artworks, index % len(recipe.losses), recipe)

    def _step(self, contender: Contender, share: float) -> None:
        rng = np.random.default_rng([self._problem.seed, 2, self._budget.steps, distributed.rank()])
        gradients, loss = self._gradients(contender, rng)
        distributed.average([*gradients, loss])
        finite = torch.stack([gradient.isfinite().all() for gradient in gradients]).all()
        self._bad_steps += ~finite
        contender.update([torch.where(finite, gradient, 0) for gradient in gradients], share)
        self._budget.steps += 1
        self._epoch_loss += loss.nan_to_num()
        epoch_steps = len(self._problem.train)
        if contender.recipe.schedule == "plateau" and self._budget.steps % epoch_steps == 0:
            contender.end_epoch(float(self._epoch_loss) / epoch_steps)
            self._epoch_loss.zero_()

    def _gradients(
        self, contender: Contender, rng: np.random.Generator
    ) -> tuple[list[Tensor], Tensor]:
        textures, penalty = contender.paint(self._palette)
        loss_function = contender.recipe.losses[contender.loss_index]
        # One detector's graph at a time, so that an ensemble takes no more memory than its largest.
        losses, pulls = zip(
            *(f.pull(textures, loss_function, rng) for f in self._fronts), strict=True
        )
        total = _balanced(pulls)
        self._gradient_size += total[0].nan_to_num().abs().sum()
        gradients = torch.autograd.grad([*textures, penalty], contender.variables, [*total, None])
        return list(gradients), torch.stack(losses).mean() + penalty.detach()

    def _check_gradients(self) -> None:
        if self._bad_steps > self._budget.steps / 2:
            raise InputError(
                "The detector's gradients are NaN or infinite in most steps, so the search stopped "
                "and kept its best patch so far. Check the weights, and `candidates` in a plug-in."
            )

    def _validate(self, patch: Patch, share: float = 1) -> Validation:
        textures = textures_of(patch, default_device())
        scores = [front.validate(textures, self._problem.goal, share) for front in self._fronts]
        return Validation(*np.mean(scores, axis=0).tolist())

    def _ranked(self, contenders: Sequence[Contender]) -> list[Contender]:
        """Strongest first. Also remembers the best patch ever seen."""
        began = self._budget.seconds
        patches = [Patch(contender.pictures()) for contender in contenders]
        scores = distributed.from_leader([self._validate(patch) for patch in patches])
        self._budget.reserve_s = 1.5 * (self._budget.seconds - began) / len(patches)
        order = sorted(range(len(scores)), key=lambda index: -scores[index].damage)
        if self._best is None or scores[order[0]].damage >= self._best.validation.damage:
            self._best = _Best(patches[order[0]], scores[order[0]])
        self._history.append(
            Snapshot(
                seconds=round(self._budget.seconds, 2),
                step=self._budget.steps,
                validation=self._best.validation.figure,
                thumbnail=self._best.patch.thumbnail(),
            )
        )
        if distributed.is_leader():
            self._keep(self._result())
        log.debug("step %d: %s", self._budget.steps, [round(s.figure, 3) for s in scores])
        return [contenders[index] for index in order]

    def _note(self) -> str:
        figure = "ap50" if self._problem.goal == "ap" else "hidden"
        return f"validation {figure} {self._history[-1].validation:.2f}"

    def _result(self) -> Patch:
        assert self._best is not None
        origin = self._origin.replace(
            steps=self._budget.steps,
            seconds=round(self._budget.seconds, 2),
            windows_px=[front.side_px for front in self._fronts],
            had_gradient=bool(self._gradient_size > 0) or not self._budget.steps,
            history=self._history,
        )
        return Patch(self._best.patch.pieces, origin)

    def _save(self, plan: Plan, contenders: Sequence[Contender], done: int) -> None:
        if self._checkpoint is None or self._best is None or not distributed.is_leader():
            return
        state = {
            "format_version": CHECKPOINT_FORMAT_VERSION,
            "plan": astuple(plan),
            "done": done,
            "spent": self._budget.state(),
            "gradient_size": self._gradient_size,
            "contenders": [contender.state() for contender in contenders],
            "best": [torch.tensor(piece) for piece in self._best.patch.pieces],
            "validation": tuple(self._best.validation),
            "history": [snapshot.model_dump() for snapshot in self._history],
        }
        save_state(self._checkpoint, state)

    def _resume(self) -> tuple[Plan, list[Contender], int] | None:
        if not distributed.from_leader(bool(self._checkpoint and self._checkpoint.exists())):
            return None
        assert self._checkpoint is not None
        state = load_state(self._checkpoint, CHECKPOINT_FORMAT_VERSION)
        plan = Plan(*state["plan"])
        for front in self._fronts:
            front.prepare_validation(plan.validation_objects)
        contenders = [self._new_contender(0) for _ in state["contenders"]]
        for contender, saved in zip(contenders, state["contenders"], strict=True):
            contender.restore(saved)
        pieces = tuple(piece.cpu().numpy() for piece in state["best"])
        self._best = _Best(Patch(pieces), Validation(*state["validation"]))
        self._history = [Snapshot(**snapshot) for snapshot in state["history"]]
        self._gradient_size = state["gradient_size"]
        self._budget.resume(*state["spent"])
        return plan, contenders, state["done"]


def _balanced(pulls: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """The mean of each detector's gradients, scaled alike so that none drowns out the others."""
    if len(pulls) == 1:
        return list(pulls[0])
    norms = torch.stack([torch.cat([part.flatten() for part in pull]).norm() for pull in pulls])
    weights = norms.mean() / norms.clamp(min=1e-12) / len(pulls)
    return [torch.tensordot(weights, torch.stack(parts), 1) for parts in zip(*pulls, strict=True)]
