"""What every adapter's tests share: images, a way to make random models confident, comparisons."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

from aeropatch.boxes import Boxes

NAMES = ["plane", "ship", "storage tank"]
MIN_SCORE = 0.4


@dataclass
class Subject:
    """A saved model, and its own library's detections at `MIN_SCORE` in a (3, H, W) image."""

    source: object
    oracle: Callable[[torch.Tensor], Boxes]
    class_names: tuple = tuple(NAMES)


def picture(width, height, seed=0):
    """Smooth blotches of color, in exact 8-bit levels."""
    generator = torch.Generator().manual_seed(seed)
    coarse = torch.rand(1, 3, height // 12, width // 12, generator=generator)
    smooth = functional.interpolate(coarse, (height, width), mode="bicubic")[0]
    return (smooth.clamp(0, 1) * 255).round() / 255


def as_bytes(image):
    return (image * 255).round().byte()


def calibration_batch(side=128):
    """With finer detail and padding too, or those would saturate scores into ties."""
    shrunk = functional.interpolate(picture(2 * side, side, 9)[None], scale_factor=0.5)[0]
    padded = functional.pad(shrunk, (0, 0, side // 4, side // 4), value=114 / 255)
    return torch.stack([picture(side, side, 7), picture(side, side, 8), padded])


@torch.no_grad()
def calibrate(model, run, heads):
    """Stands in for training: signals keep unit scale, and a few outputs are confident.

    `heads` maps each output layer to the mean and spread it should have, per channel or for all.
    """

    def settle_norm(norm, inputs):
        norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
        norm.running_var.copy_(inputs[0].var((0, 2, 3)) + 0.01 * inputs[0].var())
        # Mostly above zero, where activations are tame: a random deep network is chaotic.
        norm.weight.uniform_(0.4, 0.6)
        norm.bias.uniform_(0.2, 0.6)

    def settle_head(layer, inputs, output):
        mean, spread = (torch.as_tensor(value) for value in heads[layer])
        rows = (output.movedim(1, -1) if isinstance(layer, nn.Conv2d) else output).flatten(0, -2)
        gain = spread / rows.std(0).clamp(min=1e-12)
        layer.weight.mul_(gain.view(-1, *[1] * (layer.weight.ndim - 1)))
        layer.bias.copy_((layer.bias - rows.mean(0)) * gain + mean)
        hooks.pop(layer).remove()
        return layer(*inputs)

    norms = [part for part in model.eval().modules() if hasattr(part, "running_var")]
    hooks = {norm: norm.register_forward_pre_hook(settle_norm) for norm in norms}
    for layer in heads:
        layer.weight.normal_()
        hooks[layer] = layer.register_forward_hook(settle_head)
    run()
    for hook in hooks.values():
        hook.remove()
    return model


def anchor_head(anchors, classes=3, objectness=-2.5):
    """Means and spreads for an output layer of YOLO v2 to v5."""
    means = [0, 0, 0, 0, objectness] + [0.5] * classes
    return means * anchors, ([1, 1, 0.3, 0.3, 1.5] + [2] * classes) * anchors


def assert_same_boxes(found, expected, pixels=0.1, score=0.002):
    """The same detections, leaving aside those within `score` of the threshold."""
    assert found.oriented == expected.oriented
    assert len(expected) >= 2, "the comparison needs detections"
    for ours, theirs in ((found, expected), (expected, found)):
        ours = ours[ours.scores > MIN_SCORE + score]
        apart = torch.cdist(
            ours.corners.flatten(0, 1).double(), theirs.corners.flatten(0, 1).double()
        )
        apart = apart.view(len(ours), 4, len(theirs), 4).amin(3).amax(1)
        alike = (ours.scores[:, None] - theirs.scores).abs() <= score
        matched = ((apart <= pixels) & alike & (ours.labels[:, None] == theirs.labels)).any(1)
        assert matched.all(), f"{(~matched).sum()} of {len(ours)} unmatched"
