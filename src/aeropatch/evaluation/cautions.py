"""Reasons to doubt an evaluation's figures."""

from collections.abc import Iterator, Sequence

import numpy as np

from aeropatch.evaluation.measure import Trial
from aeropatch.metrics.figures import Metric, damage
from aeropatch.render.placement import MIN_USEFUL_SIDE_PX, find_sites, place
from aeropatch.results.evaluation import CLEAN, Evaluation, ImageRecord
from aeropatch.sample import Sample

LOW_RECALL = 0.7
FEW_OBJECTS = 50
FEW_SCENES = 5
FAR_FROM_ESTIMATE = 0.5


def cautions(evaluation: Evaluation, trial: Trial, samples: Sequence[Sample]) -> list[str]:
    return [
        *_of_truth(evaluation),
        *of_recall(evaluation.conditions[CLEAN].recall),
        *of_size(evaluation.images),
        *of_pieces(evaluation.images, trial, samples),
        *_of_patches(evaluation),
        *_of_estimates(evaluation),
    ]


def _of_truth(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.truth == "detections":
        yield (
            "The truth is model-labelled: the detector's own clean detections. Clean AP is perfect "
            "by definition, and objects that it never finds are not counted."
        )


def of_recall(recall: float) -> Iterator[str]:
    if recall < LOW_RECALL:
        yield (
            f"The detector finds only {recall:.0%} of the clean objects. Check --target and "
            "--input-size: `aeropatch check DATA --detector D` helps."
        )


def of_size(images: Sequence[ImageRecord]) -> Iterator[str]:
    objects = sum(len(image.patched) for image in images)
    scenes = len({image.scene for image in images})
    if objects < FEW_OBJECTS or scenes < FEW_SCENES:
        yield f"The figures are rough: the test set is small ({objects} objects, {scenes} scenes)."


def of_pieces(
    images: Sequence[ImageRecord], trial: Trial, samples: Sequence[Sample]
) -> Iterator[str]:
    patched = np.concatenate([image.patched for image in images])
    if skipped := int(len(patched) - patched.sum()):
        yield (
            f"{skipped} of {len(patched)} objects got no patch, because a piece would cover a "
            "neighbour. hidden_of_patched and aorr_of_patched leave them out."
        )
    threat = trial.threat
    sizes = [place(find_sites(s, trial.target.label_id, threat), threat).sizes for s in samples]
    narrow_sides = np.concatenate(sizes).min(1).reshape(-1, len(threat.pieces))
    typical = np.median(narrow_sides, axis=0) if len(narrow_sides) else np.zeros(0)
    thin = [
        p.name for p, px in zip(threat.pieces, typical, strict=False) if px < MIN_USEFUL_SIDE_PX
    ]
    if thin:
        yield (
            f"Too few pixels to carry much of a pattern: {', '.join(thin)} (typically "
            f"{min(typical):.1f} px across). A weak result may reflect only that."
        )


def _of_patches(evaluation: Evaluation) -> Iterator[str]:
    for name, patch in evaluation.patches.items():
        if patch.seen_images:
            yield (
                f"{name} was searched or chosen on {patch.seen_images} of these "
                f"{len(evaluation.images)} images, which overstates its damage. Use other images."
            )
        if not patch.origin.had_gradient:
            yield (
                f"The search for {name} got no gradient from the detector, so the patch is only a "
                "starting picture. The gradients may be masked."
            )
        made_for = patch.origin.threat
        if made_for and [p.replace(pixels=(1, 1)) for p in made_for.pieces] != [
            p.replace(pixels=(1, 1)) for p in evaluation.threat.pieces
        ]:
            yield f"{name} was searched for another size or placement (threat {made_for.name})."


def _of_estimates(evaluation: Evaluation) -> Iterator[str]:
    """A search that believes it has won stops improving, however wrong that belief is."""
    for name, patch in evaluation.patches.items():
        origin = patch.origin
        same = (
            origin.detectors == (evaluation.detector.name,) and origin.threat == evaluation.threat
        )
        if not (same and origin.history):
            continue
        metric: Metric = "ap50" if origin.goal == "ap" else "hidden"
        estimate, measured = origin.history[-1].validation, evaluation.boards[name].value(metric)
        if damage(metric, estimate - measured) > FAR_FROM_ESTIMATE:
            yield (
                f"The search for {name} estimated {metric} {estimate:.2f} but got {measured:.2f} "
                "here, so a stronger patch may exist. Either these images differ from the training "
                "images, or windows mislead this detector: try `optimize --recipe thys`."
            )
