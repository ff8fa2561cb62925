"""aeropatch check"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from rich.console import RenderableType

from aeropatch.cli.options import FLAT, Data, Json
from aeropatch.cli.output import show, table
from aeropatch.settings.check import CheckSettings

if TYPE_CHECKING:
    from aeropatch.jobs.check import Check

_DETECTOR = "Compare the labels with this detector's clean detections. builtin names ours."
_OUT = "Draw a contact sheet: a .png or .jpg file, or a folder."


def command(
    data: Data,
    /,
    *,
    detector: Annotated[str | None, Parameter(help=_DETECTOR)] = None,
    out: Annotated[Path | None, Parameter(help=_OUT)] = None,
    settings: Annotated[CheckSettings | None, FLAT] = None,
    as_json: Json = False,
) -> None:
    """Count a dataset and find what would spoil an audit."""
    from aeropatch.jobs.check import check

    found = check(data, detector, settings, out=out)
    show(as_json, found.model_dump(mode="json"), *_counts(found), *_recall(found), *_remarks(found))


def _counts(found: "Check") -> Iterator[RenderableType]:
    from aeropatch.data.annotations import counted

    kind = "oriented object" if found.oriented else "object"
    totals = [counted(found.images, "image"), counted(sum(found.objects.values()), kind)]
    if found.ignored:
        totals.append(f"{counted(found.ignored, 'box')} ignored in scoring")
    if found.gsd_m:
        bounds = dict.fromkeys(f"{gsd_m:.3g}" for gsd_m in found.gsd_m)
        totals.append(f"{' to '.join(bounds)} m per pixel")
    yield ", ".join(totals)
    splits = [(name, s.images, s.objects, s.scenes) for name, s in found.splits.items()]
    yield table(("split", "images", "objects", "scenes"), splits)
    classes = [
        (name, found.objects[name], f"{s.median_px:.0f}", f"{s.small_px:.0f} to {s.large_px:.0f}")
        for name, s in found.sizes.items()
    ]
    if classes:
        yield table(("class", "objects", "median px", "5% to 95%"), classes)


def _recall(found: "Check") -> Iterator[RenderableType]:
    if (seen := found.detector) is None:
        return
    yield f"Detections in {seen.images:,} of the images: {sum(seen.detections.values()):,}"
    rows = [
        (name, c.detector_class, c.objects, c.recall, c.mostly_detected_as)
        for name, c in seen.classes.items()
    ]
    if rows:
        yield table(("class", "paired with", "objects", "recall", "mostly detected as"), rows)
    if recalls := [f"{name} {recall:.3f}" for name, recall in seen.recall_by_split.items()]:
        yield f"Clean recall: {', '.join(recalls)}"


def _remarks(found: "Check") -> Iterator[str]:
    yield from (f"note: {note}" for note in found.notes)
    if found.images_without_objects:
        yield f"note: Images without objects: {len(found.images_without_objects):,}."
    if found.duplicates:
        yield f"note: Sets of duplicates or near-duplicates: {len(found.duplicates):,}."
    yield from (f"warning: {warning}" for warning in found.warnings)
    if not found.warnings:
        yield "Found nothing that would spoil an audit."
    if not found.detector:
        yield "Add --detector to check class names and boxes against a detector too."
    if found.contact_sheet:
        yield f"Saved {found.contact_sheet}"
