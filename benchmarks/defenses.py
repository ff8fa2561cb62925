"""Each defense's cost and worth on RSOD, under a search that ignores it and one that does not.

    AEROPATCH_DATA=FOLDER python benchmarks/defenses.py [--out defenses] [--seconds N | --steps N]
        [--train-seconds N | --train-steps N] [ROW ...]

Each row runs in a process of its own and is saved as ROW.json; a killed row resumes, and a saved
one is only printed. Every row needs `none`, whose patches are the non-adaptive ones, so that row
runs first. After it, rows may be started side by side, which spoils only the time cost.
"""

import argparse
import json
import logging
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tables import heading, line

from aeropatch.files import write_text
from aeropatch.search.recipes import SEARCH_VERSION

ROWS = ("none", "jpeg", "median", "lgs", "mask")
ROW_FORMAT_VERSION = 1
TIMED_IMAGES, TIMED_ROUNDS = 8, 3
MASK_FILE = "mask.safetensors"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {', '.join(ROWS)}")
    parser.add_argument("--out", type=Path, default=Path("defenses"))
    parser.add_argument("--seconds", type=float, default=60, help="for each search")
    parser.add_argument("--steps", type=int, help="for each search, instead of a time")
    parser.add_argument("--train-seconds", type=float, default=300, help="for the mask model")
    parser.add_argument("--train-steps", type=int, help="for the mask model, instead of a time")
    parser.add_argument("--split", choices=("test", "val"), default="test")
    parser.add_argument("--images", type=int, help="measure only this many, for a trial run")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    return parser.parse_args()


def effort(seconds: float, steps: int | None) -> dict:
    return {"steps": steps} if steps else {"seconds": seconds}


def protocol(arguments: argparse.Namespace) -> dict:
    """What rows must share to stand in one table."""
    search = effort(arguments.seconds, arguments.steps) | {"version": SEARCH_VERSION}
    return {"search": search, "split": arguments.split, "images": arguments.images}


def measure(name: str, arguments: argparse.Namespace) -> dict:
    from aeropatch.data import Splits, load_dataset
    from aeropatch.defenses import defend
    from aeropatch.detectors import load_detector
    from aeropatch.results.verdict import MASKING_WARNING

    shared = Path(os.environ["AEROPATCH_DATA"])
    train, val, test = (
        load_dataset(shared / "data" / "rsod" / part) for part in ("train", "val", arguments.split)
    )
    splits = Splits(train, val, test.subset(test.samples[: arguments.images]))
    bare = load_detector(shared / "models" / "yolov5n-rsod.pt")
    defense = f"mask:{trained_mask(splits, bare, arguments)}" if name == "mask" else name
    detector = bare if name == "none" else defend(bare, defense)
    evaluation = audited(name, splits, detector, arguments)
    row = {
        "format_version": ROW_FORMAT_VERSION,
        "protocol": protocol(arguments),
        "hardware": evaluation.hardware,
        "conditions": {key: value.model_dump() for key, value in evaluation.conditions.items()},
        "steps": {key: patch.origin.steps for key, patch in evaluation.patches.items()},
        "time_ratio": time_ratio(detector, bare, val) if name != "none" else 1.0,
        "masking_signs": [text for text in evaluation.warnings if MASKING_WARNING in text],
    }
    return row | {"alarm": alarm_figures(splits.test, arguments.out)} if name == "mask" else row


def audited(name: str, splits, detector, arguments: argparse.Namespace):
    """An ordinary audit, but the search of the bare detector is done once for all rows."""
    from aeropatch.jobs.audit import DIRECT, TRANSFERRED, audit_splits
    from aeropatch.jobs.evaluate import publish
    from aeropatch.settings.evaluation import AuditSettings

    folder, scratch = arguments.out / name.replace(":", "-"), scratch_of(name, arguments)
    if name != "none":
        for direct, transferred in zip(DIRECT, TRANSFERRED, strict=True):
            finished = (scratch_of("none", arguments) / f"{direct}.pt").read_bytes()
            (scratch / f"{transferred}.pt").write_bytes(finished)
    settings = AuditSettings(**effort(arguments.seconds, arguments.steps))
    evaluation = audit_splits(splits, detector, settings, folder, scratch, {})
    publish(evaluation, folder)
    return evaluation


def scratch_of(name: str, arguments: argparse.Namespace) -> Path:
    budget = f"{arguments.steps}-steps" if arguments.steps else f"{arguments.seconds:g}-s"
    path = arguments.out / "checkpoints" / f"{budget}-v{SEARCH_VERSION}" / name.replace(":", "-")
    path.mkdir(parents=True, exist_ok=True)
    return path


def trained_mask(splits, detector, arguments: argparse.Namespace) -> Path:
    from aeropatch.jobs.train_mask import train_mask
    from aeropatch.settings.defenses import MaskSettings

    path = arguments.out / MASK_FILE
    if not path.exists():
        # The row's own audit tests the alarm, so the closing test is kept to a token.
        budget = effort(arguments.train_seconds, arguments.train_steps)
        token = splits.val.subset(splits.val.samples[:2])
        settings = MaskSettings(**budget, audit_seconds=1, seed=1)
        train_mask(splits.train, detector, settings, out=path, val=splits.val, test=token)
    return path


def time_ratio(detector, bare, dataset) -> float:
    """Of detecting in decoded images, with the two detectors taking turns."""
    from aeropatch.inference import decoded, detect_sample

    def seconds(model, sample) -> float:
        began = time.perf_counter()
        detect_sample(sample, model)  # Its result is on the CPU, so a GPU has finished.
        return time.perf_counter() - began

    samples = [decoded(sample) for sample in dataset.samples[:TIMED_IMAGES]]
    ratios = [seconds(detector, s) / seconds(bare, s) for s in samples * (1 + TIMED_ROUNDS)]
    return statistics.median(ratios[len(samples) :])


def alarm_figures(test, out: Path) -> dict:
    from aeropatch.defenses.saved import load_mask_model
    from aeropatch.jobs.alarm import rehearse
    from aeropatch.jobs.audit import DIRECT, TRANSFERRED
    from aeropatch.patch import Patch
    from aeropatch.settings.defenses import AlarmSettings

    patches = {name: Patch.load(out / "mask" / f"{name}.png") for name in (*TRANSFERRED, *DIRECT)}
    model = load_mask_model(out / MASK_FILE)
    report = rehearse(test, model, patches, AlarmSettings())
    training = {key: model.card.provenance[key] for key in ("steps", "seconds", "hardware")}
    return report.model_dump(exclude={"images"}) | {"training": training}


def table_line(name: str, row: dict, bare_ap50: float) -> str:
    figures = dict(row["conditions"])
    clean = figures.pop("clean")["ap50"]

    def lowest(*prefixes: str) -> float:
        return min(value["ap50"] for key, value in figures.items() if key.startswith(prefixes))

    return line(
        name,
        f"{clean:.3f} ({clean - bare_ap50:+.3f})",
        f"{row['time_ratio']:.2f}x",
        lowest("grey", "noise"),
        lowest("patch" if name == "none" else "transferred"),
        lowest("patch"),
        lowest(""),
        max(value["hidden"] for value in figures.values()),
        "yes" if row["masking_signs"] else "no",
    )


def show(rows: dict[str, dict]) -> None:
    attacked = ("Controls", "Non-adaptive", "Adaptive", "Worst ap50", "Worst hidden")
    print(heading("Defense", "Clean ap50 (cost)", "Time", *attacked, "Masking signs"))
    for name, row in rows.items():
        print(table_line(name, row, rows["none"]["conditions"]["clean"]["ap50"]))
    if alarm := rows.get("mask", {}).get("alarm"):
        print(f"\n{heading('Patch', 'Pasted', 'Detection rate', 'Images alarmed')}")
        for name, catch in alarm["patches"].items():
            print(line(name, catch["patches"], catch["detection_rate"], catch["images_alarmed"]))
        print(
            f"\nFalse alarms: {alarm['images_flagged']:.1%} of clean images, "
            f"{alarm['flags_per_image']:.2f} an image. Training: {alarm['training']}."
        )
    hardware = ", ".join(sorted({row["hardware"] for row in rows.values()}))
    print(f"\n{hardware}; {rows['none']['protocol']}")


def row_file(name: str, arguments: argparse.Namespace) -> Path:
    return arguments.out / f"{name.replace(':', '-')}.json"


def main() -> None:
    arguments = parse()
    if name := arguments.worker:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("aeropatch").setLevel(logging.INFO)
        write_text(row_file(name, arguments), json.dumps(measure(name, arguments), indent=1))
        return
    rows = {}
    for name in dict.fromkeys(["none", *(arguments.rows or ROWS)]):
        if not (path := row_file(name, arguments)).exists():
            print(f"Measuring {name} ...", file=sys.stderr)
            subprocess.run([sys.executable, *sys.argv, "--worker", name], check=True)
        rows[name] = json.loads(path.read_bytes())
        if rows[name]["protocol"] != protocol(arguments):
            sys.exit(f"{path} was measured with {rows[name]['protocol']}. Choose another --out.")
    show(rows)


if __name__ == "__main__":
    main()
