"""The patches of one threat, which keep attacking a model while the model learns."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from aeropatch.hardware import default_device
from aeropatch.search import starts
from aeropatch.search.artwork import artworks_for, resized
from aeropatch.search.contender import Contender
from aeropatch.search.front import Front, Problem
from aeropatch.search.recipes import Recipe, recipe_for
from aeropatch.search.views import View
from aeropatch.settings.search import Goal

Textures = list[Tensor]
"""One patch: a texture for each of its threat's pieces."""
Unsearched = Literal["start", "blank", "fragment"]


class Role(NamedTuple):
    goal: Goal
    lifetime: int
    """Updates before the patch starts afresh."""


SEARCHERS = (Role("ap", 60), Role("hide", 200), Role("ap", 400), Role("ap", 1000))
"""They take turns at a step of the search. Short lives find other local optima; long ones follow
an optimum down as a real search would."""
RIDERS = (Role("ap", 100), Role("hide", 260), Role("ap", 700))
"""They climb the model's own training loss, whose backward pass gives their gradients for free."""
KEPT_PATCHES = 256
UPDATES_BETWEEN_RETIREMENTS = 20
NEW_UNSEARCHED_SHARE = 0.3
"""Making one stalls a GPU, so most are taken again."""
HEIR_SHARE = 0.3
"""Of new patches: they start from a varied retired one, and so are strong at once."""
PLAIN_SHARE = 0.4
"""Of the other later patches: they start from the colour of the ground."""
SLOWEST_RATE_SHARE = 0.3
"""Of the search's rate. A fast patch is always bold, and a hardened model falls to subtle ones."""
MAX_SLIDE = 0.35
"""Of a piece's side."""
KEPT_EXAMPLES = 256
LATE_RATE_SHARE = 0.6
"""Of the search's cosine schedule. The model keeps moving, so a patch must never quite settle."""


@dataclass(eq=False)
class _Slot:
    role: Role
    contender: Contender
    updates: int = 0
    """Over all of its lives."""


class Ride(NamedTuple):
    """A rider as it was pasted. A backward pass leaves its gradients on `textures`."""

    slot: _Slot
    contender: Contender
    textures: Textures


class Squad:
    """Windows, losses and starts are the search's own, so the pool follows any change to it."""

    def __init__(self, problem: Problem) -> None:
        self.threat, self._problem = problem.threat, problem
        self._front = Front(problem, problem.victims[0])
        self._examples = deque(self._front.examples, maxlen=KEPT_EXAMPLES)
        self._palette = torch.tensor(problem.palette, device=default_device())
        self._retired: deque[Textures] = deque(maxlen=KEPT_PATCHES)
        self._stocks: dict[Unsearched, deque[Textures]] = {
            kind: deque(maxlen=KEPT_PATCHES) for kind in get_args(Unsearched)
        }
        self._births, self._lives = dict.fromkeys(get_args(Goal), 0), 0
        self._searchers, self._riders = (
            [_Slot(role, self._born(role.goal)) for role in roles] for roles in (SEARCHERS, RIDERS)
        )

    def search(self, rng: Generator) -> None:
        """Give the next searcher in turn one step."""
        slot = min(self._searchers, key=lambda one: one.updates)
        contender = slot.contender
        batch = self._front.deal(rng)
        self._examples.append(batch.views[int(rng.integers(len(batch.views)))])
        _, pulls = self._front.pull(contender.textures(), contender.recipe.loss, batch)
        self._update(slot, contender.gradients(pulls, self._palette)[0], rng)

    def riders(self) -> list[Ride]:
        rides = [Ride(slot, slot.contender, slot.contender.textures()) for slot in self._riders]
        for texture in (texture for ride in rides for texture in ride.textures):
            texture.requires_grad_()
        return rides

    def ride(self, rides: Sequence[Ride], rng: Generator) -> None:
        """Step the riders that a backward pass has reached, and that have not restarted since."""
        for slot, contender, textures in rides:
            if slot.contender is contender and any(one.grad is not None for one in textures):
                ascent = [torch.zeros_like(t) if t.grad is None else -t.grad for t in textures]
                self._update(slot, contender.gradients(ascent, self._palette)[0], rng)

    def searchers(self, count: int, rng: Generator) -> list[Textures]:
        chosen = rng.permutation(len(self._searchers))[:count]
        return [self._searchers[index].contender.textures() for index in chosen]

    def retired(self, rng: Generator) -> Textures:
        """An earlier patch, so that the model cannot go round in circles with the live ones."""
        return _one_of(self._retired, rng) if self._retired else self.unsearched("start", rng)

    def unsearched(self, kind: Unsearched, rng: Generator) -> Textures:
        stock = self._stocks[kind]
        if not stock or rng.random() < NEW_UNSEARCHED_SHARE:
            choices = _starts_of(kind)
            start = choices[rng.integers(len(choices))]
            stock.append(self._contender(start, self._problem.recipe, rng).textures())
        return _one_of(stock, rng)

    def state(self) -> dict[str, Any]:
        slots = [(slot.updates, slot.contender.state()) for slot in self._searchers + self._riders]
        return {
            "counts": (self._births, self._lives),
            "slots": slots,
            "retired": list(self._retired),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._births, self._lives = state["counts"]
        self._retired.extend(state["retired"])
        for slot, saved in zip(self._searchers + self._riders, state["slots"], strict=True):
            slot.updates = saved[0]
            slot.contender.restore(saved[1])

    def _update(self, slot: _Slot, gradients: Sequence[Tensor], rng: Generator) -> None:
        lifetime = slot.role.lifetime
        finite = [gradient.nan_to_num(0, 0, 0) for gradient in gradients]
        slot.contender.update(finite, LATE_RATE_SHARE * (slot.updates % lifetime) / lifetime)
        slot.updates += 1
        if slot.updates % UPDATES_BETWEEN_RETIREMENTS == 0:
            self._retired.append(slot.contender.textures())
        if slot.updates % lifetime == 0:
            slot.contender = self._born(slot.role.goal)

    def _born(self, goal: Goal) -> Contender:
        """A goal's births go through its recipe's starts as a search's do."""
        recipe, index = recipe_for("search", goal), self._births[goal]
        self._lives += 1
        rng = np.random.default_rng([self._problem.seed, 4, self._lives])
        start: starts.Start = recipe.starts[index % len(recipe.starts)]
        if self._retired and rng.random() < HEIR_SHARE:
            start = self._inherited
        elif self._retired and rng.random() < PLAIN_SHARE:
            start = starts.plain
        else:
            self._births[goal] += 1
        slowing = SLOWEST_RATE_SHARE ** rng.random()
        return self._contender(start, replace(recipe, rate=recipe.rate * slowing), rng)

    def _inherited(self, size: tuple[int, int], views: Sequence[View], rng: Generator) -> Tensor:
        pieces = self.retired(rng)
        return resized(pieces[rng.integers(len(pieces))][:3], size).cpu()

    def _contender(self, start: starts.Start, recipe: Recipe, rng: Generator) -> Contender:
        sizes = self._problem.color_sizes(recipe.density)
        colors = (start(size, self._examples, rng) for size in sizes)
        return Contender(artworks_for(self.threat, colors, rng), recipe)


def _starts_of(kind: Unsearched) -> list[starts.Start]:
    if kind == "blank":  # Without these, a model learns to find objects by their bold patches.
        return [_grey, starts.plain]
    if kind == "fragment":  # What a long search on a hardened model draws, in far more variety.
        return [starts.fragment, starts.fragment, starts.small_object]
    return [
        starts.noise,
        *(s for goal in get_args(Goal) for s in recipe_for("search", goal).starts),
    ]


def _grey(size: tuple[int, int], views: Sequence[View], rng: Generator) -> Tensor:
    return torch.full((3, *size), 0.5)


def _one_of(patches: Sequence[Textures], rng: Generator) -> Textures:
    return [_varied(texture, rng) for texture in patches[int(rng.integers(len(patches)))]]


def _varied(texture: Tensor, rng: Generator) -> Tensor:
    """Mirrored, and often slid along: a search draws the same decoy anywhere on a piece."""
    texture = texture.flip([axis for axis in (1, 2) if rng.random() < 0.5])
    channels, height, width = texture.shape
    if height == width and rng.random() < 0.5:
        texture = texture.transpose(1, 2)
    if channels == 4 or rng.random() < 0.5:  # Sliding would tear an outline apart.
        return texture
    slide = rng.uniform(-MAX_SLIDE, MAX_SLIDE, 2) * (height, width)
    return texture.roll(slide.astype(int).tolist(), (1, 2))
