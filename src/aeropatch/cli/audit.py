from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import FLAT, Data, DetectorName, Json
from aeropatch.cli.summary import show_evaluation
from aeropatch.settings.evaluation import AuditSettings


def command(
    data: Data,
    /,
    *,
    detector: DetectorName = None,
    out: Annotated[Path, Parameter(help="The folder for the patches, results and report.")],
    settings: Annotated[AuditSettings | None, FLAT] = None,
    as_json: Json = False,
) -> int:
    """Find the worst patches for a detector, measure them on held-out images and give a verdict."""
    from aeropatch.jobs.audit import audit

    evaluation = audit(data, detector, settings, out=out)
    return show_evaluation(evaluation, out, as_json, settings.fail_under if settings else None)
