"""What stands on an airfield, as parts to paint in order. In metres; noses point along +x."""

import numpy as np
from numpy.random import Generator

from aeropatch.scenes.canvas import Part, Points, rectangle

GLASS = (34, 44, 56)
LIVERIES = ((176, 44, 44), (36, 70, 150), (222, 160, 40), (40, 110, 90), (70, 74, 84))
PAINTS = (
    (236, 236, 234),
    (232, 230, 222),
    (186, 190, 196),
    (140, 144, 150),
    (36, 38, 44),
    (170, 36, 36),
    (40, 70, 136),
    (48, 92, 76),
    (196, 170, 110),
)
AIRFRAME_PARTS = 3
"""The first parts of an aircraft, which cast its shadow and set its extent."""


def aircraft(span_m: float, random: Generator) -> list[Part]:
    """A straight-winged propeller aircraft or a small jet."""
    is_jet, nose = random.random() < 0.5, random.uniform(0.41, 0.48)
    sweep, body = (random.uniform(0.12, 0.2), 0.055) if is_jet else (random.uniform(0, 0.03), 0.05)
    root, tip_chord = (0.1, 0.06) if is_jet else (0.22, 0.1)
    tip, fin = root - sweep, -nose + 0.12
    skin = random.uniform(212, 246) + random.uniform(-5, 5, 3)
    livery = LIVERIES[random.integers(len(LIVERIES))]
    wings = [(root, 0), (tip, 0.5), (tip - tip_chord, 0.5), (root - 0.19, 0.1), (root - 0.19, 0)]
    tail = [(fin, 0), (fin - 0.03 - sweep / 5, 0.18), (-nose, 0.18), (-nose + 0.01, 0)]
    hull = [(nose, 0.012), (nose - 0.06, 0.04), (nose - 0.16, body), (-0.1, body), (-nose, 0.012)]
    parts: list[Part] = [
        (_mirrored(wings), skin - 16),
        (_mirrored(tail), skin - 16),
        (_mirrored(hull), skin),
        (_mirrored([(nose - 0.11, 0.025), (nose - 0.16, 0.044), (nose - 0.16, 0)]), GLASS),
        (rectangle(-nose + 0.1, 0, 0.2, 0.018), livery),
    ]
    for side in (-1, 1):
        parts.append((rectangle(tip - tip_chord / 2, side * 0.475, tip_chord, 0.045), livery))
        if is_jet:
            parts.append((rectangle(-0.18, side * 0.085, 0.13, 0.048), skin - 55))
    if not is_jet:
        parts.append((rectangle(nose - 0.025, 0, 0.012, 0.16), GLASS))
    return [(points * span_m, color) for points, color in parts]


def car(random: Generator) -> list[Part]:
    front, side = random.uniform(2.05, 2.4), random.uniform(0.86, 0.96)
    paint = np.array(PAINTS[random.integers(len(PAINTS))]) + random.uniform(-10, 10)
    rear = -front * random.uniform(0.62, 0.88)
    body = [(front, side - 0.3), (front - 0.3, side), (0.2 - front, side), (-front, side - 0.2)]
    cabin = [(1.15, side - 0.35), (0.95, side - 0.12), (rear, side - 0.22)]
    roof = [(0.4, side - 0.24), (rear + 0.5, side - 0.28)]
    return [(_mirrored(body), paint), (_mirrored(cabin), GLASS), (_mirrored(roof), paint + 12)]


def building(width_m: float, depth_m: float, random: Generator) -> list[Part]:
    """A ribbed roof of two slopes."""
    roofs = ((176, 180, 184), (150, 96, 80), (112, 130, 146), (206, 204, 196))
    roof = np.array(roofs[random.integers(len(roofs))], dtype=np.float64)
    ribs = np.arange(1 - width_m / 2, width_m / 2 - 0.5, 1.5)
    return [
        (rectangle(0, 0, width_m, depth_m), roof),
        (rectangle(0, depth_m / 4, width_m, depth_m / 2), roof * 0.86),
        *((rectangle(x, 0, 0.08, depth_m), roof * 0.8) for x in ribs),
    ]


def tree(random: Generator) -> list[Part]:
    radius_m, leaves = random.uniform(1.4, 2.6), np.array([46, 74, 40]) + random.uniform(-8, 10, 3)
    return [
        (blob(radius_m * share, random), leaves * (1.6 - 0.6 * share)) for share in (1, 0.7, 0.4)
    ]


def blob(radius_m: float, random: Generator) -> Points:
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    radii = radius_m * random.uniform(0.8, 1.1, len(angles))
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)


def _mirrored(half: list[tuple[float, float]]) -> Points:
    """A whole outline from the half that lies on the +y side."""
    return np.array([*half, *((x, -y) for x, y in reversed(half))], dtype=np.float64)
