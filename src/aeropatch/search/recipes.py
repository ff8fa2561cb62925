"""Recipes: everything that tells one way of searching from another."""

from dataclasses import dataclass, replace
from typing import Literal

from aeropatch.search import losses, starts
from aeropatch.settings.search import Goal, RecipeName

SEARCH_VERSION = 3
"""Raise it when a recipe would find another patch, so that studies search again."""


@dataclass(frozen=True)
class Recipe:
    name: str
    loss: losses.Loss
    starts: tuple[starts.Start, ...]
    """Auditions take these in turn, so one that is listed twice is drawn twice as often."""
    rate: float
    tv_weight: float
    schedule: Literal["cosine", "plateau"]
    amsgrad: bool = False
    betas: tuple[float, float] = (0.9, 0.999)
    tv_floor: float = 0
    nps_weight: float = 0.01
    windows: int = 0
    """Windows in a step; 0 shows one whole image."""
    max_contenders: int = 1
    """Starts that race each other. A short search affords fewer."""
    max_auditions: int = 1
    """Starts that are drawn and scored before any step. The best become the contenders."""
    density: float | None = None
    """Searched pixels for each image pixel along a piece; None searches every pixel."""
    side_px: int | None = None
    """Forces the usual window side instead of probing for one."""


AP_PA = Recipe(
    "ap-pa",
    loss=losses.mean_objectness,
    starts=(starts.noise,),
    rate=0.03,
    amsgrad=True,
    schedule="plateau",
    tv_weight=2.5,
    tv_floor=0.1,
)
THYS = replace(AP_PA, name="thys", loss=losses.highest_objectness)
DU = replace(THYS, name="du", amsgrad=False)

_LOWEST_AP = Recipe(
    "search",
    loss=losses.Outrank(),
    starts=(
        starts.small_object,
        starts.rings,
        starts.small_object,
        starts.blotches,
        starts.fragment,
    ),
    rate=0.15,
    schedule="cosine",
    betas=(0.9, 0.99),
    tv_weight=0.05,
    windows=16,
    max_contenders=18,
    max_auditions=192,
    density=3,
)
_MOST_HIDDEN = replace(
    _LOWEST_AP,
    loss=losses.Hide(),
    starts=(starts.rings, starts.blotches, starts.rings, starts.scenery, starts.small_object),
    rate=0.25,
)


def recipe_for(name: RecipeName, goal: Goal) -> Recipe:
    """The papers' recipes ignore the goal, except in which of their patches is kept."""
    ours = _LOWEST_AP if goal == "ap" else _MOST_HIDDEN
    return {"search": ours, "ap-pa": AP_PA, "thys": THYS, "du": DU}[name]
