from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from aeropatch.cli.options import FLAT, Json
from aeropatch.cli.output import show, table
from aeropatch.errors import InputError
from aeropatch.settings.search import Effort
from aeropatch.settings.study import load_study

if TYPE_CHECKING:
    from aeropatch.jobs.study.forecast import Forecast
    from aeropatch.results.study import Study

Folder = Annotated[Path | None, Parameter(help="The folder for the results, report and cache.")]
DryRun = Annotated[bool, Parameter(help="List the work and estimate its time.", show_default=False)]


def command(
    file: Annotated[Path, Parameter(help="The study's TOML file.")],
    /,
    *,
    out: Folder = None,
    dry_run: DryRun = False,
    effort: Annotated[Effort | None, FLAT] = None,
    as_json: Json = False,
) -> None:
    """Run a benchmark. Only what --out does not already hold is computed.

    --seconds or --steps replaces the file's. Without either, the file's effort applies.
    """
    settings = load_study(file).with_effort(effort or Effort())
    if out is None and not dry_run:
        raise InputError("Name a folder for the results with --out, or try --dry-run.")
    from aeropatch.jobs.study import forecast_study, study

    if out is None or dry_run:
        _show_forecast(forecast_study(settings, out=out), as_json)
    else:
        _show_study(study(settings, out=out), out, as_json)


def _show_forecast(forecast: "Forecast", as_json: bool) -> None:
    cells = forecast.cells - forecast.cached_cells
    show(
        as_json,
        {**forecast.model_dump(), "seconds": forecast.seconds},
        *(f"Search {task.description}: {_duration(task.seconds)}" for task in forecast.searches),
        *(f"Measure {task.description}: {_duration(task.seconds)}" for task in forecast.passes),
        f"Searches to do: {len(forecast.searches)}, with {forecast.cached_patches} cached.",
        f"Cells to do: {cells}, with {forecast.cached_cells} cached.",
        f"Estimated time in one process on this machine: roughly {_duration(forecast.seconds)}.",
    )


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _show_study(study: "Study", out: Path, as_json: bool) -> None:
    from aeropatch.results.storage import REPORT_FILE
    from aeropatch.results.study import MATRIX_FILE, Axes
    from aeropatch.results.study_claims import claims_of
    from aeropatch.results.study_comparisons import worst_cases

    metric, worst = study.metric, worst_cases(study, study.metric, "victim")
    rulings = {one.statement: one.rule.ruling(one.evidence(study)[0]) for one in claims_of(study)}
    causes = list(dict.fromkeys(cell.failure for cell in study.failed))
    values = {
        "cells": len(study.cells),
        "failed": len(study.failed),
        "failures": causes,
        "metric": metric,
        "worst": [
            cell.model_dump(include=set(Axes.model_fields)) | {metric: cell.estimate(metric).value}
            for cell in worst
        ],
        "claims": rulings,
        "warnings": study.warnings,
        "matrix": out / MATRIX_FILE,
        "report": out / REPORT_FILE,
    }
    rows = [
        (*c.at("victim", "setting", "source", "method"), c.estimate(metric).value) for c in worst
    ]
    lines = [f"{statement}: {ruling}." for statement, ruling in rulings.items()]
    lines += [f"Warning: {warning}" for warning in study.warnings]
    lines += [f"{len(study.failed)} of {len(study.cells)} cells FAILED:"] if causes else []
    lines += [f"  {cause}" for cause in causes]
    header = ("victim", "threat", "source", "recipe", f"worst {metric}")
    show(as_json, values, table(header, rows), *lines, f"Report: {out / REPORT_FILE}")
