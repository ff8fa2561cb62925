"""How a search spends its budget: a race between starts, then the winner alone."""

import math
import time
from dataclasses import dataclass

import numpy as np

from aeropatch import distributed
from aeropatch.search.recipes import Recipe
from aeropatch.settings.search import DEFAULT_SECONDS, Effort

RACE_SHARE = 0.4
FIRST_ROUND_STEPS = 25
"""The fewest steps after which contenders can be told apart."""
VALIDATION_OBJECTS = (64, 512)
STEPS_PER_AUDITION = 12
"""An audition costs about one step."""
MIN_AUDITIONS = 10


class Budget:
    """Counts time or steps from its creation."""

    def __init__(self, effort: Effort) -> None:
        self.step_limit, self._seconds = effort.steps, effort.seconds or DEFAULT_SECONDS
        self.steps, self._began = 0, time.perf_counter()
        self.reserve_s = 0.0
        """Kept back for the last validation."""
        self._setup_s = 0.0

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def progress(self) -> float:
        """From 0 at the first step to 1 when it is time to stop. The same in every process."""
        if self.step_limit:
            return self.steps / self.step_limit
        span = max(self._seconds - self.reserve_s - self._setup_s, 1e-9)
        return distributed.from_leader(min((self.seconds - self._setup_s) / span, 1.0))

    def expected_steps(self, step_s: float) -> int:
        return distributed.from_leader(int(max(self._seconds - self.seconds, 0) / step_s))

    def begin_steps(self) -> None:
        self._setup_s = self.seconds

    def has_spent(self, share: float) -> bool:
        """Of the time. Never under a limit in steps, which must not depend on the clock."""
        return not self.step_limit and distributed.from_leader(self.seconds > share * self._seconds)

    def state(self) -> tuple[int, float, float, float]:
        return self.steps, self.seconds, self._setup_s, self.reserve_s

    def resume(self, steps: int, seconds: float, setup_s: float, reserve_s: float) -> None:
        self.steps, self._began = steps, time.perf_counter() - seconds
        self._setup_s, self.reserve_s = setup_s, reserve_s


@dataclass(frozen=True)
class Plan:
    auditions: int
    contenders: int
    validation_objects: int
    stops: tuple[tuple[float, int], ...]
    """At each progress, every contender is validated and this many go on."""


def plan_for(recipe: Recipe, steps: int) -> Plan:
    contenders = 1
    for count in range(2, recipe.max_contenders + 1):
        if count * FIRST_ROUND_STEPS * len(_survivors(count)) <= steps * RACE_SHARE:
            contenders = count
    rounds = _survivors(contenders)
    race = [(RACE_SHARE * (index + 1) / len(rounds), kept) for index, kept in enumerate(rounds)]
    checks = int(np.clip(steps // 60, 1, 10)) if not race else int(np.clip(steps // 200, 2, 8))
    alone = np.linspace(RACE_SHARE if race else 0, 1, checks + 1)[1:].tolist()
    objects = int(np.clip(steps // 4, *VALIDATION_OBJECTS))
    auditions = min(max(steps // STEPS_PER_AUDITION, MIN_AUDITIONS), recipe.max_auditions)
    return Plan(auditions, contenders, objects, (*race, *((progress, 1) for progress in alone)))


def _survivors(contenders: int) -> list[int]:
    """A third go on from each round."""
    if contenders == 1:
        return []
    kept = 1 if contenders <= 3 else math.ceil(contenders / 3)
    return [kept, *_survivors(kept)]
