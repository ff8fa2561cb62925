"""What a printer and a camera do to a picture. Every step passes gradients."""

import io
import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from aeropatch.render.weather import clouds
from aeropatch.sample import Pixels, as_pixels, as_tensor

PAPER_WHITE = (0.94, 0.935, 0.915)
INK_BLACK = (0.10, 0.10, 0.11)
LOST_SATURATION = 0.25
LUMA = (0.299, 0.587, 0.114)
GAMMA = 2.2
"""Pixel values are taken to be light raised to 1 / GAMMA."""
SHADOW_CELL_PX = 64
LOSSLESS = 100


@dataclass(frozen=True)
class Shot:
    """How a scene is photographed. The defaults change nothing."""

    view_angle_deg: float = 0
    """From straight down, below 90. Shortens the image's x or y axis by the cosine."""
    altitude: float = 1
    """As a multiple of the original's: at 2, both sides halve."""
    optical_blur_px: float = 0
    """The deviation of a Gaussian, in the photograph's pixels."""
    motion_blur_px: float = 0
    """How far the scene moves while the shutter is open, in a random direction."""
    shadow: float = 0
    """The share of light, 0 to 1, lost in soft-edged shadows that cover half of the ground."""
    exposure_ev: float = 0
    """Stops: each doubles the light."""
    sensor_noise: float = 0
    """The deviation at mid-grey, on the scale of 0 to 1. It grows with the root of the signal."""
    jpeg_quality: int = LOSSLESS
    """1 to 99, or 100 for no compression."""


def print_gamut(rgb: Tensor, strength: float | Tensor) -> Tensor:
    """(..., 3, h, w) in [0, 1] as printed: duller, and between the ink's black and paper's white.

    `strength` 0 changes nothing and 1 is an ordinary print on matte paper. A tensor broadcasts.
    """
    luma, black, white = (rgb.new_tensor(c)[:, None, None] for c in (LUMA, INK_BLACK, PAPER_WHITE))
    dull = torch.lerp(rgb, (rgb * luma).sum(-3, keepdim=True), LOST_SATURATION)
    return rgb + strength * (black + dull * (white - black) - rgb)


def photograph(images: Tensor, shot: Shot, rng: np.random.Generator) -> Tensor:
    """(B, 3, H, W) in [0, 1] to (B, 3, H', W'). Boxes follow by the ratios W'/W and H'/H.

    The same amount is drawn from `rng` for every shot, so shots that differ in one setting share
    their other draws.
    """
    tilted_axis, motion_angle = int(rng.integers(2)), rng.uniform(0, math.pi)
    shadow_seed, noise_seed = rng.integers(2**32, size=2)
    if shot.shadow:
        images = _shaded(images, shot.shadow, np.random.default_rng(shadow_seed))
    images = _resized(images, shot, tilted_axis)
    if shot.optical_blur_px:
        bell = _gaussian(shot.optical_blur_px)
        images = _convolved(_convolved(images, bell[None]), bell[:, None])
    if shot.motion_blur_px:
        images = _convolved(images, _streak(shot.motion_blur_px, motion_angle))
    if shot.exposure_ev:
        images = (images * 2 ** (shot.exposure_ev / GAMMA)).clamp(0, 1)
    if shot.sensor_noise:
        images = _noisy(images, shot.sensor_noise, np.random.default_rng(noise_seed))
    return jpeg(images, shot.jpeg_quality) if shot.jpeg_quality < LOSSLESS else images


def jpeg(images: Tensor, quality: int) -> Tensor:
    """(B, 3, H, W) in [0, 1] through a real JPEG codec. Gradients pass as if it were not there."""
    decoded = np.stack([_recoded(pixels, quality) for pixels in as_pixels(images.float())])
    return as_tensor(decoded, images.device).to(images.dtype) + (images - images.detach())


def _recoded(pixels: Pixels, quality: int) -> Pixels:
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=quality)
    return np.asarray(Image.open(encoded))


def _shaded(images: Tensor, darkness: float, rng: np.random.Generator) -> Tensor:
    shade = torch.stack([(12 * clouds(image, SHADOW_CELL_PX, rng)).sigmoid() for image in images])
    return images * (1 - darkness * shade) ** (1 / GAMMA)


def _resized(images: Tensor, shot: Shot, tilted_axis: int) -> Tensor:
    sides = [side / shot.altitude for side in images.shape[-2:]]
    sides[tilted_axis] *= math.cos(math.radians(shot.view_angle_deg))
    size = tuple(max(round(side), 1) for side in sides)
    if size == images.shape[-2:]:
        return images
    return functional.interpolate(images, size, mode="bilinear", antialias=True).clamp(0, 1)


def _gaussian(deviation_px: float) -> Tensor:
    reach = math.ceil(3 * deviation_px)
    return (-0.5 * (torch.arange(-reach, reach + 1) / deviation_px) ** 2).softmax(0)


def _streak(length_px: float, angle: float) -> Tensor:
    """A square kernel: points along a line, each shared among its four nearest pixels."""
    reach = math.ceil(length_px / 2)
    count = 16 * reach
    along = ((torch.arange(count) + 0.5) / count - 0.5) * length_px
    pixels = torch.arange(-reach, reach + 1)[:, None]
    rows, columns = (
        (1 - (pixels - along * part).abs()).clamp(min=0)
        for part in (math.sin(angle), math.cos(angle))
    )
    return rows @ columns.T / count


def _convolved(images: Tensor, kernel: Tensor) -> Tensor:
    rows, columns = (side // 2 for side in kernel.shape)
    padded = functional.pad(images, (columns, columns, rows, rows), mode="replicate")
    weights = kernel.to(images).expand(3, 1, -1, -1)
    return functional.conv2d(padded, weights, groups=3).to(images.dtype).clamp(0, 1)


def _noisy(images: Tensor, deviation: float, rng: np.random.Generator) -> Tensor:
    noise = torch.from_numpy(rng.standard_normal(images.shape, dtype=np.float32)).to(images)
    # A quarter of the variance at mid-grey is read noise, which black has too.
    return (images + deviation * (0.25 + 1.5 * images.detach()).sqrt() * noise).clamp(0, 1)
