from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import FLAT, Json
from aeropatch.cli.summary import show_evaluation
from aeropatch.settings.evaluation import DemoSettings


def command(
    *,
    out: Annotated[Path, Parameter(help="The folder for the results.")] = Path("aeropatch-demo"),
    settings: Annotated[DemoSettings | None, FLAT] = None,
    as_json: Json = False,
) -> int:
    """Audit the built-in detector on generated scenes. Downloads nothing."""
    from aeropatch.jobs.demo import demo

    return show_evaluation(demo(settings, out=out), out, as_json)
