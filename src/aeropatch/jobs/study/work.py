"""Runs what the cache lacks, shared between processes. One piece's failure stops no other."""

import errno
import logging
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

import torch

from aeropatch import distributed, progress
from aeropatch.errors import InputError
from aeropatch.files import write_text
from aeropatch.jobs.inputs import Subject
from aeropatch.jobs.optimize import search_patch
from aeropatch.jobs.study.cache import Cache
from aeropatch.jobs.study.materials import Materials
from aeropatch.jobs.study.measuring import measure
from aeropatch.jobs.study.plan import Plan, Search
from aeropatch.jobs.study.readings import Reading, Readings
from aeropatch.patch import Patch

READINGS_PER_PASS = 8
"""More would share the decoding further, but a kill would lose more and processes end unevenly."""
MAX_CAUSE_CHARACTERS = 400
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
Failures = dict[str, str]
"""The cause, by the key of a search or reading."""
Piece = tuple[str, Callable[[], Failures]]
Item = TypeVar("Item", Search, Reading)
log = logging.getLogger(__name__)


def cached_patches(plan: Plan, cache: Cache) -> dict[str, Patch]:
    return {key: patch for key in plan.searches if (patch := cache.patch(key))}


def unmeasured(readings: Readings, cache: Cache) -> list[Reading]:
    return [reading for reading in readings.distinct() if not cache.measurement(reading.key)]


def run_missing(plan: Plan, cache: Cache) -> Failures:
    """Searches first, the costliest ahead and clean passes in the gaps; then every other pass."""
    _require_shared(cache)
    materials, patches = plan.materials, cached_patches(plan, cache)
    searches = _agreed(plan.searches.values(), lambda search: search.key not in patches)
    searches.sort(key=_cost, reverse=True)
    cleans = [one for one in Readings(plan, {}).distinct() if not one.clean]
    cleans = _agreed(cleans, lambda reading: not cache.measurement(reading.key))
    failures = _share(
        [(f"Searching {s.label}", partial(_search, s, materials, cache)) for s in searches]
        + [_pass([clean], materials, cache) for clean in cleans]
    )
    rest = [one for one in Readings(plan, cached_patches(plan, cache)).distinct() if one.clean]
    failures |= {r.key: failures[r.clean.key] for r in rest if r.clean and r.clean.key in failures}
    rest = _agreed(rest, lambda one: not (one.key in failures or cache.measurement(one.key)))
    return failures | _share([_pass(batch, materials, cache) for batch in _batches(rest)])


def _require_shared(cache: Cache) -> None:
    token, path = distributed.from_leader(uuid.uuid4().hex), cache.root / "writer"
    if distributed.is_leader():
        write_text(path, token)
        cache.remove_leftovers()
    distributed.barrier()
    if not all(distributed.gather([path.is_file() and path.read_text() == token])):
        raise InputError(f"Not every machine sees {cache.root}. Put --out on shared storage.")


def _agreed(items: Iterable[Item], is_wanted: Callable[[Item], bool]) -> list[Item]:
    """The leader decides, since a process that looked later would find more in the cache."""
    listed = list(items)
    keys = {item.key for item in listed if is_wanted(item)} if distributed.is_leader() else set()
    keys = distributed.from_leader(keys)
    return [item for item in listed if item.key in keys]


def _cost(search: Search) -> tuple[float, float]:
    return (search.settings.steps or 0) * len(search.members), search.settings.seconds or 0


def _batches(readings: Sequence[Reading]) -> list[list[Reading]]:
    by_trial: dict[object, list[Reading]] = {}
    for reading in readings:
        by_trial.setdefault(reading.trial, []).append(reading)
    batches = []
    for alike in by_trial.values():
        count = -(-len(alike) // READINGS_PER_PASS)
        batches += [alike[start::count] for start in range(count)]
    return sorted(batches, key=len, reverse=True)


def _share(pieces: Sequence[Piece]) -> Failures:
    failures: Failures = {}
    for index, (label, run) in distributed.claimed(pieces):
        with distributed.alone(), progress.task(f"[{index + 1}/{len(pieces)}] {label}") as show:
            show(index / len(pieces), "")
            failures |= run()
        # Several processes may share one GPU.
        torch.cuda.empty_cache()
    return {key: cause for part in distributed.gather([failures]) for key, cause in part.items()}


def _search(search: Search, materials: Materials, cache: Cache) -> Failures:
    members = (materials.entrants[name] for name in search.members)
    subjects = [Subject(member.detector, member.searched) for member in members]
    checkpoint = cache.checkpoint_path(search.key)
    # A resumed search sees other batches, so one that must be reproducible starts again.
    resumable = None if search.settings.steps else checkpoint
    try:
        patch = search_patch(
            materials.train, materials.val, subjects, search.settings, checkpoint=resumable
        )
    except Exception as error:  # A user's detector may raise anything.
        _stop_if_disk_is_full(error)
        checkpoint.unlink(missing_ok=True)
        return {search.key: _cause(f"The search failed ({search.label})", error)}
    patch.save(cache.patch_path(search.key))
    checkpoint.unlink(missing_ok=True)
    return {}


def _pass(batch: Sequence[Reading], materials: Materials, cache: Cache) -> Piece:
    what = f"{batch[0].setting}, {len(batch)} at once" if batch[0].clean else "clean"
    return f"Measuring {batch[0].victim}, {what}", partial(_measure, batch, materials, cache)


def _measure(batch: Sequence[Reading], materials: Materials, cache: Cache) -> Failures:
    try:
        measure(batch, materials.test, cache)
    except Exception as error:  # A user's detector may raise anything.
        _stop_if_disk_is_full(error)
        if len(batch) == 1:
            return {batch[0].key: _cause(f"Measuring {batch[0].victim} failed", error)}
    else:
        return {}
    alone = (_measure([reading], materials, cache) for reading in batch)
    return {key: cause for failure in alone for key, cause in failure.items()}


def _stop_if_disk_is_full(error: Exception) -> None:
    """Every later piece would be computed and then lost too."""
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        raise error


def _cause(what: str, error: Exception) -> str:
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    cause = f"{what}: {kind}{' '.join(str(error).split())[:MAX_CAUSE_CHARACTERS]}"
    log.warning("%s", cause)
    return cause
