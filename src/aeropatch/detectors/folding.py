"""Merging BatchNorm into the convolution before it, which saves a pass over every feature map."""

import copy
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

FROZEN_NORMS = ("FrozenBatchNorm2d",)
RESNET_MODULES = ("torchvision.models.resnet", "timm.models.resnet")
RUN_IN_ORDER = ("IntermediateLayerGetter", "FeatureListNet")


def folded(network: nn.Module) -> nn.Module:
    """A frozen, channels-last copy with each BatchNorm merged where that is known to be exact."""
    network = copy.deepcopy(network).eval()
    for block in list(network.modules()):
        for conv_name, norm_name in _consecutive(block):
            conv, norm = getattr(block, conv_name, None), getattr(block, norm_name, None)
            if type(conv) is nn.Conv2d and _is_plain_norm(norm):
                setattr(block, conv_name, _merged(conv, norm))
                setattr(block, norm_name, nn.Identity())
    return network.requires_grad_(False).to(memory_format=torch.channels_last)


def _consecutive(block: nn.Module) -> list[tuple[str, str]]:
    """Pairs of children of which the second reads the first's output, and nothing else does."""
    kind, children = type(block), dict(block.named_children())
    if kind.forward is nn.Sequential.forward:
        return list(pairwise(children))
    if kind.__module__ in RESNET_MODULES or kind.__name__ in RUN_IN_ORDER:
        tapped = getattr(block, "return_layers", ())
        return [(f"conv{n}", f"bn{n}") for n in (1, 2, 3) if f"conv{n}" not in tapped]
    # A second convolution may be added to the first before the norm.
    convs = sum(isinstance(child, nn.Conv2d) for child in children.values())
    return [("conv", "bn")] if convs == 1 else []


def _is_plain_norm(norm: Any) -> bool:
    known = type(norm) is nn.BatchNorm2d or type(norm).__name__ in FROZEN_NORMS
    return known and norm.running_mean is not None


def _merged(conv: nn.Conv2d, norm: Any) -> nn.Conv2d:
    merged = copy.deepcopy(conv)
    merged.weight, merged.bias = fuse_conv_bn_weights(
        conv.weight,
        conv.bias,
        norm.running_mean,
        norm.running_var,
        norm.eps,
        norm.weight,
        norm.bias,
    )
    return merged
