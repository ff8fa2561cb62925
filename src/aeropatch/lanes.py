"""Two detector passes at once on a CPU, each with half of the threads.

A small pass spreads badly over threads, and the Python around it not at all. Side by side, one
pass computes while the other prepares.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

import torch

from aeropatch import distributed
from aeropatch.hardware import default_device, keep_freed_memory

Item = TypeVar("Item")
Result = TypeVar("Result")
LANES = 2


@dataclass(frozen=True)
class Lanes:
    count: int = 1
    pool: Executor | None = None

    def map(
        self, work: Callable[[Item], Result], items: Iterable[Item], rounds: int = 1
    ) -> Iterator[Result]:
        """In order, with `rounds` items in hand for each lane. The next is taken when a result has
        been dealt with, so what an item sees of earlier results never depends on the clock.
        """
        if self.pool is None:
            return map(work, items)
        return in_order(self.pool, work, items, rounds * self.count)


ONE_LANE = Lanes()
_opened: ContextVar[Lanes | None] = ContextVar("opened", default=None)


def is_reentrant(*parts: object) -> bool:
    """Whether each says, by `reentrant = True`, that two threads may call it at once."""
    return all(getattr(part, "reentrant", False) is True for part in parts)


@contextmanager
def opened_lanes(wanted: bool) -> Iterator[Lanes]:
    """One lane on a GPU, under torchrun, and where the threads cannot be shared out evenly."""
    threads, on_cpu = torch.get_num_threads(), default_device().type == "cpu"
    if on_cpu:
        keep_freed_memory()
    if wanted and (already := _opened.get()):
        yield already
    elif not wanted or threads % LANES or not on_cpu or distributed.world_size() > 1:
        yield ONE_LANE
    else:
        with _two_lanes(threads) as lanes:
            yield lanes


@contextmanager
def _two_lanes(threads: int) -> Iterator[Lanes]:
    torch.set_num_threads(threads // LANES)
    # A new thread takes up torch's thread count when it first asks for it.
    pool = ThreadPoolExecutor(LANES, initializer=torch.get_num_threads)
    token = _opened.set(lanes := Lanes(LANES, pool))
    try:
        yield lanes
    finally:
        _opened.reset(token)
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def in_order(
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """`pool.map`, with at most `ahead` items taken and not yet returned."""
    waiting: deque[Future[Result]] = deque()
    for item in items:
        waiting.append(pool.submit(work, item))
        if len(waiting) >= ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
