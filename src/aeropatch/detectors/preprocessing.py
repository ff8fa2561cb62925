"""How a whole image becomes a network's input."""

from typing import Literal, Self

from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from aeropatch.detectors.resizing import Resizer, resized_in_8_bits
from aeropatch.schema import Record

Pair = tuple[float, float]


class Preprocessing(Record):
    """Resize, then pad; by default on the right and bottom."""

    input_size: PositiveInt | None = None
    """The longer side after resizing; None keeps the image's own resolution."""
    stretch: bool = False
    """Resize both sides to `input_size`."""
    multiple: PositiveInt = 32
    fill: float = 114 / 255
    input_height: PositiveInt | None = None
    """Where the input is not square; `input_size` is then its width."""
    short_side: PositiveInt | None = None
    """A limit on the shorter side as well, as torchvision and DETR have."""
    rounding: Literal["nearest", "down", "detr"] = "nearest"
    """Of the resized sides. DETR rounds the shorter to the nearest, and the longer down."""
    resizer: Resizer | None = None
    """Whose 8-bit resizing to copy wherever no gradient is needed. torchvision's antialiases."""
    centered: bool = False
    """Pad both sides alike."""
    fixed_canvas: bool = False
    """Pad to the whole input size, not just to the next multiple."""

    def at_size(self, input_size: int | None) -> Self:
        return self.replace(input_size=input_size, input_height=None, short_side=None)

    def resized(self, width: int, height: int) -> tuple[int, int]:
        if self.input_size is None:
            return width, height
        box_width, box_height = self.input_size, self.input_height or self.input_size
        if self.stretch:
            return box_width, box_height
        factor = min(box_width / width, box_height / height)
        if self.short_side:
            factor = min(factor, self.short_side / min(width, height))
        if self.rounding == "detr" and self.short_side:
            return _detr_size(width, height, self.short_side, self.input_size)
        whole = round if self.rounding == "nearest" else int
        return max(whole(width * factor), 1), max(whole(height * factor), 1)

    def padded(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        padding = (0, -width % self.multiple, 0, -height % self.multiple)
        return functional.pad(images, padding, value=self.fill) if any(padding) else images

    def prepared(self, images: Tensor) -> tuple[Tensor, Pair, Pair]:
        """(B, 3, H, W) as the network takes it, and the scale and shift that bring boxes back."""
        height, width = images.shape[-2:]
        new_width, new_height = self.resized(width, height)
        if (new_width, new_height) != (width, height):
            images = self._interpolated(images, (new_height, new_width))
        left, right = self._margins(new_width, self.input_size)
        top, bottom = self._margins(new_height, self.input_height or self.input_size)
        if left or right or top or bottom:
            images = functional.pad(images, (left, right, top, bottom), value=self.fill)
        scale_x, scale_y = width / new_width, height / new_height
        return images, (scale_x, scale_y), (-left * scale_x, -top * scale_y)

    def _interpolated(self, images: Tensor, size: tuple[int, int]) -> Tensor:
        if self.resizer and not images.requires_grad:
            return resized_in_8_bits(images, size, self.resizer)
        antialias = self.resizer == "torchvision"
        return functional.interpolate(images, size, mode="bilinear", antialias=antialias)

    def _margins(self, side: int, canvas: int | None) -> tuple[int, int]:
        full = canvas if canvas and self.fixed_canvas else side
        spare = full + -full % self.multiple - side
        before = spare // 2 if self.centered else 0
        return before, spare - before


def _detr_size(width: int, height: int, short_side: int, long_side: int) -> tuple[int, int]:
    shorter, longer = sorted((width, height))
    exact = (
        long_side * shorter / longer if longer / shorter * short_side > long_side else short_side
    )
    if round(exact) == shorter:
        return width, height
    sides = max(round(exact), 1), int(exact * longer / shorter)
    return sides if width < height else sides[::-1]
