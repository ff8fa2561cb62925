from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import FLAT, Data, DetectorName, Json
from aeropatch.cli.summary import show_evaluation
from aeropatch.settings.evaluation import EvaluationSettings


def command(
    data: Data,
    /,
    *,
    detector: DetectorName = None,
    patch: Annotated[
        Path, Parameter(help="A saved patch, which brings its own threat, or any picture.")
    ],
    out: Annotated[Path | None, Parameter(help="The folder for the results and report.")] = None,
    settings: Annotated[EvaluationSettings | None, FLAT] = None,
    as_json: Json = False,
) -> int:
    """Measure a patch beside clean, grey and noise, on the test split if the data has one."""
    from aeropatch.jobs.evaluate import evaluate

    return show_evaluation(evaluate(data, detector, patch, settings, out=out), out, as_json)
