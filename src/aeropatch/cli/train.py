"""aeropatch train"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import FLAT, Data, Json
from aeropatch.cli.output import show
from aeropatch.settings.training import TrainingSettings

VAL_HELP = "Images to choose the best weights on. Default: DATA's val split, else a share of it."
INIT_HELP = "A detector to fine-tune, named as for --detector."


def command(
    data: Data,
    /,
    *,
    out: Annotated[Path, Parameter(help="The model file to write.")],
    val: Annotated[Path | None, Parameter(help=VAL_HELP)] = None,
    init: Annotated[str | None, Parameter(help=INIT_HELP)] = None,
    settings: Annotated[TrainingSettings | None, FLAT] = None,
    as_json: Json = False,
) -> None:
    """Fit a detector to a dataset. After a kill, the same command resumes."""
    from aeropatch.jobs.train import train

    trained = train(data, settings, out=out, val=val, init=init)
    history = trained.history
    values = {
        "model": trained.saved_as,
        "classes": trained.detector.class_names,
        "val_ap50": trained.ap50,
        "steps": history.steps,
        "seconds": history.seconds,
    }
    show(
        as_json,
        values,
        f"Validation ap50 {trained.ap50:.3f} after {history.steps} steps in "
        f"{history.seconds:.0f} s. Use it with --detector {trained.saved_as}",
    )
