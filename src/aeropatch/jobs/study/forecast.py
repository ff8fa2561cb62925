"""What a study has left to do, and roughly how long that takes on this machine."""

import time
from collections import Counter
from functools import cache

from aeropatch.inference import decoded, detect_sample, tiles
from aeropatch.jobs.study.cache import Cache
from aeropatch.jobs.study.materials import Materials
from aeropatch.jobs.study.plan import Plan, Search
from aeropatch.jobs.study.readings import Readings
from aeropatch.jobs.study.work import cached_patches, unmeasured
from aeropatch.schema import Record
from aeropatch.search.recipes import recipe_for

PASSES_PER_STEP = 2.5
"""Forward and backward, in forward passes."""
SETUP_PASSES = 25
"""Probing for a window size, and validation."""
WINDOW_PX = 128


class Task(Record):
    description: str
    seconds: float


class Forecast(Record):
    cells: int
    """Rows of the matrix, baselines included."""
    cached_patches: int
    cached_cells: int
    searches: tuple[Task, ...]
    passes: tuple[Task, ...]
    """One for each victim with anything left to measure."""

    @property
    def seconds(self) -> float:
        """In one process."""
        return sum(task.seconds for task in (*self.searches, *self.passes))


def forecast(plan: Plan, store: Cache) -> Forecast:
    """Times each detector that has work on one test image. Writes nothing."""
    materials, patches = plan.materials, cached_patches(plan, store)
    image_s, readings = (
        cache(lambda name: _time_one_image(materials, name)),
        Readings(plan, patches),
    )
    pending, images = unmeasured(readings, store), Counter[str]()
    for reading in pending:
        known = store.outcomes(reading.pass_key)
        images[reading.victim] += sum(key not in known for key in materials.image_keys)
    for cell, made in readings.rows:
        images[cell.victim] += 0 if made else len(materials.test)
    waiting = {reading.key for reading in pending}
    return Forecast(
        cells=len(readings.rows),
        cached_patches=len(patches),
        cached_cells=sum(bool(one and one.key not in waiting) for _, one in readings.rows),
        searches=tuple(
            Task(
                description=f"{search.label}, {search.effort}",
                seconds=search.settings.seconds
                or _search_s(search, materials, [image_s(name) for name in search.members]),
            )
            for key, search in plan.searches.items()
            if key not in patches
        ),
        passes=tuple(
            Task(description=f"{victim}, {count} images", seconds=count * image_s(victim))
            for victim, count in sorted(images.items())
            if count
        ),
    )


def _time_one_image(materials: Materials, name: str) -> float:
    """The first pass also builds kernels, so the second is the one timed."""
    sample = decoded(materials.test.samples[0])
    for _ in range(2):
        began = time.perf_counter()
        detect_sample(sample, materials.entrants[name].detector)
    return time.perf_counter() - began


def _search_s(search: Search, materials: Materials, image_s: list[float]) -> float:
    sample, settings = materials.test.samples[0], search.settings
    (width, height), windows = sample.view_size, recipe_for(settings.recipe, settings.goal).windows
    # An ensemble's members share a step's windows, but each sees a whole image.
    views = windows * WINDOW_PX**2 / (width * height) / len(image_s) if windows else 1
    passes = (settings.steps or 0) * views * PASSES_PER_STEP + SETUP_PASSES
    return passes * sum(image_s) / len(tiles(sample))
