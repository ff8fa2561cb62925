from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import Json
from aeropatch.cli.output import show


def command(
    results: Annotated[Path, Parameter(help="The --out folder of a finished run.")],
    /,
    *,
    as_json: Json = False,
) -> None:
    """Rebuild report.html from saved results. Needs neither the images nor the detector."""
    from aeropatch.jobs.report import report

    page = report(results)
    show(as_json, {"report": page}, f"Report: {page}")
