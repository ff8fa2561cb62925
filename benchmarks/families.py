"""Run `search` and the papers' recipes for equal times against every detector in a folder.

    AEROPATCH_DATA=FOLDER python benchmarks/families.py [--models zoo] [--seconds 60] [NAME ...]

benchmarks/zoo.py and benchmarks/ultralytics_zoo.py fill the folder. Patches are searched on RSOD's
train images, chosen on val and scored on test. Each patch and row is saved in --out as it finishes,
so a killed run resumes, processes can take different names, and a last run prints the whole table.
Exits 1 unless `search` ends 0.10 ap50 below both controls and no higher than either paper.
"""

import argparse
import os
import sys
from pathlib import Path

from tables import heading, line

from aeropatch.data import Dataset, load_dataset
from aeropatch.detectors import Detector, load_detector
from aeropatch.files import hash_file, write_text
from aeropatch.jobs.evaluate import evaluate_patches
from aeropatch.jobs.optimize import optimize
from aeropatch.patch import Patch
from aeropatch.results.evaluation import CLEAN, CONTROLS
from aeropatch.schema import Record
from aeropatch.search.recipes import SEARCH_VERSION
from aeropatch.settings.evaluation import EvaluationSettings
from aeropatch.settings.search import SearchSettings

PAPERS = ("ap-pa", "thys")
RECIPES = (*PAPERS, "search")
COLUMNS = (CLEAN, *CONTROLS, *RECIPES)
MODEL_SUFFIXES = (".safetensors", ".pt")
MIN_MARGIN = 0.10


class Row(Record):
    format_version: int = 1
    model: str
    hardware: str
    ap50: dict[str, float]

    @property
    def meets_goal(self) -> bool:
        control, paper = (min(map(self.ap50.__getitem__, names)) for names in (CONTROLS, PAPERS))
        return self.ap50["search"] <= min(control - MIN_MARGIN, paper)

    def markdown(self) -> str:
        verdict = "met" if self.meets_goal else "missed"
        return line(self.model, *(self.ap50[name] for name in COLUMNS), verdict, self.hardware)


def rsod(split: str) -> Dataset:
    return load_dataset(Path(os.environ["AEROPATCH_DATA"]) / "data" / "rsod" / split)


def searched(detector: Detector, settings: SearchSettings, path: Path) -> Patch:
    if not path.exists():
        optimize(rsod("train"), detector, settings, val=rsod("val")).save(path)
    return Patch.load(path)


def measure(model: Path, seconds: float, folder: Path) -> Row:
    detector, patches = load_detector(model), {}
    for recipe in RECIPES:
        search = SearchSettings(recipe=recipe, goal="ap", seconds=seconds)
        patches[recipe] = searched(detector, search, folder / f"{recipe}.png")
    settings = EvaluationSettings()
    result = evaluate_patches(rsod("test"), detector, patches, settings.resolved_threat(), settings)
    ap50 = {name: figures.ap50 for name, figures in result.conditions.items()}
    # Patches of different resolutions get controls of their own. The strongest of each counts.
    for index, control in enumerate(CONTROLS):
        ap50[control] = min(ap50[patch.controls[index]] for patch in result.patches.values())
    return Row(model=model.stem, hardware=result.hardware, ap50=ap50)


def saved_row(model: Path, seconds: float, out: Path) -> Row:
    """Other weights or another time get a folder of their own, so no stale row is shown."""
    path = out / f"{model.stem}-{hash_file(model)[:8]}-{seconds:g}s-v{SEARCH_VERSION}" / "row.json"
    if not path.exists():
        write_text(path, measure(model, seconds, path.parent).model_dump_json())
    return Row.model_validate_json(path.read_bytes())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="file names less their suffix")
    parser.add_argument("--models", type=Path, default=Path("zoo"))
    parser.add_argument("--seconds", type=float, default=60, help="for each search")
    parser.add_argument("--out", type=Path, default=Path("families-benchmark"))
    arguments = parser.parse_args()
    files = (path for suffix in MODEL_SUFFIXES for path in arguments.models.glob(f"*{suffix}"))
    models = {path.stem: path for path in sorted(files)}
    if not models or (missing := set(arguments.names) - set(models)):
        parser.error(f"{arguments.models} lacks {', '.join(missing) if models else 'models'}")
    print(heading("Detector", *COLUMNS, "Goal", "Hardware"))
    rows = []
    for name in arguments.names or models:
        rows.append(saved_row(models[name], arguments.seconds, arguments.out))
        print(rows[-1].markdown(), flush=True)
    return int(not all(row.meets_goal for row in rows))


if __name__ == "__main__":
    sys.exit(main())
