from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import FLAT, Data, DetectorName, Json
from aeropatch.cli.output import show, table
from aeropatch.cli.summary import GATE_FAILED
from aeropatch.settings.hardening import HardenSettings

OUT_HELP = "The model file to write. The report and audits go into NAME-report beside it."
VAL_HELP = "Images that guard clean accuracy. Default: DATA's val split, else a share of it."
TEST_HELP = "Images for the closing audit. Default: DATA's test split, else a share of it."
_HEADER = ("threat", "model", "clean ap50", "worst ap50", "worst hidden")


def command(
    data: Data,
    /,
    *,
    detector: DetectorName = None,
    out: Annotated[Path, Parameter(help=OUT_HELP)],
    val: Annotated[Path | None, Parameter(help=VAL_HELP)] = None,
    test: Annotated[Path | None, Parameter(help=TEST_HELP)] = None,
    settings: Annotated[HardenSettings | None, FLAT] = None,
    as_json: Json = False,
) -> int:
    """Fine-tune a detector against patches, then audit it. The same command resumes a run."""
    from aeropatch.jobs.harden import harden, report_folder
    from aeropatch.results.storage import REPORT_FILE

    results = harden(data, detector, settings, out=out, val=val, test=test)
    gate, report = settings.fail_under if settings else None, report_folder(out) / REPORT_FILE
    passed = gate is None or results.worst_ap50 >= gate
    values = results.training.model_dump() | {
        "threats": [one.model_dump() | {"recovered": one.recovered} for one in results.comparisons],
        "all_classes_ap50": results.all_classes_ap50,
        "warnings": results.warnings,
        "notes": results.notes,
        "passed": passed,
        "report": report,
    }
    rows = [
        (one.threat, name, *standing.model_dump().values())
        for one in results.comparisons
        for name, standing in (("before", one.before), ("after", one.after))
    ]
    lines = [f"Note: {note}" for note in results.notes]
    lines += [f"Warning: {warning}" for warning in results.warnings]
    lines += [f"Report: {report}", "", *(one.sentence for one in results.comparisons)]
    lines += [f"Use it with --detector {results.training.model}"]
    if not passed:
        lines.append(
            f"Gate FAILED: the worst ap50 is only {results.worst_ap50:.3f}, against {gate:g}."
        )
    show(as_json, values, table(_HEADER, rows), *lines)
    return 0 if passed else GATE_FAILED
