from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aeropatch.cli.options import DETECTOR_HELP, FLAT, Data, Json
from aeropatch.cli.output import show
from aeropatch.settings.search import SearchSettings

Detectors = Annotated[
    list[str] | None, Parameter(help=f"{DETECTOR_HELP} Repeat it to search against several.")
]


def command(
    data: Data,
    /,
    *,
    detector: Detectors = None,
    val: Annotated[Path | None, Parameter(help="Images on which the best patch is chosen.")] = None,
    out: Annotated[Path, Parameter(help="The PNG file for the patch.")],
    settings: Annotated[SearchSettings | None, FLAT] = None,
    as_json: Json = False,
) -> None:
    """Search for one patch. The best so far is always saved, and a stopped search resumes."""
    from aeropatch.jobs.optimize import optimize

    origin = optimize(data, detector, settings, val=val, out=out).origin
    figure, value = "ap50" if origin.goal == "ap" else "hidden", origin.history[-1].validation
    described = origin.model_dump(mode="json", exclude={"history", "seen_images"})
    show(
        as_json,
        {"patch": out, "validation": {figure: value}, **described},
        f"Saved {out} after {origin.steps} steps in {origin.seconds:.1f} s.",
        f"The search estimates {figure} {value:.2f} on validation objects. "
        "Measure it on other images with `aeropatch evaluate`.",
    )
