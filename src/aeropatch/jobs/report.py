"""Rebuild a report from saved results."""

from pathlib import Path

from aeropatch.errors import InputError
from aeropatch.results.storage import REPORT_FILE, read_results, results_path


def report(results: Path | str) -> Path:
    """Write report.html beside a run's results.json, and return its path. Needs no images."""
    source = results_path(results)
    kind, page = read_results(source)["kind"], source.with_name(REPORT_FILE)
    if kind == "evaluation":
        from aeropatch.reporting.evaluation import write_evaluation_report
        from aeropatch.results.evaluation import Evaluation

        write_evaluation_report(Evaluation.load(source), page)
    else:
        raise InputError(f"{source} holds results of an unknown kind, {kind!r}.")
    return page
