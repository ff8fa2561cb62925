"""aeropatch export"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import FLAT, Json
from aeropatch.cli.output import show
from aeropatch.settings.export import ExportSettings

OUT_HELP = "A .onnx, .pt or .weights file, or a folder for a transformers model."


def command(
    model: Annotated[str, Parameter(help="Anything that --detector takes.")],
    /,
    *,
    out: Annotated[Path, Parameter(help=OUT_HELP)],
    settings: Annotated[ExportSettings | None, FLAT] = None,
    as_json: Json = False,
) -> None:
    """Save a model as ONNX or in the format it came from."""
    from aeropatch.jobs.export import export

    files = export(model, out, settings)
    show(as_json, {"files": files}, *(f"Saved {path}" for path in files))
