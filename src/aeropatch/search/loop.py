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

from aeropatch import distributed, progress
from aeropatch.checkpoints import load_state, save_state
from aeropatch.hardware import default_device
from aeropatch.lanes import ONE_LANE, Lanes, is_reentrant, opened_lanes
from aeropatch.patch import Origin, Patch, Snapshot
from aeropatch.render.paste import textures_of
from aeropatch.search.artwork import artworks_for
from aeropatch.search.contender import Contender
from aeropatch.search.front import Front, Problem
from aeropatch.search.plan import Budget, Plan, plan_for
from aeropatch.search.step import Stepper, Turn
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
        self._fronts = [Front(problem, victim) for victim in problem.victims]
        self._history: list[Snapshot] = []
        self._best: _Best | None = None
        self._stepper, self._lanes = Stepper(problem, self._fronts), ONE_LANE

    def run(self) -> Patch:
        problem = self._problem
        # Whole images keep every thread busy, and the papers' steps must follow one another.
        windowed = all(front.side_px for front in self._fronts)
        with (
            opened_lanes(windowed and is_reentrant(*(v.model for v in problem.victims))) as lanes,
            progress.task(f"Searching ({problem.recipe.name}, goal {problem.goal})") as show,
        ):
            self._lanes = lanes
            self._race(show)
        return self._result()

    def _race(self, show: Callable[[float, str], None]) -> None:
        plan, contenders, done = self._resume() or self._begin()
        for index, (until, survivors) in enumerate(plan.stops[done:], start=done):
            for share in self._steps(contenders, until):
                show(share, self._note())
            self._stepper.check_gradients(self._budget.steps)
            contenders = self._ranked(contenders)[:survivors]
            self._save(plan, contenders, done=index + 1)
            if self._budget.progress >= 1:
                break

    def _steps(self, contenders: Sequence[Contender], until: float) -> Iterator[float]:
        """The contenders take turns. In two lanes, a lone one's gradient is one update old."""
        for turn, pull in self._lanes.map(self._stepper.pull, self._turns(contenders, until)):
            self._stepper.learn(turn, pull)
            yield turn.progress

    def _turns(self, contenders: Sequence[Contender], until: float) -> Iterator[Turn]:
        budget = self._budget
        while (share := budget.progress) < until or not budget.steps:
            contender = contenders[budget.steps % len(contenders)]
            budget.steps += 1
            yield self._stepper.turn(contender, budget.steps, share)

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
        turn = self._stepper.turn(self._new_contender(0), step=0, progress=0)
        for _ in range(2):
            began = time.perf_counter()
            for _, pull in self._lanes.map(self._stepper.pull, [turn] * self._lanes.count):
                float(pull.loss)
        return (time.perf_counter() - began) / self._lanes.count

    def _audition(self, plan: Plan) -> list[Contender]:
        """The best draw of each entry in the recipe's starts, then the second best, and so on.

        A first look favours bold kinds, while others may only show their worth after some steps.
        """
        if plan.auditions == 1:
            return [self._new_contender(0)]

        def glance(contender: Contender) -> tuple[Contender, float]:
            patch = Patch(contender.pictures())
            return contender, self._validate(patch, AUDITION_SHARE, ONE_LANE).damage

        called = itertools.takewhile(
            lambda index: not index or not self._budget.has_spent(MAX_SETUP_SHARE),
            range(plan.auditions),
        )
        drawn, damage = zip(*self._lanes.map(glance, map(self._new_contender, called)), strict=True)
        best_first = np.argsort(distributed.from_leader(damage), kind="stable")[::-1].tolist()
        places: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
        entries = len(self._problem.recipe.starts)
        place = {index: next(places[index % entries]) for index in best_first}
        chosen = sorted(best_first, key=place.__getitem__)[: plan.contenders]
        return [drawn[index] for index in chosen]

    def _new_contender(self, index: int) -> Contender:
        problem, recipe = self._problem, self._problem.recipe
        rng = np.random.default_rng([problem.seed, 1, index])
        start, views = recipe.starts[index % len(recipe.starts)], self._fronts[0].examples
        colors = (start(size, views, rng) for size in problem.color_sizes(recipe.density))
        return Contender(artworks_for(problem.threat, colors, rng), recipe)

    def _validate(self, patch: Patch, share: float, lanes: Lanes) -> Validation:
        textures = textures_of(patch, default_device())
        scores = [front.validate(textures, share, lanes) for front in self._fronts]
        return Validation(*np.mean(scores, axis=0).tolist())

    def _ranked(self, contenders: Sequence[Contender]) -> list[Contender]:
        """Strongest first. Also remembers the best patch ever seen."""
        began = self._budget.seconds
        patches = [Patch(contender.pictures()) for contender in contenders]
        scores = distributed.from_leader([self._validate(one, 1, self._lanes) for one in patches])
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
            had_gradient=bool(self._stepper.gradient_size > 0) or not self._budget.steps,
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
            "gradient_size": self._stepper.gradient_size,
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
        self._stepper.gradient_size = state["gradient_size"]
        self._budget.resume(*state["spent"])
        return plan, contenders, state["done"]
