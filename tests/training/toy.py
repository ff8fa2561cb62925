"""A small regression for testing the loop. Run as a script, it is one of several processes."""

import sys
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from aeropatch import distributed
from aeropatch.training.loop import Objective, Schedule, fit


def network(seed=0, dropout=0.0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.Dropout(dropout), nn.Conv2d(4, 1, 2))


def batch(step, rank=0):
    return torch.randn(4, 3, 4, 4, generator=torch.Generator().manual_seed(2 * step + rank))


def loss(network, inputs):
    with torch.autocast(inputs.device.type, enabled=False):
        return (network(inputs).flatten() - inputs[:, 0, 1, 1]).square().mean()


@torch.no_grad()
def score(network):
    return -float(loss(network, torch.cat([batch(step) for step in range(1000, 1008)])))


def loss_with_an_idle_layer(network, inputs, rank):
    """The second process leaves the last layer without a gradient, as an empty batch can."""
    with torch.autocast(inputs.device.type, enabled=False):
        return network[0](inputs).square().mean() if rank else loss(network, inputs)


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), distributed.rank()
    objective = Objective(
        lambda step: batch(step, rank),
        lambda network, inputs: loss_with_an_idle_layer(network, inputs, rank),
        score,
    )
    outcome = fit(network(seed=rank), objective, Schedule(0.02, steps=10), folder / f"state{rank}")
    weights = {name: one.contiguous() for name, one in outcome.network.state_dict().items()}
    safetensors.torch.save_file(weights, folder / f"weights{rank}")
