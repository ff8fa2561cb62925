"""How many windows a step shows a detector."""

import torch
from torch import Tensor

from aeropatch.hardware import default_device
from aeropatch.search.victim import Victim

FULL_BATCH_SIDE_PX = 128
"""Larger windows come in smaller batches of about the same area."""
MIN_WINDOWS = 4
GPU_WIDENING = 4
"""A GPU spends a small batch's time on launching kernels, so it is given more."""
GPU_MEMORY_SHARE = 0.25
"""Of the free memory, for what a forward pass saves. Gradients and workspaces come on top."""


def window_count(wanted: int, side_px: int, victim: Victim, sharers: int) -> int:
    """For one of `sharers` detectors or processes, which together show `wanted` small windows."""
    count = max(round(wanted * min((FULL_BATCH_SIDE_PX / side_px) ** 2, 1) / sharers), MIN_WINDOWS)
    if (device := default_device()).type != "cuda":
        return count
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free_bytes = torch.cuda.mem_get_info(device)[0] + cached
    return fitted_count(GPU_WIDENING * count, window_bytes(victim, side_px), free_bytes)


def fitted_count(wanted: int, each_bytes: int, free_bytes: int) -> int:
    return max(min(wanted, int(GPU_MEMORY_SHARE * free_bytes / max(each_bytes, 1))), 1)


def window_bytes(victim: Victim, side_px: int) -> int:
    """What one more window makes a pass save for its backward pass. Weights cancel out."""
    return _saved_bytes(victim, 2, side_px) - _saved_bytes(victim, 1, side_px)


def _saved_bytes(victim: Victim, count: int, side_px: int) -> int:
    sizes = []

    def noted(saved: Tensor) -> Tensor:
        sizes.append(saved.nbytes)
        return saved.detach()

    windows = torch.full((count, 3, side_px, side_px), 0.5, device=default_device())
    with torch.autograd.graph.saved_tensors_hooks(noted, lambda saved: saved):
        victim.window_candidates(windows.requires_grad_())
    return sum(sizes)
