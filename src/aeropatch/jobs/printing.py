"""Print a patch at true scale, and learn what a printer does to its colours."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aeropatch.errors import InputError
from aeropatch.jobs.outputs import with_suffix
from aeropatch.patch import Patch
from aeropatch.printing.chart import chart_page
from aeropatch.printing.chart_photo import read_chart
from aeropatch.printing.layout import lay_out
from aeropatch.printing.palette import Palette, printable_colors, save_palette
from aeropatch.printing.proof import Proof, measured_proof, profile_proof
from aeropatch.printing.sheets import tiled_pages, whole_pages
from aeropatch.settings.printing import PrintSettings, paper_mm
from aeropatch.threat import load_threat
from aeropatch.workspace import claim_file


@dataclass(frozen=True)
class Printout:
    pdf: Path
    pages: int
    pieces_mm: tuple[tuple[str, float, float], ...] = ()
    """Each piece's name, and its width and height as printed."""
    proof: Path | None = None
    """The patch as the printer would render it. `evaluate` takes it like any other patch."""
    palette: Path | None = None


def print_patch(
    patch: Patch | Path | str, settings: PrintSettings | None = None, *, out: Path | str
) -> Printout:
    """Write a true-scale PDF. With a printer's profile or chart, a proof and palette go beside."""
    settings, out = settings or PrintSettings(), with_suffix(out, ".pdf")
    title = "The patch" if isinstance(patch, Patch) else Path(patch).name
    patch = patch if isinstance(patch, Patch) else Patch.load(patch)
    threat = load_threat(settings.threat) if settings.threat else patch.origin.threat
    patch = patch.fitted_to(threat) if threat else patch
    if settings.control:
        patch, title = _control(patch, settings), f"{settings.control.title()} control for {title}"
    proof, layout = _printer(settings), lay_out(patch, threat, settings, title)
    if settings.paper:
        document = tiled_pages(layout, paper_mm(settings.paper), settings.overlap_mm)
    else:
        document = whole_pages(layout)
    with claim_file(out, {"job": "print"}):
        document.save(out)
    sizes = tuple((piece.name, *piece.size_mm) for piece in layout.pieces)
    extras = _save_proof(patch, proof, out) if proof else ()
    return Printout(out, len(document.pdf.pages), sizes, *extras)


def print_chart(settings: PrintSettings | None = None, *, out: Path | str) -> Printout:
    """Write the colour chart that `PrintSettings.chart_photo` is a photograph of."""
    out = with_suffix(out, ".pdf")
    document = chart_page(paper_mm((settings and settings.paper) or "A4"))
    with claim_file(out, {"job": "chart"}):
        document.save(out)
    return Printout(out, pages=1)


def measure_palette(settings: PrintSettings, *, out: Path | str) -> Palette:
    """Save the colours that a printer can make, by its profile or a photograph of its chart."""
    proof = _printer(settings)
    if proof is None:
        raise InputError(
            "Give a patch to print, --chart for the colour chart, or --profile or --chart-photo "
            "for a palette."
        )
    return _save_palette(proof, with_suffix(out, ".txt"))


def _printer(settings: PrintSettings) -> Proof | None:
    if settings.chart_photo:
        return measured_proof(read_chart(settings.chart_photo))
    return profile_proof(settings.profile) if settings.profile else None


def _control(patch: Patch, settings: PrintSettings) -> Patch:
    rng = np.random.default_rng(settings.seed)
    pieces = tuple(piece.copy() for piece in patch.pieces)
    for colors in (piece[..., :3] for piece in pieces):
        grey = settings.control == "grey"
        colors[:] = 128 if grey else rng.integers(256, size=colors.shape, dtype=np.uint8)
    return Patch(pieces, patch.origin)


def _save_proof(patch: Patch, proof: Proof, pdf: Path) -> tuple[Path, Path]:
    picture, palette = (pdf.with_name(f"{pdf.stem}-{end}") for end in ("proof.png", "palette.txt"))
    pieces = tuple(np.dstack([proof(piece[..., :3]), piece[..., 3]]) for piece in patch.pieces)
    with claim_file(picture, {"job": "proof"}):
        Patch(pieces, patch.origin).save(picture)
    _save_palette(proof, palette)
    return picture, palette


def _save_palette(proof: Proof, path: Path) -> Palette:
    palette = printable_colors(proof)
    with claim_file(path, {"job": "palette"}):
        save_palette(palette, path)
    return palette
