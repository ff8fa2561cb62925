from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import FLAT, Data, DetectorName, Json
from aeropatch.cli.output import show
from aeropatch.settings.evaluation import DetectSettings


def command(
    data: Data,
    /,
    *,
    detector: DetectorName = None,
    out: Annotated[Path, Parameter(help="The JSON file for the detections.")],
    settings: Annotated[DetectSettings | None, FLAT] = None,
    as_json: Json = False,
) -> None:
    """Save a detector's detections on every image as COCO results."""
    from aeropatch.jobs.detect import detect

    found = detect(data, detector, settings, out=out)
    count = sum(map(len, found.values()))
    values = {"images": len(found), "detections": count, "out": out}
    show(as_json, values, f"Saved {count} detections in {len(found)} images to {out}.")
