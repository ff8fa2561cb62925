from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.alarm import rates
from aeropatch.cli.options import FLAT, Data, DetectorName, Json
from aeropatch.cli.output import show
from aeropatch.settings.defenses import MaskSettings

VAL_HELP = "Clean images that set the alarm's threshold. Default: DATA's val split, or a share."
TEST_HELP = "Images to test the alarm on. Default: DATA's test split, or a share."


def command(
    data: Data,
    /,
    *,
    detector: DetectorName = None,
    out: Annotated[Path, Parameter(help="The model file to write.")],
    val: Annotated[Path | None, Parameter(help=VAL_HELP)] = None,
    test: Annotated[Path | None, Parameter(help=TEST_HELP)] = None,
    settings: Annotated[MaskSettings | None, FLAT] = None,
    as_json: Json = False,
) -> None:
    """Train the model of the mask defense and the patch alarm, then test it on fresh patches."""
    from aeropatch.jobs.train_mask import train_mask

    trained = train_mask(data, detector, settings, out=out, val=val, test=test)
    tests, history = trained.tests, trained.history
    values = {
        "model": out,
        "steps": history.steps,
        "seconds": history.seconds,
        "threshold": trained.threshold,
        "threats": {name: test.model_dump(exclude={"images"}) for name, test in tests.items()},
    }
    show(
        as_json,
        values,
        *(part for name, test in tests.items() for part in (f"Threat {name}:", *rates(test))),
        f"Trained for {history.steps} steps in {history.seconds:.0f} s. Use it with "
        f"`--defense mask:{out}` or `aeropatch alarm DATA --model {out}`.",
    )
