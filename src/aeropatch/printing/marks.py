"""What is drawn on a page: artwork, cut lines, crop marks, the ruler and the placement drawing."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from aeropatch.patch import Picture
from aeropatch.printing.layout import Layout, PrintedPiece
from aeropatch.printing.pdf import Page, Rect

MARK_GAP_MM = 1.5
MARK_LENGTH_MM = 3.5
CUT_LINE_MM = 0.3
RULER_MM = 100
THUMBNAIL_PX = 400


def draw_artwork(page: Page, piece: PrintedPiece, area: Rect, trim: Rect) -> None:
    """An `area` of the piece, at true size, in the page's `trim` box."""
    # Printers scale a whole picture before they clip it, so each sheet gets only its own pixels.
    reach = Rect(area.left - 1, area.top - 1, area.width + 2, area.height + 2)
    part, covered = piece.pixels_under(reach)
    with page.clipped(trim), page.moved((trim.left - area.left, trim.top - area.top)):
        if piece.is_shaped:
            # The picture hides the line's inner half, so no ink of it falls on the piece.
            page.lines(_outline(part, covered), 2 * CUT_LINE_MM)
        page.picture(part, covered)


def draw_ticks(page: Page, trim: Rect, xs: list[float], ys: list[float], length_mm: float) -> None:
    """Marks outside `trim` that point along the vertical lines `xs` and horizontal lines `ys`."""
    near, far = MARK_GAP_MM, MARK_GAP_MM + length_mm
    for x in xs:
        page.lines(
            [(x, trim.top - near, x, trim.top - far), (x, trim.bottom + near, x, trim.bottom + far)]
        )
    for y in ys:
        page.lines(
            [(trim.left - near, y, trim.left - far, y), (trim.right + near, y, trim.right + far, y)]
        )


def draw_crop_marks(page: Page, trim: Rect) -> None:
    draw_ticks(page, trim, [trim.left, trim.right], [trim.top, trim.bottom], MARK_LENGTH_MM)


def draw_ruler(page: Page, left: float, baseline: float) -> None:
    heights = [3 if mm % 10 == 0 else 2 if mm % 5 == 0 else 1 for mm in range(RULER_MM + 1)]
    ticks = [(left + mm, baseline, left + mm, baseline - rise) for mm, rise in enumerate(heights)]
    page.lines([(left, baseline, left + RULER_MM, baseline), *ticks], 0.15)
    page.text(left + RULER_MM + 2, baseline, f"must be {RULER_MM} mm", 2.5)


def draw_placement(page: Page, layout: Layout, room: Rect) -> None:
    """The object from above, with the numbered pieces where the threat puts them."""
    width, height = layout.object_mm
    reaches = [(np.array(piece.center_mm), _half_extent(piece)) for piece in layout.pieces]
    reaches.append((np.zeros(2), np.array([width, height]) / 2))
    low = np.min([center - half for center, half in reaches], axis=0)
    high = np.max([center + half for center, half in reaches], axis=0)
    factor = room.fitting(*(high - low))
    x, y = np.array(room[:2]) - low * factor
    body = _centered(width * factor, height * factor)
    with page.moved((x, y)):
        page.fill(body, (0.88, 0.88, 0.88))
        page.frame(body)
        for number, piece in enumerate(layout.pieces, start=1):
            rect = _centered(piece.size_mm[0] * factor, piece.size_mm[1] * factor)
            center = (piece.center_mm[0] * factor, piece.center_mm[1] * factor)
            with page.moved(center, piece.angle_deg):
                page.picture(thumbnail(piece.picture), rect)
                page.text(rect.left, rect.top - 0.8, f"{number} top left", 2.5)


def thumbnail(picture: Picture) -> Picture:
    image = Image.fromarray(picture)
    image.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX))
    return np.asarray(image)


def _centered(width: float, height: float) -> Rect:
    return Rect(-width / 2, -height / 2, width, height)


def _half_extent(piece: PrintedPiece) -> NDArray[np.float64]:
    angle = math.radians(piece.angle_deg)
    cosine, sine = abs(math.cos(angle)), abs(math.sin(angle))
    width, height = piece.size_mm
    return (
        np.array([width * cosine + height * sine, width * sine + height * cosine], np.float64) / 2
    )


def _outline(picture: Picture, covered: Rect) -> list[tuple[float, ...]]:
    """The pixel edges between what is kept and what is cut away."""
    kept = picture[..., 3] > 0
    xs = np.linspace(covered.left, covered.right, kept.shape[1] + 1)
    ys = np.linspace(covered.top, covered.bottom, kept.shape[0] + 1)
    upright = [(xs[x + 1], ys[y], xs[x + 1], ys[y + 1]) for y, x in np.argwhere(np.diff(kept))]
    level = np.argwhere(np.diff(kept, axis=0))
    return [*upright, *((xs[x], ys[y + 1], xs[x + 1], ys[y + 1]) for y, x in level)]
