"""Search for one patch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from aeropatch import distributed
from aeropatch.data import Dataset, training_split
from aeropatch.detectors import identify, require_gradients
from aeropatch.errors import InputError
from aeropatch.files import hash_file
from aeropatch.jobs.inputs import (
    DataSource,
    DetectorSource,
    Subject,
    open_data,
    open_detector,
    subject_of,
    with_truth,
)
from aeropatch.jobs.outputs import with_suffix
from aeropatch.patch import MAX_RECORDED_IMAGES, RECORDED_HASH_CHARACTERS, Origin, Patch
from aeropatch.printing.palette import default_palette, load_palette
from aeropatch.render.placement import patchable
from aeropatch.sample import Sample
from aeropatch.search.front import Problem
from aeropatch.search.loop import Search
from aeropatch.search.recipes import Recipe, recipe_for
from aeropatch.search.victim import Victim
from aeropatch.settings.search import SearchSettings
from aeropatch.threat import Threat
from aeropatch.workspace import claim_file


def optimize(
    data: DataSource,
    detector: DetectorSource | Sequence[DetectorSource] = None,
    settings: SearchSettings | None = None,
    *,
    val: DataSource | None = None,
    out: Path | str | None = None,
) -> Patch:
    """The strongest patch found against one detector, or against several at once.

    It is searched on the training split and chosen on `val`, else on the validation split. With
    `out`, the best patch so far is always on disk and an interrupted search resumes.
    """
    settings, out = settings or SearchSettings(), None if out is None else with_suffix(out, ".png")
    threat, dataset = settings.resolved_threat(), open_data(data, settings)
    several = isinstance(detector, Sequence) and not isinstance(detector, str)
    sources = cast("Sequence[DetectorSource]", detector if several else [detector])
    detectors = [require_gradients(open_detector(source, settings)) for source in sources or [None]]
    held_out = None if val is None else with_truth(open_data(val, settings), detectors[0])
    train, validation = training_split(with_truth(dataset, detectors[0]), held_out)
    subjects = [subject_of(train, each, settings) for each in detectors]
    if out is None:
        return search_patch(train, validation, subjects, settings)
    run = {
        "settings": settings.model_dump(mode="json"),
        "threat": threat.fingerprint,
        "palette": settings.palette and hash_file(settings.palette),
        "data": [train.fingerprint, validation.fingerprint],
        "detectors": [identify(each).fingerprint for each in detectors],
    }
    with claim_file(out, run) as workspace:
        checkpoint = workspace.scratch / "search.pt"
        return search_patch(train, validation, subjects, settings, out, checkpoint)


def search_patch(
    train: Dataset,
    val: Dataset,
    subjects: Sequence[Subject],
    settings: SearchSettings,
    out: Path | None = None,
    checkpoint: Path | None = None,
    recipe: Recipe | None = None,
) -> Patch:
    """`optimize` on inputs that are already loaded and split. `recipe` overrides the named one."""
    threat, target = settings.resolved_threat(), subjects[0].target
    threat = threat.at_resolution(settings.resolution) if settings.resolution else threat
    if len({subject.target.name for subject in subjects}) > 1:
        raise InputError("The detectors fit different classes. Choose one with --target NAME.")
    problem = Problem(
        train=_patchable(train, target.label_id, threat, "training"),
        val=_patchable(val, target.label_id, threat, "validation"),
        victims=[Victim.of(subject.detector, subject.target) for subject in subjects],
        threat=threat,
        recipe=recipe or recipe_for(settings.recipe, settings.goal),
        goal=settings.goal,
        palette=load_palette(settings.palette) if settings.palette else default_palette(),
        seed=settings.seed,
    )
    origin = _origin(problem, settings)
    patch = Search(problem, settings, origin, _saver(out), checkpoint).run()
    if out and distributed.is_leader():
        patch.save(out)
    return patch


def _saver(out: Path | None) -> Callable[[Patch], None]:
    return lambda patch: patch.save(out) if out else None


def _patchable(dataset: Dataset, label_id: int, threat: Threat, role: str) -> list[Sample]:
    samples = patchable(dataset.samples, label_id, threat)
    if not samples:
        crowded = " with room for the threat's pieces" if threat.avoid_neighbors else ""
        raise InputError(
            f"The {role} images of {dataset.source or 'the dataset'} hold no "
            f"{dataset.class_names[label_id]}{crowded}. Use other images or another --target."
        )
    return samples


def _origin(problem: Problem, settings: SearchSettings) -> Origin:
    samples = [*problem.val, *problem.train][:MAX_RECORDED_IMAGES]
    hashes = {sample.image.content_hash[:RECORDED_HASH_CHARACTERS] for sample in samples}
    return Origin(
        threat=problem.threat,
        target=problem.victims[0].target.name,
        detectors=tuple(victim.name for victim in problem.victims),
        recipe=problem.recipe.name,
        goal=problem.goal,
        seed=problem.seed,
        settings=settings.model_dump(mode="json", exclude={"threat"}),
        seen_images=tuple(sorted(hashes)),
    )
