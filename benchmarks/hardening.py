"""Harden a detector on RSOD, and measure any model under threats it was and was not trained for.

    AEROPATCH_DATA=FOLDER python benchmarks/hardening.py [--out hardening] COMMAND

    harden NAME --detector D [--method labels] [--threat T ...] --seconds N | --steps N
    measure NAME [--detector D] PART ... [--goal G] [--source NAME ...] --seconds N | --steps N
    tables

NAME is a folder in --out; give --detector for a model that `harden` did not leave there. Parts:
on, beside, double and shifted each search afresh; source only searches, under `on`; transfer shows
the sources' `on` patches; ground lays those where no aircraft is; gdit is clean. Each figure is a
file of its own, so commands can run side by side, and one run again does only what is missing.
"""

import argparse
import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from tables import markdown
from trials import shared

from aeropatch.data import Dataset, load_dataset
from aeropatch.detectors import load_detector
from aeropatch.evaluation.measure import Trial, controls
from aeropatch.files import write_text
from aeropatch.hardware import default_device, describe
from aeropatch.jobs.audit import GOALS
from aeropatch.jobs.harden import fine_tune
from aeropatch.jobs.inputs import subject_of
from aeropatch.jobs.optimize import optimize
from aeropatch.jobs.sparring import Sparring, open_splits
from aeropatch.metrics.precision import OPERATING_SCORE
from aeropatch.patch import Patch
from aeropatch.results.evaluation import CLEAN, scoreboard
from aeropatch.sample import Sample
from aeropatch.search.recipes import SEARCH_VERSION
from aeropatch.settings.hardening import HardenSettings
from aeropatch.settings.search import SearchSettings
from aeropatch.threat import THREATS, Threat
from aeropatch.workspace import claim_file

ON = THREATS["on"]
SEARCHED = {
    "on": ON,
    "beside": THREATS["beside"],
    "double": ON.resized(2).replace(name="double"),
    "shifted": ON.replace(name="shifted", pieces=[ON.pieces[0].replace(offset=(0.2, 0.2))]),
}
PARTS = (*SEARCHED, "source", "transfer", "ground", "gdit")
FRESH_SEED = 41
"""Hardening uses seed 0, and its closing audit seed 1."""
MODEL_FILE = "model.safetensors"
FINDINGS = f"search-v{SEARCH_VERSION}"
"""In a model's folder, so that a stronger search measures everything again."""


def data(name: str) -> Path:
    return shared(f"data/{name}")


def effort(arguments: argparse.Namespace) -> dict:
    return {"steps": arguments.steps} if arguments.steps else {"seconds": arguments.seconds}


def harden(arguments: argparse.Namespace) -> None:
    """As `aeropatch harden rsod/train`, without the closing audit."""
    folder, detector = arguments.out / arguments.name, load_detector(arguments.detector)
    if (folder / "training.json").exists():
        return
    settings = HardenSettings(method=arguments.method, threat=arguments.threat, **effort(arguments))
    splits = open_splits((data("rsod/train"), None, None), detector, settings)
    sparring = Sparring(splits, detector, settings)
    with claim_file(folder / MODEL_FILE, sparring.describe()) as workspace:
        training = fine_tune(sparring, settings.method, folder / MODEL_FILE, workspace.scratch)
        write_text(folder / "training.json", training.model_dump_json())


class Bench:
    """One model's measurements, each saved as SPLIT/PART.CONDITION.json among its findings."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        own = arguments.out / arguments.name
        self.arguments, self.folder = arguments, own / FINDINGS
        self.detector = load_detector(arguments.detector or own / MODEL_FILE)
        self.images = load_dataset(data("rsod") / arguments.split)
        self.effort = f"{arguments.steps} steps" if arguments.steps else f"{arguments.seconds:g} s"
        self._clean = {}

    def run(self, part: str) -> None:
        if part == "source":
            for goal in self.arguments.goal:
                self.searched("on", goal)
        elif part in SEARCHED:
            goals, threat = self.arguments.goal, SEARCHED[part]
            patches = {f"{goal}, {self.effort}": self.searched(part, goal) for goal in goals}
            plain = controls(threat, FRESH_SEED) if GOALS[0] in goals else {}
            self.score(part, self.images, threat, plain | patches)
        elif part == "transfer":
            self.score(part, self.images, ON, self.patches_of(self.arguments.source))
        elif part == "ground":
            patches = self.patches_of(self.arguments.source)
            empty = self.images.subset(map(on_empty_ground, self.images.samples))
            self.score(part, empty, ON, controls(ON, FRESH_SEED) | patches)
        else:
            gdit, choosing = load_dataset(data("gdit")), self.arguments.split == "val"
            kept = (sample for sample in gdit.samples if (sample.split == "val") == choosing)
            self.score(part, gdit.subset(kept), ON, {})

    def searched(self, part: str, goal: str) -> Patch:
        path, arguments = self.folder / f"{part}-{goal}, {self.effort}.png", self.arguments
        if not path.exists():
            settings = SearchSettings(
                threat=SEARCHED[part], goal=goal, seed=FRESH_SEED, **effort(arguments)
            )
            unfinished = self.folder / "searching" / path.name
            optimize(
                data("rsod/train"), self.detector, settings, val=data("rsod/val"), out=unfinished
            )
            unfinished.rename(path)
        return Patch.load(path)

    def patches_of(self, names: list[str]) -> dict[str, Patch]:
        folders = {name: self.arguments.out / name / FINDINGS for name in names}
        return {
            f"{name} {path.stem.removeprefix('on-')}": Patch.load(path)
            for name, folder in folders.items()
            for path in folder.glob("on-*.png")
        }

    def score(self, part: str, images: Dataset, threat: Threat, patches: dict[str, Patch]) -> None:
        folder = self.folder / self.arguments.split
        paths = {name: folder / f"{part}.{name}.json" for name in (CLEAN, *patches)}
        if all(path.exists() for path in paths.values()):
            return
        target = subject_of(images, self.detector, SearchSettings()).target
        trial = Trial(self.detector, target, threat, FRESH_SEED)
        missing = {name: patch for name, patch in patches.items() if not paths[name].exists()}
        found = trial.measure(images.samples, missing, self._clean.get(images.fingerprint))
        self._clean[images.fingerprint] = found[CLEAN]
        records = [trial.describe(sample) for sample in images.samples]
        for name, outcomes in found.items():
            row = scoreboard(records, outcomes, found[CLEAN]).figures.model_dump()
            centered = np.concatenate([outcome.centered_score for outcome in outcomes])
            row |= {"fired": float((centered >= OPERATING_SCORE).mean()), "objects": len(centered)}
            row["search_steps"] = patches[name].origin.steps if name in patches else 0
            write_text(paths[name], json.dumps(row | {"hardware": describe(default_device())}))


def on_empty_ground(sample: Sample) -> Sample:
    """Each label moved to where it touches no object and no other, or dropped for want of room."""
    rng = np.random.default_rng([FRESH_SEED, *sample.image.content_hash.encode()])
    labels, size = sample.labels, (sample.image.width, sample.image.height)
    taken, kept = labels.corners, []
    for index in np.flatnonzero(~labels.ignore):
        shape = labels.corners[index] - labels.corners[index].min(0)
        moved = (shape + rng.random(2) * (size - shape.max(0))).astype(np.float32)
        if not ((moved.max(0) > taken.min(1)) & (moved.min(0) < taken.max(1))).all(1).any():
            taken = np.concatenate([taken, moved[None]])
            kept.append(index)
    moved_labels = replace(labels[np.array(kept, dtype=int)], corners=taken[len(labels) :])
    return replace(sample, labels=moved_labels)


def measure(arguments: argparse.Namespace) -> None:
    bench = Bench(arguments)
    for part in arguments.parts:
        bench.run(part)


def cell(part: str, condition: str, row: dict | None) -> str:
    if row is None:
        return ""
    if part == "ground":
        return f"{row['fired']:.1%} fire"
    return f"{row['ap50']:.3f}" + ("" if condition == CLEAN else f" / {row['hidden']:.3f}")


def tables(arguments: argparse.Namespace) -> None:
    trained = []
    for path in sorted(arguments.out.glob("*/training.json")):
        run = json.loads(path.read_text())
        facts = (run["method"], run["steps"], run["kept_step"], round(run["seconds"]))
        trained.append([path.parent.name, *map(str, facts), run["hardware"]])
    print(markdown(["Model", "Method", "Steps", "Kept step", "Seconds", "Hardware"], trained))
    found: dict[tuple[str, ...], dict[str, dict]] = {}
    for path in sorted(arguments.out.glob(f"*/{FINDINGS}/{arguments.split}/*.json")):
        models = found.setdefault(tuple(path.stem.split(".", 1)), {})
        models[path.parents[2].name] = json.loads(path.read_text())
    names = sorted({name for models in found.values() for name in models})
    rows = [
        [*key, *(cell(*key, found[key].get(name)) for name in names)]
        for key in sorted(found, key=lambda key: (PARTS.index(key[0]), key[1] != CLEAN, key[1]))
    ]
    print(f"ap50 / hidden on the {arguments.split} images:\n")
    print(markdown(["Part", "Condition", *names], rows))


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(usage=__doc__)
    top.add_argument("--out", type=Path, default=Path("hardening"))
    top.add_argument("--split", choices=("test", "val"), default="test")
    commands = top.add_subparsers(required=True, prog="hardening.py")
    made = {job: commands.add_parser(job.__name__) for job in (harden, measure, tables)}
    for job, command in made.items():
        command.set_defaults(job=job)
    for job in (harden, measure):
        made[job].add_argument("name")
        made[job].add_argument("--detector", required=job is harden)
        made[job].add_argument("--seconds", type=float, default=900 if job is harden else 60)
        made[job].add_argument("--steps", type=int)
    made[harden].add_argument("--method", choices=("teacher", "labels"), default="teacher")
    made[harden].add_argument("--threat", nargs="+", default=["on"])
    made[measure].add_argument("parts", nargs="+", choices=PARTS)
    made[measure].add_argument("--goal", nargs="+", choices=GOALS, default=GOALS)
    made[measure].add_argument("--source", nargs="+", default=[])
    return top


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("aeropatch").setLevel(logging.INFO)
    given = parser().parse_args()
    given.job(given)
