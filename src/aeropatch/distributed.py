"""Sharing work between the processes that torchrun starts. Alone, every call is a no-op."""

import atexit
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from torch import Tensor

Item = TypeVar("Item")
_alone = ContextVar("alone", default=False)
# Processes wait for each other across whole searches, far past the default half hour.
_PATIENCE = timedelta(days=7)


def world_size() -> int:
    return 1 if _alone.get() else int(os.environ.get("WORLD_SIZE", 1))


def rank() -> int:
    return 0 if world_size() == 1 else int(os.environ["RANK"])


def is_leader() -> bool:
    """Whether this is the one process that writes files and prints."""
    return rank() == 0


@contextmanager
def alone() -> Iterator[None]:
    """Run a block as if no other process existed, for work that is already shared out."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def shard(items: Sequence[Item]) -> Sequence[Item]:
    """This process's share, which may be empty."""
    return items[rank() :: world_size()]


def claimed(items: Sequence[Item]) -> Iterator[tuple[int, Item]]:
    """The items that this process is first to ask for, with their indices. For uneven work.

    Every process passes the same items, and none waits for another between them.
    """
    if world_size() == 1:
        yield from enumerate(items)
        return
    counter = from_leader(f"aeropatch/{uuid.uuid4()}")
    store = _backend().group.WORLD.get_group_store()
    while (index := store.add(counter, 1) - 1) < len(items):
        yield index, items[index]


def gather(share: Sequence[Item]) -> list[Item]:
    """Every process's results for its `shard`, back in the original order."""
    count = world_size()
    if count == 1:
        return list(share)
    shares: list[Any] = [None] * count
    _backend().all_gather_object(shares, list(share))
    return [shares[index % count][index // count] for index in range(sum(map(len, shares)))]


def from_leader(value: Item) -> Item:
    """The leader's value in every process, so that all take the same branch."""
    if world_size() == 1:
        return value
    holder = [value]
    _backend().broadcast_object_list(holder, src=0)
    return holder[0]


def average(tensors: "Iterable[Tensor]") -> None:
    """Replace each tensor, in place, by its mean over the processes."""
    if world_size() > 1:
        for tensor in tensors:
            mean = tensor.contiguous()
            _backend().all_reduce(mean)
            tensor.copy_(mean / world_size())


def barrier() -> None:
    from_leader(None)


def _backend() -> Any:
    import torch
    from torch import distributed

    from aeropatch.hardware import default_device

    if not distributed.is_initialized():
        # NCCL refuses two processes on one GPU; gloo also carries CUDA tensors.
        one_gpu_each = torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        backend = "cpu:gloo,cuda:nccl" if one_gpu_each else "gloo"
        if (device := default_device()).type == "cuda":
            torch.cuda.set_device(device)  # Or NCCL opens a context on the first GPU from each.
        distributed.init_process_group(backend, timeout=_PATIENCE)
        atexit.register(distributed.destroy_process_group)
    return cast(Any, distributed)
