"""Rebuild a report from saved results."""

from pathlib import Path

from aeropatch.errors import InputError
from aeropatch.reporting.evaluation import write_evaluation_report
from aeropatch.reporting.field import write_field_report
from aeropatch.reporting.hardening import write_hardening_report
from aeropatch.reporting.study import write_study_report
from aeropatch.results.evaluation import Evaluation
from aeropatch.results.storage import REPORT_FILE, read_results, results_path


def report(results: Path | str) -> Path:
    """Write report.html beside a run's results.json, and return its path. Needs no images."""
    source = results_path(results)
    page = source.with_name(REPORT_FILE)
    match kind := read_results(source)["kind"]:
        case "evaluation":
            write_evaluation_report(Evaluation.load(source), page)
        case "study":
            write_study_report(source)
        case "hardening":
            write_hardening_report(source.parent)
        case "field":
            write_field_report(source.parent)
        case _:
            raise InputError(f"{source} holds results of kind {kind!r}, which have no report.")
    return page
