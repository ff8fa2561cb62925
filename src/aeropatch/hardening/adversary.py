"""A pool of patches for several threats, which outlives a kill."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from aeropatch import distributed
from aeropatch.checkpoints import load_state, save_state
from aeropatch.detectors import Windowed
from aeropatch.hardening.opponent import Opponent
from aeropatch.hardening.squad import Squad
from aeropatch.printing.palette import default_palette
from aeropatch.sample import Sample
from aeropatch.search.front import Problem
from aeropatch.search.probe import choose_window
from aeropatch.search.recipes import recipe_for
from aeropatch.search.victim import Victim
from aeropatch.target import Target
from aeropatch.threat import Threat
from aeropatch.training.loop import CHECKPOINT_EVERY_S

POOL_FORMAT_VERSION = 1
SEARCH_STEPS = 1.0
"""For each training step."""


class Adversary:
    """A squad for each threat. Every process keeps its own, which makes the pool more varied."""

    def __init__(
        self,
        samples: Sequence[tuple[Threat, Sequence[Sample]]],
        detector: Windowed,
        target: Target,
        *,
        fallback_side_px: int,
        seed: int,
        scratch: Path | None = None,
    ) -> None:
        """`samples` pairs each threat with the images in which it patches something."""
        self.opponent = Opponent(detector)
        self._file = scratch and scratch / f"pool-{distributed.rank()}.pt"
        victim = Victim("", self.opponent, target, self.opponent)
        seed = seed * distributed.world_size() + distributed.rank()
        with distributed.alone():
            self._squads = [
                Squad(_problem(patchable, victim, threat, fallback_side_px, seed))
                for threat, patchable in samples
            ]
        self._saved_at_s = time.monotonic()
        if self._file is not None and self._file.exists():
            self._restore(self._file)

    def attack(self, step: int, rng: Generator) -> Squad:
        """Step one threat's squad against the opponent, and return it."""
        turn, index = divmod(step, len(self._squads))
        squad = self._squads[index]
        for _ in range(int(turn * SEARCH_STEPS), int((turn + 1) * SEARCH_STEPS)):
            squad.search(rng)
        if self._file is not None and time.monotonic() - self._saved_at_s >= CHECKPOINT_EVERY_S:
            self._save(self._file)
        return squad

    def _save(self, path: Path) -> None:
        squads = [squad.state() for squad in self._squads]
        save_state(path, {"format_version": POOL_FORMAT_VERSION, "squads": squads})
        self._saved_at_s = time.monotonic()

    def _restore(self, path: Path) -> None:
        squads = load_state(path, POOL_FORMAT_VERSION)["squads"]
        for squad, saved in zip(self._squads, squads, strict=True):
            squad.restore(saved)


def _problem(
    samples: Sequence[Sample], victim: Victim, threat: Threat, fallback_side_px: int, seed: int
) -> Problem:
    # Whole images would be more faithful to some detectors, but leave little time for training.
    side_px = min(choose_window(samples, victim, threat) or np.inf, fallback_side_px)
    recipe = replace(recipe_for("search", "ap"), side_px=int(side_px))
    return Problem(samples, (), [victim], threat, recipe, "ap", default_palette(), seed)
