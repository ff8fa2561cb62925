"""The report and exports of a study, from its results.json alone."""

import base64
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from aeropatch.files import write_bytes, write_text
from aeropatch.metrics.figures import Metric
from aeropatch.reporting.figures import encoded
from aeropatch.reporting.page import write_page
from aeropatch.reporting.scenes import panels
from aeropatch.reporting.study import charts, exports, findings, gallery, matrices, sizes
from aeropatch.reporting.study.table import METRIC_TITLES, Table, averaged
from aeropatch.results.storage import REPORT_FILE, results_path
from aeropatch.results.study import (
    FIGURES_FOLDER,
    LATEX_FILE,
    MARKDOWN_FILE,
    MATRIX_FILE,
    METRICS,
    Cell,
    Study,
    grouped,
)
from aeropatch.results.study_claims import claims_of

_CHARTS = {
    "transfer": charts.heat_maps,
    "precision": charts.precision_curves,
    "search": charts.search_curves,
    "size": charts.size_curves,
    "gallery": gallery.galleries,
}


def write_study_report(results: Path | str) -> Path:
    """Write report.html and every export beside a study's results.json. Returns the page."""
    study, folder = Study.load(results), results_path(results).parent
    sections = _sections(study)
    tables = [table for section in sections.values() for table in section]
    tables.sort(key=lambda table: table.metric not in (None, study.metric))
    paragraphs = [_scope(study), *(f"Warning: {text}" for text in study.warnings), *study.notes]
    write_text(folder / MATRIX_FILE, exports.matrix_csv(study))
    write_text(folder / MARKDOWN_FILE, exports.markdown(study.title, paragraphs, tables))
    write_text(folder / LATEX_FILE, exports.latex(tables))
    (folder / FIGURES_FOLDER).mkdir(exist_ok=True)
    figures = {kind: _saved(draw(study), folder / FIGURES_FOLDER) for kind, draw in _CHARTS.items()}
    numbers = {id(cell): number for number, cell in enumerate(study.cells)}
    write_page(
        folder / REPORT_FILE,
        "study.html",
        study=study,
        scope=_scope(study),
        sections=sections,
        figures=figures,
        metrics=METRIC_TITLES,
        numbers=lambda cells: " ".join(str(numbers[id(cell)]) for cell in cells),
        details=[_details(study, cell) for cell in study.cells],
        gallery=_gallery(study),
    )
    return folder / REPORT_FILE


def _sections(study: Study) -> dict[str, list[Table]]:
    claims = claims_of(study)
    return {
        "headline": [*findings.headline_tables(study), *findings.failure_tables(study)],
        "summary": [findings.claims_summary(study, claims)] if claims else [],
        "matrices": [table for metric in METRICS for table in _matrices(study, metric)],
        "sizes": list(sizes.sweep_tables(study)),
        "claims": [findings.claim_table(study, claim) for claim in claims],
        "paired": list(findings.paired_tables(study)),
    }


def _matrices(study: Study, metric: Metric) -> Iterator[Table]:
    yield from matrices.weather_table(study, metric)
    yield from matrices.transfer_tables(study, metric)
    yield from matrices.recipe_table(study, metric)
    yield from matrices.resolution_table(study, metric)


def _scope(study: Study) -> str:
    efforts = " or ".join(dict.fromkeys(patch.effort for patch in study.patches.values()))
    return (
        f"Class {study.target}: {study.objects} objects in {study.images} test images of "
        f"{study.scenes} scenes. Each patch was searched for {efforts or '0 s'} "
        f"({study.hardware}). The figures are simulated: the patches were pasted into the "
        "images. Ranges are 95% intervals from resampling scenes, and ± is the standard deviation "
        "over seeds."
    )


def _saved(drawings: Iterable[charts.Drawing], folder: Path) -> list[tuple[str, str]]:
    """Each figure's SVG as a data URI, with its caption."""
    shown, taken = [], set[str]()
    for name, caption, figure in drawings:
        stem = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:120]
        stem = f"{stem}-{len(taken)}" if stem in taken else stem
        taken.add(stem)
        write_bytes(folder / f"{stem}.svg", svg := encoded(figure, "svg"))
        figure.set_layout_engine("none")  # It is laid out by now, and that is half the time.
        write_bytes(folder / f"{stem}.pdf", encoded(figure, "pdf"))
        shown.append((f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}", caption))
    return shown


def _details(study: Study, cell: Cell) -> dict[str, Any]:
    victim, cases = study.detectors[cell.victim], cell.measurement.cases if cell.measurement else ()
    return {
        "cell": cell,
        "name": findings.patch_name(cell),
        "entries": {metric: averaged([cell], metric) for metric in METRICS},
        "cases": [
            (c, panels(c.example, c.image, c.outcomes, victim.classes, victim.target_id))
            for c in cases
        ],
    }


def _gallery(study: Study) -> dict[tuple[str, ...], list[Cell]]:
    """One cell for each patch, by threat and method."""
    made = (cell for cell in study.cells if cell.members and cell.patch in study.patches)
    return grouped((own[0] for own in grouped(made, "patch").values()), "threat", "method")
