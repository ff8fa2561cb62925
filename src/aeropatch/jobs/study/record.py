"""Gathers a study's cached pieces into its saved record."""

import base64
import io
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from PIL import Image

from aeropatch import distributed
from aeropatch.evaluation.cautions import of_recall, of_size
from aeropatch.files import hash_values
from aeropatch.hardware import default_device, describe
from aeropatch.jobs.study.cache import CACHE_VERSION, Cache
from aeropatch.jobs.study.plan import Plan, Search
from aeropatch.jobs.study.readings import Readings
from aeropatch.patch import Patch, Snapshot
from aeropatch.results.evaluation import CLEAN
from aeropatch.results.study import Cell, Study, StudyPatch, grouped

PICTURE_PX = 200
KEPT_THUMBNAILS = 6
THUMBNAIL_PX = 64


def fingerprint_of(plan: Plan) -> str:
    """Equal for two runs that would give the same results."""
    materials = plan.materials
    return hash_values(
        CACHE_VERSION,
        materials.settings.model_dump(mode="json"),
        materials.test_fingerprint,
        materials.test.class_names,
        [entrant.record.fingerprint for entrant in materials.entrants.values()],
        list(plan.searches),
    )


def record_of(
    plan: Plan, patches: Mapping[str, Patch], cache: Cache, failures: Mapping[str, str]
) -> Study:
    materials, readings, cells = plan.materials, Readings(plan, patches), []
    for cell, reading in readings.rows:
        measurement = reading and cache.measurement(reading.key)
        cause = failures.get(
            reading.key if reading else cell.patch or "", "Its cache file is gone."
        )
        cells.append(cell.replace(measurement=measurement, failure=None if measurement else cause))
    settings, trial = materials.settings, next(readings.distinct()).trial
    images = [trial.describe(sample) for sample in materials.test.samples]
    vs_clean = settings.metric == "ap50" and settings.truth == "detections"
    processes = distributed.world_size()
    return Study(
        fingerprint=fingerprint_of(plan),
        title=settings.title,
        metric="ap50_vs_clean" if vs_clean else settings.metric,
        target=trial.target.name,
        data=materials.test.source,
        images=len(images),
        scenes=len({image.scene for image in images}),
        objects=sum(len(image.patched) for image in images),
        hardware=describe(default_device()) + f", {processes} processes" * (processes > 1),
        settings=settings.model_dump(mode="json", exclude_unset=True),
        detectors={name: entrant.record for name, entrant in materials.entrants.items()},
        threats=plan.threats,
        warnings=(*of_size(images), *_of_searches(plan, patches), *_of_victims(cells)),
        notes=tuple(dict.fromkeys((*materials.train.notes, *materials.test.notes))),
        patches={key: _summary(plan.searches[key], patch) for key, patch in patches.items()},
        cells=tuple(cells),
    )


def _of_searches(plan: Plan, patches: Mapping[str, Patch]) -> Iterator[str]:
    materials = plan.materials
    seen = {s.image.content_hash for s in (*materials.train.samples, *materials.val.samples)}
    if shared := sum(sample.image.content_hash in seen for sample in materials.test.samples):
        yield (
            f"The patches were searched or chosen on {shared} of the {len(materials.test)} test "
            "images, which overstates their damage. Use other images."
        )
    for key, patch in patches.items():
        if not patch.origin.had_gradient:
            yield (
                f"A search got no gradient ({plan.searches[key].label}), so its patch is only a "
                "starting picture. The gradients may be masked."
            )


def _of_victims(cells: Sequence[Cell]) -> Iterator[str]:
    found: dict[str, None] = {}
    for (victim,), own in grouped(cells, "victim").items():
        for cell in own:
            if cell.measurement and cell.source == CLEAN and not cell.test_weather:
                recall = cell.measurement.figures.recall
                found |= dict.fromkeys(f"{victim}: {text}" for text in of_recall(recall))
            if cell.measurement and not cell.test_weather:
                found |= dict.fromkeys(f"{cell.setting}: {w}" for w in cell.measurement.warnings)
        measured = {cell.access for cell in own if cell.measurement}
        if "transfer" in measured and "white-box" not in measured:
            found[
                f"No patch was searched on {victim} itself, so its worst case is understated."
            ] = None
    return iter(found)


def _summary(search: Search, patch: Patch) -> StudyPatch:
    history, words = patch.origin.history, re.findall(r"[A-Za-z0-9.]+", search.label)
    kept = np.linspace(0, len(history) - 1, KEPT_THUMBNAILS).round()
    return StudyPatch(
        file=f"{'-'.join(words).strip('.')[:120]}-{search.key[:6]}.png",
        picture=patch.thumbnail(PICTURE_PX),
        effort=search.effort,
        steps=patch.origin.steps,
        seconds=patch.origin.seconds,
        history=tuple(
            snapshot.replace(thumbnail=_as_jpeg(snapshot) if index in kept else "")
            for index, snapshot in enumerate(history)
        ),
    )


def _as_jpeg(snapshot: Snapshot) -> str:
    picture = Image.open(io.BytesIO(base64.b64decode(snapshot.thumbnail))).convert("RGBA")
    flat, encoded = Image.new("RGB", picture.size, "white"), io.BytesIO()
    flat.paste(picture, mask=picture)
    flat.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX))
    flat.save(encoded, "JPEG", quality=80, subsampling=0, optimize=True)
    return base64.b64encode(encoded.getvalue()).decode()
