"""A search that takes no gradients, and so cannot be misled by them."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator

from aeropatch import distributed, progress
from aeropatch.hardware import default_device
from aeropatch.jobs.inputs import Subject
from aeropatch.patch import Origin, Patch, Snapshot
from aeropatch.render.paste import textures_of
from aeropatch.sample import Sample
from aeropatch.search.artwork import artworks_for
from aeropatch.search.contender import Contender
from aeropatch.search.plan import Budget
from aeropatch.search.probe import choose_window
from aeropatch.search.recipes import recipe_for
from aeropatch.search.validation import Validator
from aeropatch.search.victim import Victim
from aeropatch.settings.search import SearchSettings
from aeropatch.threat import Threat

CELLS = 12
"""Along each side of a piece. Without gradients, only a coarse picture can be searched."""
OBJECTS = 24
WHOLE_PIECE_STEPS = 8


def blind_search(
    samples: Sequence[Sample], subject: Subject, settings: SearchSettings, like: Origin
) -> Patch:
    """Paints rectangles at random, and keeps those that do harm on a fixed set of objects.

    `like` is the origin of a search for low AP on the same images.
    """
    threat, budget = settings.resolved_threat(), Budget(settings)
    victim = Victim.of(subject.detector, subject.target)
    side_px = choose_window(samples, victim, threat)
    validator = Validator(samples, victim, threat, [side_px] if side_px else [], OBJECTS)
    patch = distributed.from_leader(_climbed(validator, threat, budget, settings.seed))
    last = Snapshot(
        seconds=round(budget.seconds, 2),
        step=budget.steps,
        validation=validator(textures_of(patch, default_device()), "ap").figure,
        thumbnail=patch.thumbnail(),
    )
    spent = {"steps": last.step, "seconds": last.seconds, "history": [last]}
    return Patch(patch.pieces, like.replace(recipe="blind", had_gradient=True, **spent))


def _climbed(validator: Validator, threat: Threat, budget: Budget, seed: int) -> Patch:
    rng = np.random.default_rng([seed, 6])
    canvas = _grey_canvas(threat, rng)
    best_harm = _harm(validator, Patch(canvas.pictures()))
    with progress.task("Searching without gradients") as show:
        while (share := budget.progress) < 1:
            turn, piece = divmod(budget.steps, len(canvas.artworks))
            colors = canvas.artworks[piece].colors.data
            before = colors.clone()
            _paint(colors, turn, share, rng)
            if (harm := _harm(validator, Patch(canvas.pictures()))) <= best_harm:
                colors.copy_(before)
            best_harm = max(best_harm, harm)
            budget.steps += 1
            show(share, "")
    return Patch(canvas.pictures())


def _grey_canvas(threat: Threat, rng: Generator) -> Contender:
    greys = torch.full((len(threat.pieces), 3, CELLS, CELLS), 0.5)
    return Contender(artworks_for(threat, greys, rng), recipe_for("search", "ap"))


def _paint(colors: torch.Tensor, turn: int, share: float, rng: Generator) -> None:
    """First each of the eight pure colours on the whole piece, then ever smaller rectangles."""
    is_whole = turn < WHOLE_PIECE_STEPS
    longest = max(round(CELLS * (1 - share)), 3)
    sides = np.full(2, CELLS) if is_whole else rng.integers(1, longest + 1, 2)
    (top, left), bits = rng.integers(CELLS - sides + 1), turn if is_whole else int(rng.integers(8))
    color = torch.tensor([bits & 1, bits >> 1 & 1, bits >> 2])
    colors[:, top : top + sides[0], left : left + sides[1]] = color.to(colors)[:, None, None]


def _harm(validator: Validator, patch: Patch) -> float:
    """AP moves in steps, so the smoother measure of hiding guides the search between them."""
    textures = textures_of(patch, default_device())
    return validator(textures, "ap").damage + validator(textures, "hide").damage
