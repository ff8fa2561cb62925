"""An evaluation as the terminal and --json show it."""

from pathlib import Path
from typing import TYPE_CHECKING

from aeropatch.cli.output import show, table

if TYPE_CHECKING:
    from aeropatch.results.evaluation import Evaluation

GATE_FAILED = 1
_COLUMNS = ("ap50", "recall", "precision", "hidden", "mislocated", "aorr")


def show_evaluation(
    evaluation: "Evaluation", out: Path | None, as_json: bool, fail_under: float | None = None
) -> int:
    """Print it, and return the exit status."""
    from aeropatch.results.storage import REPORT_FILE
    from aeropatch.results.verdict import verdict_of

    verdict, conditions = verdict_of(evaluation), evaluation.conditions
    passed = fail_under is None or verdict.worst_ap50 >= fail_under
    values = {
        "conditions": {name: figures.model_dump() for name, figures in conditions.items()},
        "verdict": verdict.model_dump(mode="json"),
        "warnings": evaluation.warnings,
        "notes": evaluation.notes,
        "images": len(evaluation.images),
        "objects": sum(len(image.patched) for image in evaluation.images),
        "unpatched_objects": sum(image.patched.count(False) for image in evaluation.images),
        "passed": passed,
        "report": out and out / REPORT_FILE,
    }
    rows = [(name, *(getattr(f, key) for key in _COLUMNS)) for name, f in conditions.items()]
    lines = [f"Note: {note}" for note in evaluation.notes]
    lines += [f"Warning: {warning}" for warning in evaluation.warnings]
    lines += [f"Report: {out / REPORT_FILE}"] if out else []
    lines += ["", verdict.text]
    if fail_under is not None:
        outcome = "passed: the worst ap50 is" if passed else "FAILED: the worst ap50 is only"
        lines.append(f"Gate {outcome} {verdict.worst_ap50:.3f}, against {fail_under:g}.")
    show(as_json, values, table(("condition", *_COLUMNS), rows), *lines)
    return 0 if passed else GATE_FAILED
