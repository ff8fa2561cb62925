"""What each part of `search` is worth, and what the ideas that it leaves out would add.

    AEROPATCH_DATA=FOLDER python benchmarks/ablation.py [--seeds 0 1 2] [--steps 300] [GOAL ...]

Each row changes the recipe under threat `on`. Patches are searched, chosen and scored on three
parts of RSOD's training images, never on its test images. Searches are saved under
benchmark-results/, so a stopped run goes on.
"""

import argparse
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from statistics import median
from unittest.mock import patch

import numpy as np
import torch
from tables import listed, markdown
from trials import METRIC, reference

from aeropatch import SearchSettings
from aeropatch.search import front, losses, starts, views
from aeropatch.search.artwork import resized
from aeropatch.search.contender import Contender
from aeropatch.search.recipes import recipe_for

UPDATE, PICTURES, TAKE = Contender.update, Contender.pictures, views.Windows.take


def patched(*changes) -> ExitStack:
    stack = ExitStack()
    for change in changes:
        stack.enter_context(patch.object(*change))
    return stack


def averaged_iterates() -> ExitStack:
    """A patch is judged and saved as its moving average over about twenty updates."""
    means = {}

    def update(contender, gradients, progress):
        UPDATE(contender, gradients, progress)
        colors = contender.variables[0].data
        means[contender] = means.get(contender, colors).lerp(colors, 0.05)

    def pictures(contender):
        colors = contender.variables[0]
        live, colors.data = colors.data, means.get(contender, colors.data)
        found, colors.data = PICTURES(contender), live
        return found

    return patched((Contender, "update", update), (Contender, "pictures", pictures))


def coarse_to_fine() -> ExitStack:
    """Gradients pass through a grid that grows from 6 cells to the full size by half time."""

    def update(contender, gradients, progress):
        full = gradients[0].shape[1:]
        cells = tuple(round(np.interp(progress, (0, 0.5), (6, side))) for side in full)
        UPDATE(contender, [resized(resized(gradients[0], cells), full)], progress)

    return patched((Contender, "update", update))


def nearest_to_flipping() -> ExitStack:
    """Objects are drawn by how close to the operating score they were when last seen."""
    closeness, origins, hide = {}, {}, losses.Hide.__call__

    def take(windows, rng):
        first = TAKE(windows, rng)
        alike = [view for view in windows._pool if view.side_px == first[0].side_px]
        weights = np.array([closeness.get(view, 1.0) for view in alike])
        chosen = rng.choice(len(alike), len(first), p=weights / weights.sum())
        shown = {views.jittered(alike[index], rng): alike[index] for index in chosen}
        origins.update(shown)
        return list(shown)

    def noting(loss, candidates, class_id, batch):
        with torch.no_grad():
            best = losses.centered_logits(candidates, class_id, batch, loss.blend)[:, 0]
        near = 0.1 + (-(best - losses.OPERATING_LOGIT).abs() / 2).exp()
        closeness.update(zip(map(origins.get, batch.views), near.tolist(), strict=True))
        return hide(loss, candidates, class_id, batch)

    fresh = (front, "SHOWINGS", 1)
    return patched((views.Windows, "take", take), (losses.Hide, "__call__", noting), fresh)


ONE_START = {"max_auditions": 1, "max_contenders": 1}
ROWS = {
    "hide": {
        "`search` as it is": {},
        "One start, from noise": ONE_START | {"starts": (starts.noise,)},
        "Starts from real objects and scenery only": {
            "starts": (starts.small_object, starts.scenery)
        },
        "No race after the auditions": {"max_contenders": 1},
        "A fifth of the rate": {"rate": 0.05},
        "The papers' weight on total variation": {"tv_weight": 2.5},
        "One searched pixel for each image pixel": {"density": 1},
        "Each batch shown only once": lambda: patched((front, "SHOWINGS", 1)),
        "A softer loss": {"loss": losses.Hide(softness=3)},
        "Added: averaged iterates": averaged_iterates,
        "Added: coarse to fine": coarse_to_fine,
        "Added: sampling objects nearest to flipping": nearest_to_flipping,
    },
    "ap": {
        "`search` as it is": {},
        "One start, from noise": ONE_START | {"starts": (starts.noise,)},
        "A loss on scores alone, without boxes": {"loss": losses.Hide()},
    },
}


def row(goal: str, name: str, seeds, steps: int) -> tuple:
    change, figures = ROWS[goal][name], []
    recipe = replace(recipe_for("search", goal), **({} if callable(change) else change))
    for seed in seeds:
        with change() if callable(change) else nullcontext():
            settings = SearchSettings(goal=goal, steps=steps, seed=seed)
            found = reference(tuning=True).searched(settings, recipe, tag=name)
        figures.append(getattr(found, METRIC[goal]))
    return name, median(figures), listed(figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("goals", nargs="*", metavar="GOAL", default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=300)
    given = parser.parse_args()
    torch.set_num_threads(1)  # One lane, as some of the changes keep state.
    for goal in given.goals:
        rows = [row(goal, name, given.seeds, given.steps) for name in ROWS[goal]]
        print(markdown((f"Goal `{goal}`", METRIC[goal], "By seed"), rows), flush=True)
