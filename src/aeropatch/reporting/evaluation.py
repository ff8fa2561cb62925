"""The report of an audit or evaluation."""

from pathlib import Path
from typing import Any

from aeropatch.reporting import charts
from aeropatch.reporting.figures import chart, data_uri
from aeropatch.reporting.page import write_page
from aeropatch.reporting.scenes import panels
from aeropatch.results.evaluation import Evaluation
from aeropatch.results.verdict import verdict_of
from aeropatch.threat import Piece


def write_evaluation_report(evaluation: Evaluation, path: Path) -> None:
    write_page(path, "evaluation.html", **page_values(evaluation))


def page_values(evaluation: Evaluation) -> dict[str, Any]:
    """What evaluation.html, and any page that extends it, needs."""
    return {
        "evaluation": evaluation,
        "verdict": verdict_of(evaluation),
        "objects": sum(len(image.patched) for image in evaluation.images),
        "charts": _charts(evaluation),
        "examples": _examples(evaluation),
        "facts": _facts(evaluation),
    }


def _charts(evaluation: Evaluation) -> dict[str, str | None]:
    with chart() as figure:
        charts.draw_precision(figure.subplots(), evaluation.boards)
        charts.add_legend(figure)
        precision = data_uri(figure)
    with chart() as figure:
        charts.draw_sizes(figure.subplots(), evaluation)
        charts.add_legend(figure)
        sizes = data_uri(figure)
    sweep = None
    if evaluation.sweep:
        with chart(11, 4.8) as figure:
            charts.draw_sweep(figure, evaluation.sweep)
            sweep = data_uri(figure)
    return {"precision": precision, "sizes": sizes, "sweep": sweep}


def _examples(evaluation: Evaluation) -> dict[tuple[str, str], list[dict[str, object]]]:
    grouped: dict[tuple[str, str], list[dict[str, object]]] = {}
    for example in evaluation.examples:
        image = evaluation.images[example.image]
        outcomes = {name: found[example.image] for name, found in evaluation.outcomes.items()}
        views = panels(example, image, outcomes, evaluation.detector_classes, evaluation.target_id)
        case: dict[str, object] = {"image": image.name, "panels": views}
        grouped.setdefault((example.patch, example.kind), []).append(case)
    return grouped


def _facts(evaluation: Evaluation) -> dict[str, object]:
    threat, ranges = evaluation.threat, evaluation.threat.variation
    return {
        "Detector": f"{evaluation.detector.name} ({evaluation.detector.fingerprint[:12]})",
        "Test images": f"{evaluation.data} ({evaluation.data_fingerprint[:12]})",
        "Truth": "the labels"
        if evaluation.truth == "labels"
        else "model-labelled clean detections",
        "Pieces": "; ".join(map(_piece, threat.pieces)),
        "Drawn for each object": f"rotation ±{ranges.rotation_deg:g}°, "
        f"scale {ranges.scale[0]:g} to {ranges.scale[1]:g}, "
        f"contrast {ranges.contrast[0]:g} to {ranges.contrast[1]:g}, "
        f"brightness ±{ranges.brightness:g}, noise ±{ranges.noise:g}",
        "Weather": ", ".join(threat.weather) or "off",
        "Print-and-capture model": "on" if threat.capture else "off",
        "Seed": evaluation.settings.get("seed"),
        "Computed on": f"{evaluation.hardware}, float32",
    }


def _piece(piece: Piece) -> str:
    if piece.size_m:
        size = f"{piece.size_m[0]:g} x {piece.size_m[1]:g} m"
    else:
        size = f"{100 * (piece.area_share or 0):.3g}% of the object's box"
    free = f", of which {piece.fill:.0%} is printed, {piece.free} searched" if piece.free else ""
    return f"{piece.name}: {size}{free}"
