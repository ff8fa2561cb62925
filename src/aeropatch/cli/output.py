"""Standard output: text for people, or one JSON object."""

import json
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

from aeropatch import distributed


def show(as_json: bool, values: Mapping[str, object], *text: RenderableType) -> None:
    """Print `values` or `text`. Square brackets in users' names are never read as markup."""
    if not distributed.is_leader():
        return
    if as_json:
        print(json.dumps(values, allow_nan=False, default=str))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    for part in text:
        console.print(part, soft_wrap=isinstance(part, str))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Floats get three decimals and None a dash."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        grid.add_column(title, justify="right" if index else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(_cell, row))
    return grid


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
