from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from rich.console import RenderableType

from aeropatch.cli.options import FLAT, Data, Json
from aeropatch.cli.output import show, table
from aeropatch.settings.defenses import AlarmSettings

if TYPE_CHECKING:
    from aeropatch.results.alarm import AlarmReport

MAX_ROWS = 40
PATCH_HELP = "Paste this patch on the test images, and measure detection rate and false alarms."


def command(
    data: Data,
    /,
    *,
    model: Annotated[Path, Parameter(help="A model made by train-mask.")],
    patch: Annotated[Path | None, Parameter(help=PATCH_HELP)] = None,
    out: Annotated[Path | None, Parameter(help="A JSON file for every flag.")] = None,
    settings: Annotated[AlarmSettings | None, FLAT] = None,
    as_json: Json = False,
) -> None:
    """Flag where images seem to hold a patch. They need no labels, unless --patch is given."""
    from aeropatch.jobs.alarm import alarm

    report = alarm(data, model, patch, settings, out=out)
    show(as_json, report.model_dump(mode="json"), *(rates(report) if patch else _places(report)))


def rates(report: "AlarmReport") -> list[RenderableType]:
    rows = [(n, c.patches, c.detection_rate, c.images_alarmed) for n, c in report.patches.items()]
    return [
        table(("patch", "pasted", "detection rate", "images alarmed"), rows),
        f"False alarms: {report.images_flagged:.1%} of {len(report.images)} clean images, "
        f"{report.flags_per_image:.2f} an image.",
    ]


def _places(report: "AlarmReport") -> list[RenderableType]:
    flags = [(image.name, flag) for image in report.images for flag in image.flags]
    flags.sort(key=lambda pair: -pair[1].score)
    rows = [(name, *map(round, flag.xyxy), flag.score) for name, flag in flags[:MAX_ROWS]]
    count = sum(bool(image.flags) for image in report.images)
    summary = (
        f"{count} of {len(report.images)} images seem to hold a patch, in {len(flags)} places."
    )
    if len(flags) > MAX_ROWS:
        summary += f" The surest {MAX_ROWS} are shown; --json and --out give all."
    listing = table(("image", "left", "top", "right", "bottom", "score"), rows)
    return [listing, summary] if rows else [summary]
