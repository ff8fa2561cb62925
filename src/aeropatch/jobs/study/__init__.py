"""A benchmark of sources, victims, threats and recipes, in which nothing is computed twice."""

import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from aeropatch import distributed
from aeropatch.errors import InputError
from aeropatch.files import atomic_path
from aeropatch.jobs.study.cache import Cache
from aeropatch.jobs.study.forecast import Forecast, forecast
from aeropatch.jobs.study.materials import Materials
from aeropatch.jobs.study.plan import Plan
from aeropatch.jobs.study.record import fingerprint_of, record_of
from aeropatch.jobs.study.work import Failures, cached_patches, run_missing
from aeropatch.results.storage import REPORT_FILE, RESULTS_FILE
from aeropatch.results.study import EXPORTS, Study
from aeropatch.settings.study import StudySettings, load_study
from aeropatch.workspace import claim_folder

PATCHES_FOLDER = "patches"
OUTPUTS = (RESULTS_FILE, PATCHES_FOLDER, *EXPORTS, REPORT_FILE)


def study(settings: StudySettings | Path | str, *, out: Path | str) -> Study:
    """Run what `out`'s cache lacks, then write the results, the report and the exports there.

    Cells that failed carry their cause, and are tried again by the next run.
    """
    out, plan = Path(out), Plan(Materials.open(load_study(settings)))
    cache, fingerprint = Cache.within(out), fingerprint_of(plan)
    results = distributed.from_leader(
        _finished(out, fingerprint) if distributed.is_leader() else None
    )
    if results is None:
        run = {"settings": plan.materials.settings.model_dump(mode="json"), "inputs": fingerprint}
        with claim_folder(out, run, OUTPUTS):
            failures = run_missing(plan, cache)
            results = _publish(plan, cache, failures, out) if distributed.is_leader() else None
        results = distributed.from_leader(results)
    assert results is not None
    if not results.attacks:
        raise InputError(f"Every cell of the study failed. {results.failed[0].failure}")
    return results


def forecast_study(
    settings: StudySettings | Path | str, *, out: Path | str | None = None
) -> Forecast:
    """The work that `study` would do, given what `out` already holds."""
    plan = Plan(Materials.open(load_study(settings)))
    with TemporaryDirectory() as empty:
        return forecast(plan, Cache.within(Path(out or empty)))


def _finished(out: Path, fingerprint: str) -> Study | None:
    if all((out / name).exists() for name in OUTPUTS):
        with suppress(InputError):
            saved = Study.load(out)
            return saved if saved.fingerprint == fingerprint and not saved.failed else None
    return None


def _publish(plan: Plan, cache: Cache, failures: Failures, out: Path) -> Study:
    from aeropatch.reporting.study import write_study_report

    results = record_of(plan, cached_patches(plan, cache), cache, failures)
    results.save(out / RESULTS_FILE)
    for key, patch in results.patches.items():
        with atomic_path(out / PATCHES_FOLDER / patch.file) as scratch:
            shutil.copyfile(cache.patch_path(key), scratch)
    write_study_report(out)
    return results
