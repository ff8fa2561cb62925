"""Two detector passes at once on a CPU, each with half of the threads.

A small pass spreads badly over threads, and the Python around it not at all. Side by side, one
pass computes while the other prepares.
"""

import ctypes
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch

from aeropatch.hardware import default_device

Item = TypeVar("Item")
Result = TypeVar("Result")
LANES = 2
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3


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


def is_reentrant(*parts: object) -> bool:
    """Whether each says, by `reentrant = True`, that two threads may call it at once."""
    return all(getattr(part, "reentrant", False) is True for part in parts)


@contextmanager
def opened_lanes(wanted: bool) -> Iterator[Lanes]:
    """One lane on a GPU, and where the threads cannot be shared out evenly."""
    threads = torch.get_num_threads()
    _keep_freed_memory()
    if not wanted or threads % LANES or default_device().type != "cpu":
        yield ONE_LANE
        return
    torch.set_num_threads(threads // LANES)
    try:
        # A new thread takes up torch's thread count when it first asks for it.
        with ThreadPoolExecutor(LANES, initializer=torch.get_num_threads) as pool:
            yield Lanes(LANES, pool)
    finally:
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


def _keep_freed_memory() -> None:
    """glibc hands feature maps back to the kernel after each pass, and then faults them in again,
    which takes a sixth of an evaluation's time.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TOP_PAD, 128 << 20)
