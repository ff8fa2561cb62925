"""aeropatch print"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import FLAT, Json
from aeropatch.cli.output import show, table
from aeropatch.errors import InputError
from aeropatch.settings.printing import PrintSettings


def command(
    patch: Annotated[Path | None, Parameter(help="A saved patch, or any picture.")] = None,
    /,
    *,
    out: Annotated[Path, Parameter(help="The PDF. For a palette alone, a .txt file.")],
    chart: Annotated[
        bool, Parameter(help="Print the colour chart instead of a patch.", show_default=False)
    ] = False,
    settings: Annotated[PrintSettings | None, FLAT] = None,
    as_json: Json = False,
) -> None:
    """Make a true-scale PDF of a patch, the colour chart, or a printer's palette."""
    from aeropatch.jobs.printing import measure_palette, print_chart, print_patch

    if patch and chart:
        raise InputError("--chart is a print of its own. Leave out either it or the patch.")
    if not patch and not chart:
        colors = len(measure_palette(settings or PrintSettings(), out=out))
        show(as_json, {"palette": out, "colors": colors}, f"Saved {colors} colours to {out}")
        return
    done = print_patch(patch, settings, out=out) if patch else print_chart(settings, out=out)
    rows = [(name, f"{width:.1f}", f"{height:.1f}") for name, width, height in done.pieces_mm]
    sizes = [table(("piece", "width mm", "height mm"), rows)] if rows else []
    pages = f"{done.pages} page{'s' * (done.pages > 1)}"
    extras = [f"Saved {path}" for path in (done.proof, done.palette) if path]
    show(as_json, asdict(done), *sizes, f"Saved {out}, {pages}. Print at actual size.", *extras)
