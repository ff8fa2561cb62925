"""A layout as a PDF: one page for each piece, or tiled over sheets with maps to assemble them."""

import math
from typing import NamedTuple

from aeropatch.errors import InputError
from aeropatch.printing import marks
from aeropatch.printing.layout import MAX_SHEETS, Layout, PrintedPiece, Tile, count_tiles, tiles_of
from aeropatch.printing.pdf import MAX_PAGE_MM, Document, Page, Point, Rect

MARGIN_MM = 10
"""Holds the crop marks clear of the 5 mm that desktop printers cannot reach."""
FOOTER_MM = 12
MIN_PAPER_MM = 148
MIN_PAGE_WIDTH_MM = 210
PLACEMENT_HEIGHT_MM = 45
LINE_MM = 4.5
ASSEMBLY_STEPS = (
    "1. Print at actual size (100%), on matte paper. Check the ruler on a sheet.",
    "2. Cut each sheet along its long crop marks.",
    "3. Lay the sheets from the top left, row by row. R is the row and C the column.",
    "4. Each covers {overlap:g} mm of the one before it, from that one's short marks on.",
)


class _Tiling(NamedTuple):
    number: int
    piece: PrintedPiece
    paper_mm: Point
    overlap_mm: float
    tiles: list[Tile]


def whole_pages(layout: Layout) -> Document:
    """Each piece on one page, whose trim box is the piece."""
    document = Document(layout.title)
    footer_mm = FOOTER_MM + (PLACEMENT_HEIGHT_MM + 2 * LINE_MM if layout.threat else 0)
    for number, piece in enumerate(layout.pieces, start=1):
        trim = Rect(MARGIN_MM, MARGIN_MM, *piece.size_mm)
        size = (max(trim.right + MARGIN_MM, MIN_PAGE_WIDTH_MM), trim.bottom + MARGIN_MM + footer_mm)
        label = _label(layout, number)
        if max(size) > MAX_PAGE_MM:
            raise InputError(
                f"{label} does not fit a PDF page, which ends at 5.08 m with its margins. "
                "Tile it, as with --paper A0 or --paper 1000x4000mm."
            )
        with document.page(size, label, trim) as page:
            marks.draw_artwork(page, piece, Rect(0, 0, *piece.size_mm), trim)
            marks.draw_crop_marks(page, trim)
            _draw_footer(page, trim.bottom, label)
            if layout.threat:
                top = trim.bottom + FOOTER_MM + 2 * LINE_MM
                room = Rect(MARGIN_MM, top, 120, PLACEMENT_HEIGHT_MM)
                _draw_placement(page, layout, piece, room)
    return document


def tiled_pages(layout: Layout, paper_mm: Point, overlap_mm: float) -> Document:
    """A map of each piece, then every sheet. Paper is turned whichever way takes fewer sheets."""
    _check_paper(paper_mm, overlap_mm)
    tilings = _tilings(layout, paper_mm, overlap_mm)
    document, first_sheet = Document(layout.title), 1
    for tiling in tilings:
        with document.page(paper_mm, f"Map of {_label(layout, tiling.number)}") as page:
            _draw_map(page, layout, tiling, first_sheet, paper_mm)
        first_sheet += len(tiling.tiles)
    sheets = [(tiling, tile) for tiling in tilings for tile in tiling.tiles]
    for number, (tiling, tile) in enumerate(sheets, start=1):
        label = f"Sheet {number} of {len(sheets)}, {tile.name}. {_label(layout, tiling.number)}"
        trim = Rect(MARGIN_MM, MARGIN_MM, tile.area.width, tile.area.height)
        with document.page(tiling.paper_mm, label, trim) as page:
            marks.draw_artwork(page, tiling.piece, tile.area, trim)
            marks.draw_crop_marks(page, trim)
            _draw_overlap_marks(page, tiling, tile, trim)
            _draw_footer(page, tiling.paper_mm[1] - MARGIN_MM - FOOTER_MM, label)
    return document


def _window_mm(paper_mm: Point) -> Point:
    return paper_mm[0] - 2 * MARGIN_MM, paper_mm[1] - 2 * MARGIN_MM - FOOTER_MM


def _check_paper(paper_mm: Point, overlap_mm: float) -> None:
    if min(paper_mm) < MIN_PAPER_MM or max(paper_mm) > MAX_PAGE_MM:
        raise InputError(f"--paper needs sides of {MIN_PAPER_MM} to {MAX_PAGE_MM} mm.")
    most = (min(paper_mm) - 2 * MARGIN_MM - FOOTER_MM) / 2
    if overlap_mm > most:
        raise InputError(f"--overlap-mm {overlap_mm:g} is too wide here. Use {most:g} or less.")


def _tilings(layout: Layout, paper_mm: Point, overlap_mm: float) -> list[_Tiling]:
    tilings, total = [], 0
    for number, piece in enumerate(layout.pieces, start=1):
        needed = {
            paper: math.prod(count_tiles(piece.size_mm, _window_mm(paper), overlap_mm))
            for paper in (paper_mm, paper_mm[::-1])
        }
        paper = min(needed, key=needed.__getitem__)
        total += needed[paper]
        if total > MAX_SHEETS:
            raise InputError(
                f"{layout.title} needs over {MAX_SHEETS} sheets. Use larger --paper, or --scale."
            )
        tiles = tiles_of(piece, _window_mm(paper), overlap_mm)
        tilings.append(_Tiling(number, piece, paper, overlap_mm, tiles))
    return tilings


def _label(layout: Layout, number: int) -> str:
    piece = layout.pieces[number - 1]
    size = f"{_mm(piece.size_mm[0])} x {_mm(piece.size_mm[1])} mm at {layout.scale}"
    return f"{layout.title}, piece {number} ({piece.name}), {size}"


def _mm(length: float) -> str:
    return f"{round(length, 1):g}"


def _draw_footer(page: Page, top: float, label: str) -> None:
    page.text(MARGIN_MM, top + 9, label, 2.8)
    marks.draw_ruler(page, MARGIN_MM, top + 14)


def _draw_overlap_marks(page: Page, tiling: _Tiling, tile: Tile, trim: Rect) -> None:
    width, height = tiling.piece.size_mm
    xs = [] if math.isclose(tile.area.right, width) else [trim.right - tiling.overlap_mm]
    ys = [] if math.isclose(tile.area.bottom, height) else [trim.bottom - tiling.overlap_mm]
    marks.draw_ticks(page, trim, xs, ys, marks.MARK_LENGTH_MM / 2)


def _draw_placement(page: Page, layout: Layout, piece: PrintedPiece, room: Rect) -> None:
    (length, width), (x, y) = map(_mm, layout.object_mm), piece.center_mm
    shift = f"{_mm(abs(x))} mm {'left' if x < 0 else 'right'} and {_mm(abs(y))} mm "
    shift += "up" if y < 0 else "down"
    page.text(room.left, room.top, f"From above, on an object of {length} x {width} mm,")
    page.text(room.left, room.top + LINE_MM, f"this piece's centre goes {shift} from its centre.")
    below = room.top + 2.5 * LINE_MM
    marks.draw_placement(page, layout, room._replace(top=below, height=room.bottom - below))


def _draw_map(page: Page, layout: Layout, tiling: _Tiling, first: int, paper_mm: Point) -> None:
    lines = [
        _label(layout, tiling.number),
        f"Sheets {first} to {first + len(tiling.tiles) - 1}. This page is not to scale.",
        *(step.format(overlap=tiling.overlap_mm) for step in ASSEMBLY_STEPS),
    ]
    page.text(MARGIN_MM, MARGIN_MM + 5, "Assembly map", 6)
    for index, line in enumerate(lines):
        page.text(MARGIN_MM, MARGIN_MM + 12 + index * LINE_MM, line)
    top = MARGIN_MM + 14 + len(lines) * LINE_MM
    room = Rect(MARGIN_MM, top, paper_mm[0] - 2 * MARGIN_MM, paper_mm[1] - top - MARGIN_MM)
    grid_room = room._replace(height=room.height * (0.55 if layout.threat else 1))
    below = _draw_grid(page, tiling, first, grid_room) + 2 * LINE_MM
    if layout.threat:
        rest = Rect(room.left, below, room.width * 0.8, min(room.bottom - below, 100))
        _draw_placement(page, layout, tiling.piece, rest)


def _draw_grid(page: Page, tiling: _Tiling, first: int, room: Rect) -> float:
    """The piece under its numbered sheets. Returns where the drawing ends."""
    width, height = tiling.piece.size_mm
    factor = room.fitting(width, height)
    size_mm = min(min(_window_mm(tiling.paper_mm)) * factor / 5, 3.5)
    with page.moved((room.left, room.top)):
        whole = Rect(0, 0, width * factor, height * factor)
        page.picture(marks.thumbnail(tiling.piece.picture), whole)
        for number, tile in enumerate(tiling.tiles, start=first):
            cell = Rect(*(value * factor for value in tile.area))
            page.frame(cell)
            badge = Rect(cell.left + 0.3, cell.top + 0.3, 3.9 * size_mm, 2.4 * size_mm)
            page.fill(badge, (1, 1, 1))
            for line, text in enumerate((str(number), tile.name), start=1):
                page.text(badge.left + 0.1 * size_mm, badge.top + line * size_mm, text, size_mm)
    return room.top + whole.height
