"""A small airfield, laid out in parallel bands: aprons, taxiways, hangars, car parks and grass."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from aeropatch.data import Dataset
from aeropatch.errors import InputError
from aeropatch.sample import ArrayImage, Labels, Sample
from aeropatch.scenes import shapes
from aeropatch.scenes.canvas import Canvas, Color, Part, Points, placed, rectangle

CLASS_NAMES = ("aircraft", "car")
GSD_M = 0.18
"""Light aircraft are then 45 to 65 pixels across, and cars 25 pixels long."""
MIN_SIZE_PX, MAX_SIZE_PX = 96, 4096
YELLOW, WHITE = (216, 184, 64), (226, 226, 222)


def generate_scenes(count: int, seed: int = 0, size_px: int = 384) -> Dataset:
    """Square scenes that each hold an aircraft; from 320 px, nearly all hold cars too.

    A scene depends only on the seed, its number and the size.
    """
    if not MIN_SIZE_PX <= size_px <= MAX_SIZE_PX:
        raise InputError(f"Scenes are {MIN_SIZE_PX} to {MAX_SIZE_PX} px wide, not {size_px}.")
    samples = tuple(_scene(seed, number, size_px) for number in range(count))
    return Dataset(samples, CLASS_NAMES, source="the generated scenes")


def _scene(seed: int, number: int, size_px: int) -> Sample:
    airfield = _Airfield(size_px, np.random.default_rng([seed, number]))
    airfield.lay_out()
    name, image = f"scene-{seed}-{number:04d}", ArrayImage(airfield.canvas.photograph())
    return Sample(f"{name}.png", image, airfield.labels(), scene=name, gsd_m=GSD_M)


class _Airfield:
    """Each band takes the y of its near edge and the side it grows to, and returns its depth."""

    def __init__(self, size_px: int, random: Generator) -> None:
        self.canvas, self.random = Canvas(size_px, GSD_M, random), random
        self.concrete = random.uniform(128, 168) + np.array([3, 1, -4])
        self.asphalt = random.uniform(78, 108) + np.array([-2, 0, 3])
        self.grass = np.array([84, 112, 62]) + random.random() * np.array([56, 24, 30])
        self._standing: list[tuple[Sequence[Part], float, int]] = []
        self._objects: list[tuple[int, Points]] = []

    def lay_out(self) -> None:
        self.canvas.paint(rectangle(0, 0, *[3 * self.canvas.reach_m] * 2), self.grass)
        first_m = self._apron(-7.5, 1)
        self._bands(first_m - 7.5, 1, [self._taxiway, self._apron, self._verge, self._car_park])
        self._bands(-7.5, -1, [self._verge, self._car_park, self._hangars, self._apron])
        for parts, height_m, casting in self._standing:
            self.canvas.stand(parts, height_m, casting)

    def labels(self) -> Labels:
        outlines = [self.canvas.in_pixels(points) for _, points in self._objects]
        xyxy = np.array([[*points.min(0), *points.max(0)] for points in outlines], np.float32)
        corners = xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
        class_ids = np.array([class_id for class_id, _ in self._objects], dtype=np.int64)
        return Labels(corners, class_ids, *np.zeros((2, len(corners)), dtype=np.bool_))

    def _bands(self, y: float, side: int, bands: list[Callable[[float, int], float]]) -> None:
        for band in itertools.cycle(bands):
            if abs(y) > self.canvas.reach_m:
                return
            y += side * band(y, side)

    def _apron(self, y: float, side: int) -> float:
        middle = self._pave(y, side, 15, self.concrete)
        for x, offset in itertools.product(self._along(5), (-5, 0, 5)):
            slab = self.concrete + self.random.normal(0, 3.5)
            self.canvas.paint(rectangle(x, middle + offset, 4.8, 4.8), slab + 5)
        for x in self._along(self.random.uniform(14.5, 17)):
            self.canvas.paint(rectangle(x, middle, 0.12, 13), YELLOW, 200)
            stain = placed(shapes.blob(self.random.uniform(0.4, 1.2), self.random), 0, (x, middle))
            self.canvas.paint(stain, (40, 38, 36), 36)
            # The stand at the picture's center is always taken.
            if (x, middle) == (0, 0) or self.random.random() < 0.85:
                parts = shapes.aircraft(self.random.uniform(8.3, 11.5), self.random)
                heading = self.random.choice([-1, 1]) * np.pi / 2 + self.random.normal(0, 0.3)
                center = self.random.uniform(-1, 1, 2) + np.array([x, middle])
                self._park("aircraft", parts, heading, center, shapes.AIRFRAME_PARTS)
        return 15

    def _taxiway(self, y: float, side: int) -> float:
        depth_m = self.random.uniform(6, 9)
        middle = self._pave(y, side, depth_m, self.asphalt + 8)
        self.canvas.paint(rectangle(0, middle, 3 * self.canvas.reach_m, 0.2), YELLOW)
        for x, edge in itertools.product(self._along(4), (-1, 1)):
            self.canvas.paint(
                rectangle(x, middle + edge * (depth_m / 2 - 0.6), 2, 0.12), WHITE, 170
            )
        return depth_m

    def _car_park(self, y: float, side: int) -> float:
        middle, taken = self._pave(y, side, 15, self.asphalt), self.random.uniform(0.2, 0.45)
        for x, row in itertools.product(self._along(2.9), (middle - 4.9, middle + 4.9)):
            self.canvas.paint(rectangle(x + 1.45, row, 0.08, 4.8), WHITE, 170)
            if self.random.random() < taken:
                heading = self.random.choice([-1, 1]) * np.pi / 2 + self.random.normal(0, 0.03)
                center = self.random.uniform(-0.15, 0.15, 2) + np.array([x, row])
                self._park("car", shapes.car(self.random), heading, center, 1)
        return 15

    def _verge(self, y: float, side: int) -> float:
        depth_m = self.random.uniform(2.5, 7)
        for x in self._along(7):
            if depth_m > 5 and self.random.random() < 0.5:
                center = (x + self.random.uniform(-2, 2), y + side * depth_m / 2)
                self._standing.append((_moved(shapes.tree(self.random), 0, center), 3, 1))
        return depth_m

    def _hangars(self, y: float, side: int) -> float:
        for x in self._along(self.random.uniform(19, 26)):
            parts = shapes.building(self.random.uniform(9, 17), 10, self.random)
            self._standing.append((_moved(parts, 0, (x, y + side * 7)), 4, 1))
        return 14

    def _pave(self, y: float, side: int, depth_m: float, color: Color) -> float:
        """Paint a band from one end of the picture to the other, and return its middle."""
        middle = y + side * depth_m / 2
        self.canvas.paint(rectangle(0, middle, 3 * self.canvas.reach_m, depth_m), color)
        return middle

    def _along(self, pitch_m: float) -> list[float]:
        count = int(self.canvas.reach_m / pitch_m) + 1
        return [pitch_m * index for index in range(-count, count + 1)]

    def _park(
        self, name: str, parts: list[Part], heading_rad: float, center: Points, casting: int
    ) -> None:
        """Add a labelled object, unless the picture's edge would cut it."""
        parts = _moved(parts, heading_rad, center)
        outline = np.concatenate([points for points, _ in parts[:casting]])
        if self.canvas.shows(outline):
            self._standing.append((parts, 1.6 if name == "aircraft" else 0.9, casting))
            self._objects.append((CLASS_NAMES.index(name), outline))


def _moved(parts: list[Part], angle_rad: float, center: Points | tuple[float, float]) -> list[Part]:
    return [(placed(points, angle_rad, center), color) for points, color in parts]
