"""Drawing flat shapes on the ground, with shadows, and photographing the result."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from aeropatch.sample import Pixels

Points = NDArray[np.float64]
"""(N, 2) x, y in metres."""
Color = Sequence[float] | NDArray[np.float64]
Part = tuple[Points, Color]
SUPERSAMPLING = 2
SHADOW = (8, 12, 24)


def rectangle(x: float, y: float, width: float, height: float) -> Points:
    """Centered on x, y."""
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width / 2, height / 2)
    return np.asarray(corners + np.array([x, y]), dtype=np.float64)


def placed(points: Points, angle_rad: float, center: ArrayLike = (0, 0)) -> Points:
    """Turned about the origin, then moved to `center`."""
    cosine, sine = np.cos(angle_rad), np.sin(angle_rad)
    turned = points @ np.array([[cosine, sine], [-sine, cosine]])
    return np.asarray(turned + np.asarray(center), dtype=np.float64)


class Canvas:
    """A square picture whose center is the ground's origin, seen at a random heading."""

    def __init__(self, size_px: int, gsd_m: float, random: Generator) -> None:
        self.size_px, self.gsd_m, self.random = size_px, gsd_m, random
        self.reach_m = 0.62 * size_px * gsd_m
        """The picture lies within this distance of the origin, along both of the ground's axes."""
        self._heading_rad = random.integers(4) * np.pi / 2 + random.uniform(-0.22, 0.22)
        self._sun = placed(np.array([[random.uniform(0.3, 0.6), 0]]), random.uniform(0, 2 * np.pi))
        self._shadow_alpha = int(random.integers(70, 140))
        self._picture = Image.new("RGB", (size_px * SUPERSAMPLING,) * 2)
        self._pen = ImageDraw.Draw(self._picture, "RGBA")

    def in_pixels(self, points: Points) -> Points:
        return placed(points / self.gsd_m, self._heading_rad, self.size_px / 2)

    def shows(self, points: Points) -> bool:
        """Whether all of the points are in the picture."""
        pixels = self.in_pixels(points)
        return bool(pixels.min() >= 1 and pixels.max() <= self.size_px - 1)

    def paint(self, points: Points, color: Color, alpha: int = 255) -> None:
        # Pillow puts a pixel's center on whole coordinates.
        outline = (self.in_pixels(points) * SUPERSAMPLING - 0.5).round().ravel().tolist()
        self._pen.polygon(outline, (*(min(max(int(level), 0), 255) for level in color), alpha))

    def stand(self, parts: Sequence[Part], height_m: float, casting: int = 1) -> None:
        """Paint a raised thing, after the shadow of its first `casting` parts."""
        for points, _ in parts[:casting]:
            self.paint(points + self._sun * height_m, SHADOW, self._shadow_alpha)
        for points, color in parts:
            self.paint(points, color)

    def photograph(self) -> Pixels:
        """The picture with mottled ground, uneven light and sensor noise."""
        pixels = np.asarray(self._picture.reduce(SUPERSAMPLING), dtype=np.float32)
        light = self.random.uniform(0.88, 1.06) + sum(
            strength * self._blotches(size_px)
            for size_px, strength in ((120, 0.03), (24, 0.018), (5, 0.014), (1, 0.012))
        )
        tint = self.random.uniform(0.97, 1.03, 3).astype(np.float32)
        lit = pixels * np.asarray(light, dtype=np.float32)[..., None] * tint
        return np.asarray(lit.clip(0, 255), dtype=np.uint8)

    def _blotches(self, size_px: int) -> NDArray[np.float32]:
        count = -(-self.size_px // size_px)
        noise = Image.fromarray(self.random.standard_normal((count, count), dtype=np.float32))
        return np.asarray(noise.resize((self.size_px,) * 2, Image.Resampling.BICUBIC))
