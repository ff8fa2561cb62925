"""The patches of one threat, which keep attacking a model while the model learns."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from aeropatch.hardware import default_device
from aeropatch.search import starts
from aeropatch.search.artwork import Artwork, artworks_for, resized
from aeropatch.search.contender import Contender
from aeropatch.search.front import Front, Problem
from aeropatch.search.recipes import Recipe, recipe_for
from aeropatch.search.views import View
from aeropatch.settings.search import Goal

Textures = list[Tensor]
"""One patch: a texture for each of its threat's pieces."""


class Role(NamedTuple):
    goal: Goal
    lifetime: int
    """Updates before the patch starts afresh."""


SEARCHERS = (Role("ap", 40), Role("hide", 90), Role("ap", 130), Role("ap", 500))
"""They take turns at a step of the search. Short lives find other local optima; long ones follow
an optimum down as a real search would."""
RIDERS = (Role("ap", 100), Role("hide", 260), Role("ap", 700))
"""They climb the model's own training loss, whose backward pass gives their gradients for free."""
KEPT_PATCHES = 256
UPDATES_BETWEEN_RETIREMENTS = 20
NEW_UNSEARCHED_SHARE = 0.2
"""Making one stalls a GPU, so most are taken again."""
HEIR_SHARE = 0.3
"""Of new patches: they start from a varied retired one, and so are strong at once."""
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


class Squad:
    """Windows, losses and starts are the search's own, so the pool follows any change to it."""

    def __init__(self, problem: Problem) -> None:
        self.threat, self._problem = problem.threat, problem
        self._front = Front(problem, problem.victims[0])
        self._examples = deque(self._front.examples, maxlen=KEPT_EXAMPLES)
        self._palette = torch.tensor(problem.palette, device=default_device())
        self._retired: deque[Textures] = deque(maxlen=KEPT_PATCHES)
        self._unsearched: deque[Textures] = deque(maxlen=KEPT_PATCHES)
        self._births, self._lives = dict.fromkeys(get_args(Goal), 0), 0
        self._searchers, self._riders = (
            [_Slot(role, self._born(role.goal)) for role in roles] for roles in (SEARCHERS, RIDERS)
        )

    def search(self, rng: Generator) -> None:
        """Give the next searcher in turn one step."""
        slot = min(self._searchers, key=lambda one: one.updates)
        contender = slot.contender
        textures, penalty = contender.paint(self._palette)
        _, pulls = self._front.pull(textures, contender.recipe.losses[contender.loss_index], rng)
        gradients = torch.autograd.grad([*textures, penalty], contender.variables, [*pulls, None])
        self._update(slot, gradients, rng)

    def ride(self, rng: Generator) -> None:
        """Step the riders that a backward pass has reached since the last call."""
        for slot in self._riders:
            variables = slot.contender.variables
            if any(one.grad is not None for one in variables):
                ascent = [torch.zeros_like(v) if v.grad is None else -v.grad for v in variables]
                for variable in variables:
                    variable.grad = None
                self._update(slot, ascent, rng)

    def riders(self) -> list[Textures]:
        """With gradients."""
        return [_painted(slot.contender.artworks) for slot in self._riders]

    @torch.no_grad()
    def searchers(self, count: int, rng: Generator) -> list[Textures]:
        chosen = rng.permutation(len(self._searchers))[:count]
        return [_painted(self._searchers[index].contender.artworks) for index in chosen]

    def retired(self, rng: Generator) -> Textures:
        """An earlier patch, so that the model cannot go round in circles with the live ones."""
        return _one_of(self._retired, rng) if self._retired else self.unsearched(rng)

    def unsearched(self, rng: Generator) -> Textures:
        """A control, or a picture that a search could start from."""
        if not self._unsearched or rng.random() < NEW_UNSEARCHED_SHARE:
            own = [start for goal in self._births for start in recipe_for("search", goal).starts]
            choices = [_grey, starts.noise, *own]
            artworks = self._artworks(
                choices[rng.integers(len(choices))], self._problem.recipe, rng
            )
            self._unsearched.append(_snapshot(artworks))
        return _one_of(self._unsearched, rng)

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
            self._retired.append(_snapshot(slot.contender.artworks))
        if slot.updates % lifetime == 0:
            self._examples.extend(self._front.draw(rng).views)
            slot.contender = self._born(slot.role.goal)

    def _born(self, goal: Goal) -> Contender:
        """A goal's births go through its recipe's starts and losses as a search's do."""
        recipe, index = recipe_for("search", goal), self._births[goal]
        self._lives += 1
        rng = np.random.default_rng([self._problem.seed, 4, self._lives])
        is_heir = bool(self._retired) and rng.random() < HEIR_SHARE
        self._births[goal] += not is_heir
        start = self._inherited if is_heir else recipe.starts[index % len(recipe.starts)]
        artworks = self._artworks(start, recipe, rng)
        return Contender(artworks, index % len(recipe.losses), recipe)

    def _inherited(self, size: tuple[int, int], views: Sequence[View], rng: Generator) -> Tensor:
        pieces = self.retired(rng)
        return resized(pieces[rng.integers(len(pieces))][:3], size).cpu()

    def _artworks(self, start: starts.Start, recipe: Recipe, rng: Generator) -> list[Artwork]:
        sizes = self._problem.color_sizes(recipe.density)
        return artworks_for(self.threat, (start(size, self._examples, rng) for size in sizes), rng)


def _grey(size: tuple[int, int], views: Sequence[View], rng: Generator) -> Tensor:
    return torch.full((3, *size), 0.5)


def _painted(artworks: Sequence[Artwork]) -> Textures:
    return [artwork.texture(artwork.rgb()) for artwork in artworks]


@torch.no_grad()
def _snapshot(artworks: Sequence[Artwork]) -> Textures:
    return [texture.clone() for texture in _painted(artworks)]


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
