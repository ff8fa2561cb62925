"""The patches, and their snapshots during the search, as figures for a paper."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence

from matplotlib.figure import Figure
from PIL import Image

from aeropatch.reporting.figures import chart
from aeropatch.reporting.study.charts import Drawing, searched
from aeropatch.results.study import Cell, Study, grouped

TILE_IN = 1.1
PICTURE_SHARE = 0.76
Tiles = Mapping[str, Sequence[tuple[str, str]]]
"""For each row's name, its pictures in base64 with their captions."""


def galleries(study: Study) -> Iterator[Drawing]:
    """Snapshots are the first source's."""
    cells = searched(study)
    rows = {", ".join(key): own for key, own in grouped(cells, "threat", "method").items()}
    patches = {name: [_final(study, cell) for cell in own] for name, own in rows.items()}
    snapshots = {f"{name}\n{own[0].source}": _steps(study, own[0]) for name, own in rows.items()}
    for name, tiles in (("gallery", patches), ("snapshots", snapshots)) if cells else ():
        columns = max(map(len, tiles.values()))
        margin_in = 0.5 + 0.085 * max(len(line) for row in tiles for line in row.splitlines())
        with chart(TILE_IN * columns + margin_in, TILE_IN * len(tiles) + 0.2) as figure:
            _draw(figure, tiles, columns)
            yield Drawing(name, "", figure)


def _final(study: Study, cell: Cell) -> tuple[str, str]:
    return study.patches[cell.patch or ""].picture, cell.source


def _steps(study: Study, cell: Cell) -> list[tuple[str, str]]:
    history = study.patches[cell.patch or ""].history
    return [(one.thumbnail, f"step {one.step}") for one in history if one.thumbnail]


def _draw(figure: Figure, tiles: Tiles, columns: int) -> None:
    axes = figure.subplots()
    for y, row in enumerate(tiles.values()):
        for x, (encoded, caption) in enumerate(row):
            picture = Image.open(io.BytesIO(base64.b64decode(encoded)))
            across, up = (PICTURE_SHARE / 2 * side / max(picture.size) for side in picture.size)
            axes.imshow(
                picture, extent=(x - across, x + across, y + up, y - up), interpolation="none"
            )
            axes.text(x, y + PICTURE_SHARE / 2 + 0.03, caption, ha="center", va="top", fontsize=8)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(len(tiles) - 0.4, -0.45), xticks=[], frame_on=False)
    axes.set_yticks(range(len(tiles)), list(tiles))
    axes.tick_params(length=0)
    axes.grid(False)
