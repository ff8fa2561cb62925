"""The searched variables of one piece, and the texture that they make within the threat's rules."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aeropatch.defenses.gradients import straight_through
from aeropatch.hardware import default_device
from aeropatch.patch import Picture, blank_patch, read_picture
from aeropatch.printing.palette import load_palette
from aeropatch.search.penalties import nearest_colors
from aeropatch.threat import Piece, Threat

SHAPE_CELLS = 12
"""The outline is a level of a field this coarse, so that it can be cut out."""
PLACE_UNITS = 2.0
"""Scales positions so that one learning rate suits them and the colours."""


class Artwork(nn.Module):
    """`colors` may be coarser than the piece's picture: detail below a pixel is never seen."""

    def __init__(
        self, colors: Tensor, blank: Picture, piece: Piece, threat: Threat, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.piece, self.max_change = piece, threat.max_change
        self.size = printed_size(piece)[::-1]
        self.colors = nn.Parameter(colors.clone())
        self.layout = nn.Parameter(_first_layout(piece, rng)) if piece.free else None
        self.alpha: Tensor | None
        self.palette: Tensor | None
        self.picture: Tensor | None
        alpha = torch.tensor(blank[None, ..., 3]) / 255
        palette = torch.tensor(load_palette(threat.palette)) if threat.palette else None
        picture = None
        if threat.resemble:
            picture = torch.tensor(read_picture(threat.resemble)[0][..., :3]).permute(2, 0, 1) / 255
            picture = resized(picture, self.size)
        self.register_buffer("alpha", alpha if piece.mask else None)
        self.register_buffer("palette", palette)
        self.register_buffer("picture", picture)

    def rgb(self) -> Tensor:
        """(3, h, w) what is printed."""
        rgb = resized(self.colors, self.size)
        if self.picture is not None:
            return (self.picture + (2 * rgb - 1) * self.max_change).clamp(0, 1)
        if self.palette is not None:
            return straight_through(nearest_colors(rgb, self.palette), rgb)
        return rgb

    def texture(self, rgb: Tensor) -> Tensor:
        """`rgb` on the piece's rectangle, with alpha where it has a shape."""
        if self.layout is None:
            return rgb if self.alpha is None else torch.cat([rgb, self.alpha])
        if self.piece.free == "shape":
            return torch.cat([rgb, _outline(self.layout, self.size, self.piece.fill)])
        width, height = self.piece.pixels
        across = _shift(self.layout[0] / PLACE_UNITS, self.size[1], width)
        down = _shift(self.layout[1] / PLACE_UNITS, self.size[0], height)
        return down @ torch.cat([rgb, torch.ones_like(rgb[:1])]) @ across.T

    @torch.no_grad()
    def keep_valid(self) -> None:
        self.colors.clamp_(0, 1)
        if self.layout is not None and self.piece.free == "position":
            self.layout.clamp_(0, PLACE_UNITS)


def artworks_for(
    threat: Threat, colors: Iterable[Tensor], rng: np.random.Generator
) -> list[Artwork]:
    """One for each of the threat's pieces, starting from its `colors`."""
    parts = zip(colors, blank_patch(threat).pieces, threat.pieces, strict=True)
    return [Artwork(*part, threat, rng).to(default_device()) for part in parts]


def printed_size(piece: Piece) -> tuple[int, int]:
    """Width and height in pixels of the picture that is searched."""
    share = math.sqrt(piece.fill) if piece.free == "position" else 1
    width, height = (max(int(side * share + 1e-6), 1) for side in piece.pixels)
    return width, height


def resized(image: Tensor, size: tuple[int, ...]) -> Tensor:
    """(C, h, w) to the height and width `size`."""
    if image.shape[1:] == size:
        return image
    shrinks = image.shape[1] > size[0] or image.shape[2] > size[1]
    return functional.interpolate(image[None], size, mode="bilinear", antialias=shrinks)[0]


def _first_layout(piece: Piece, rng: np.random.Generator) -> Tensor:
    if piece.free == "position":
        return torch.tensor(rng.beta(3, 3, 2) * PLACE_UNITS, dtype=torch.float32)
    axis = torch.linspace(-1, 1, SHAPE_CELLS)
    mound = -(axis.square() + axis.square()[:, None]).sqrt()
    return (mound + torch.tensor(rng.normal(0, 0.1, mound.shape)).float())[None]


def _outline(field: Tensor, size: tuple[int, ...], fill: float) -> Tensor:
    """Alpha that covers exactly the `fill` share of pixels where the field is highest."""
    heights = resized(field, size).flatten()
    top = heights.detach().topk(max(int(fill * len(heights)), 1))
    alpha = torch.zeros_like(heights).index_fill(0, top.indices, 1)
    return straight_through(alpha, ((heights - top.values[-1]) / 0.1).sigmoid()).view(1, *size)


def _shift(share: Tensor, length: int, room: int) -> Tensor:
    """(room, length) matrix that moves a row of pixels by whole pixels, with a gradient."""
    offset = share * (room - length)
    distance = torch.arange(room, device=share.device)[:, None] - torch.arange(
        length, device=share.device
    )
    whole = (distance == offset.round()).float()
    return straight_through(whole, (-(distance - offset).square() / 2).exp() / math.sqrt(math.tau))
