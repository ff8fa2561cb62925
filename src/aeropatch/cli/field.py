"""aeropatch field"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import FLAT, DetectorName, Json
from aeropatch.cli.output import show, table
from aeropatch.errors import InputError
from aeropatch.settings.field import FieldSettings

MAX_ROWS = 20
Tracks = Parameter(help="Its tracks: CVAT XML, MOT text, or the ZIP file of either.")


def command(
    *,
    clean: Annotated[Path, Parameter(help="A video or a folder of photographs, with no patch.")],
    clean_tracks: Annotated[Path, Tracks],
    patched: Annotated[Path, Parameter(help="The same objects with the patch.")],
    patched_tracks: Annotated[Path, Tracks],
    control: Annotated[Path | None, Parameter(help="The same with a grey or noise print.")] = None,
    control_tracks: Annotated[Path | None, Tracks] = None,
    detector: DetectorName = None,
    out: Annotated[Path, Parameter(help="The folder for results, report and annotated videos.")],
    settings: Annotated[FieldSettings | None, FLAT] = None,
    as_json: Json = False,
) -> None:
    """Compare clean and patched footage."""
    if (control is None) != (control_tracks is None):
        raise InputError("Give both --control and --control-tracks, or neither.")
    from aeropatch.jobs.field import field
    from aeropatch.reporting.field import REPORT_FILE, verdict

    covered = (control, control_tracks) if control and control_tracks else None
    filmed = ((clean, clean_tracks), (patched, patched_tracks))
    results = field(*filmed, detector, settings, control=covered, out=out)
    comparison, finding = results.comparisons["patched"], verdict(results)
    rows = [
        *((f"all, {role}", one.overall) for role, one in results.comparisons.items()),
        *((f"{group.attribute} = {group.value}", group.ratios) for group in comparison.groups),
        *((row.name, row.ratios) for row in comparison.objects[:MAX_ROWS]),
    ]
    header = ("", "objects", "OSR", f"NDR({results.settings.threshold:g})")
    values = results.model_dump(mode="json", exclude={"recordings"})
    show(
        as_json,
        values | {"osr": comparison.overall.osr, "ndr": comparison.overall.ndr},
        table(header, [(name, ratios.objects, ratios.osr, ratios.ndr) for name, ratios in rows]),
        finding.headline,
        *finding.sentences,
        f"Report: {out / REPORT_FILE}",
    )
