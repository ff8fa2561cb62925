"""What a trained segmenter leaves to choose on validation images: its paint and its threshold."""

from collections.abc import Mapping

import numpy as np
from torch import nn

from aeropatch import distributed
from aeropatch.defenses import Mask, defend
from aeropatch.defenses.alarm import LOWEST_THRESHOLD, Alarm, threshold_for
from aeropatch.defenses.defended import resizing_of
from aeropatch.defenses.saved import MaskCard, MaskModel
from aeropatch.evaluation.measure import controls
from aeropatch.hardware import default_device
from aeropatch.inference import detect_dataset
from aeropatch.jobs.sparring import Sparring
from aeropatch.render.paste import textures_of
from aeropatch.render.placement import patchable
from aeropatch.search.probe import choose_window
from aeropatch.search.validation import Validator
from aeropatch.search.victim import Victim
from aeropatch.threat import Threat

PAINTS = (0.5, 0.7, 0.85, 1.0, 0.25, 0.0)
OBJECTS = 128


def calibrated(
    segmenter: nn.Module,
    sparring: Sparring,
    false_alarm_share: float,
    provenance: Mapping[str, object],
) -> MaskModel:
    train, val, _ = sparring.splits
    card = MaskCard(resizing=resizing_of(sparring.detector, *train.samples[0].view_size))
    found = detect_dataset(val, Alarm(MaskModel(segmenter, card)), LOWEST_THRESHOLD)
    best_scores = [max(boxes.confidence.tolist(), default=0.0) for boxes in found]
    threats = [audit.resolved_threat() for audit in sparring.settings.audits()]
    harms = np.sum([_harms(segmenter, sparring, threat) for threat in threats], axis=0)
    card = card.replace(
        threshold=threshold_for(best_scores, false_alarm_share),
        paint=distributed.from_leader(PAINTS[int(harms.argmin())]),
        provenance=provenance,
    )
    return MaskModel(segmenter, card)


def _harms(segmenter: nn.Module, sparring: Sparring, threat: Threat) -> list[float]:
    """What each paint does to the detector, laid over a patch of noise."""
    bare, target, splits = sparring.detector, sparring.target, sparring.splits
    samples = patchable(splits.val.samples, target.label_id, threat)
    samples = samples or patchable(splits.train.samples, target.label_id, threat)
    side_px = choose_window(samples, Victim.of(bare, target), threat)
    noise, harms = textures_of(controls(threat, seed=0)["noise"], default_device()), []
    for paint in PAINTS:
        victim = Victim.of(defend(bare, Mask(segmenter, paint)), target)
        validator = Validator(samples, victim, threat, [side_px] if side_px else [], OBJECTS)
        harms.append(validator(noise, "ap").damage + validator(noise, "hide").damage)
    return harms
