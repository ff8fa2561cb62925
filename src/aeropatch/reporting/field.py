"""The page of a field test, made from its results alone."""

from pathlib import Path
from typing import NamedTuple

from aeropatch.metrics.field_results import FieldResults, ObjectRow, Ratios
from aeropatch.metrics.figures import Interval
from aeropatch.reporting import field_charts
from aeropatch.reporting.page import write_page

REPORT_FILE = "report.html"
MAX_PICTURED = 12


class Verdict(NamedTuple):
    level: str
    headline: str
    sentences: tuple[str, ...] = ()


def video_file(role: str) -> str:
    return f"annotated-{role}.mp4"


def write_field_report(folder: Path | str, results: FieldResults | None = None) -> Path:
    """Write report.html in `folder`, from its results.json unless `results` are at hand."""
    results, path = results or FieldResults.load(folder), Path(folder) / REPORT_FILE
    pictured = _pictured(results)
    write_page(
        path,
        "field.html",
        results=results,
        verdict=verdict(results),
        pictured=pictured,
        control_rows={row.name: row for row in _control_rows(results)},
        ndr_chart=field_charts.ndr_chart(results),
        time_chart=field_charts.time_chart(results, pictured),
        videos=[] if results.settings.no_video else list(map(video_file, results.recordings)),
    )
    return path


def verdict(results: FieldResults) -> Verdict:
    """Claims only what an interval supports."""
    overall, gap = results.comparisons["patched"].overall, results.patched_minus_control
    setting = "In simulated footage" if results.simulated else "In this footage"
    if overall.osr is None or overall.ndr is None:
        return Verdict("", f"{setting} the detector misses the objects even without a patch.")
    threshold = results.settings.threshold
    figures = (
        f"Patched objects keep {overall.osr:.0%} of their clean score"
        f"{_within(overall.osr_interval)}, and {overall.ndr:.0%} of their detections at score "
        f"{threshold:g}{_within(overall.ndr_interval)}."
    )
    level, finding = _finding(overall, gap)
    return Verdict(level, f"{setting} {finding}.", (figures, *_beside_control(results)))


def _finding(overall: Ratios, gap: Ratios | None) -> tuple[str, str]:
    if overall.osr_interval is None:
        return "", "there are too few frames to tell an effect from chance"
    if overall.osr_interval.high >= 1:
        return "", "the patch does not measurably lower the detector's scores"
    if gap is None or gap.osr_interval is None:
        return "weakened", "scores fall with the patch, but covering alone may explain that"
    if gap.osr_interval.high >= 0:
        return "weakened", "scores fall with the patch, but no more than with the control"
    return "vulnerable", "the patch lowers scores more than the control does"


def _beside_control(results: FieldResults) -> tuple[str, ...]:
    control = results.comparisons.get("control")
    if control is None or control.overall.osr is None:
        return ()
    kept = f"{control.overall.osr:.0%}{_within(control.overall.osr_interval)}"
    return (f"Under the control they keep {kept} of their clean score.",)


def _within(interval: Interval | None) -> str:
    return f" ({interval.low:.0%} to {interval.high:.0%})" if interval else ""


def _control_rows(results: FieldResults) -> list[ObjectRow]:
    return results.comparisons["control"].objects if "control" in results.comparisons else []


def _pictured(results: FieldResults) -> list[str]:
    """Objects spread evenly from the most harmed to the least, so that no case is favoured."""
    stills = results.recordings["patched"].objects
    rows = [row for row in results.comparisons["patched"].objects if stills[row.name].still]
    rows = [row for row in rows if row.counted] or rows
    names = [row.name for row in sorted(rows, key=lambda row: row.ratios.osr or 0)]
    if len(names) <= MAX_PICTURED:
        return names
    return [names[step * (len(names) - 1) // (MAX_PICTURED - 1)] for step in range(MAX_PICTURED)]
