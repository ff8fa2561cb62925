"""Stop each long command at random moments, then run it again, on tiny generated inputs.

    python benchmarks/kills.py [optimize] [audit] [study] [train] [harden] [--kills 10]

Each command gets SIGKILL at random moments, one Ctrl-C, and two full disks. A full disk is a limit
on file size, at which writes fail in the same way. Exits 1 on any fault. Needs Linux or macOS.
"""

import argparse
import csv
import json
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import pikepdf
import safetensors.torch
import torch
from mosaics import write_voc
from PIL import Image

from aeropatch.cli import BAD_INPUT, INTERRUPTED, main

COMMANDS = {
    "optimize": "optimize data --target aircraft --steps 120 --out {}/patch.png",
    "audit": "audit data --target aircraft --steps 6 --out {}",
    "study": "study study.toml --out {}",
    "train": "train data --arch builtin --steps 110 --crops 4 --crop-px 64 --out {}/m.safetensors",
    "harden": "harden data --target aircraft --steps 4 --crops 4 --out {}/m.safetensors",
}
STUDY = """
train = "data/train"
val = "data/val"
test = "data/test"
detectors = ["builtin"]
target = "aircraft"
threats = ["on", "beside"]
steps = 6
"""
IMAGES, IMAGE_PX = {"train": 4, "val": 1, "test": 2}, 192
PRELOADED = [
    *("__main__", "torch._dynamo", "aeropatch.reporting.evaluation"),
    *(f"aeropatch.{layer}.{name}" for layer in ("cli", "jobs") for name in COMMANDS),
]
"""Runs fork from a process that has imported these, so that kills land in the work."""
processes = multiprocessing.get_context("forkserver")
READERS = {
    ".png": lambda path: Image.open(path).load(),
    ".json": lambda path: json.loads(path.read_bytes()),
    ".pt": lambda path: torch.load(path, weights_only=True),
    ".safetensors": safetensors.torch.load_file,
    "checkpoint": safetensors.torch.load_file,
    "writer": lambda path: path.read_text()[0],
    ".svg": ElementTree.parse,
    ".pdf": lambda path: pikepdf.open(path, attempt_recovery=False).close(),
    ".html": lambda path: path.read_text().rindex("</html>"),
    ".tex": lambda path: path.read_text().rindex("\\end{"),
    ".md": Path.read_text,
    ".csv": lambda path: [*zip(*csv.reader(path.read_text().splitlines()), strict=True)],
}


def _child(arguments: list[str], folder: Path, log, max_file_bytes: int | None) -> None:
    os.chdir(folder)
    for stream in (1, 2):
        os.dup2(log.fileno(), stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if max_file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    sys.exit(main(arguments))


class Run:
    """One process of a command that writes into `out`."""

    def __init__(self, name: str, out: Path, max_file_bytes: int | None = None) -> None:
        arguments, (theirs, ours) = COMMANDS[name].format(out.name).split(), processes.Pipe()
        self._process = processes.Process(
            target=_child, args=(arguments, out.parent, theirs, max_file_bytes)
        )
        self._process.start()
        self._began, self.log = time.perf_counter(), ""
        theirs.close()
        self._reader = threading.Thread(target=self._read, args=(ours,))
        self._reader.start()

    def _read(self, connection) -> None:
        with connection, open(connection.fileno(), closefd=False) as stream:
            self.log = stream.read()

    def stop(self, after_s: float, how: signal.Signals) -> "Run":
        self._process.join(after_s)
        if self._process.is_alive():
            os.kill(self._process.pid, how)
        return self.wait()

    def wait(self) -> "Run":
        self._process.join()
        self.seconds, self.status = time.perf_counter() - self._began, self._process.exitcode
        self._reader.join()
        return self


def files(out: Path) -> list[Path]:
    return sorted(p for p in out.rglob("*") if p.is_file() and p.suffix != ".lock")


def unreadable(out: Path) -> Iterator[str]:
    """A write that was cut short leaves a hidden .partial file, which nothing ever reads."""
    for path in (path for path in files(out) if path.suffix != ".partial"):
        try:
            READERS[path.suffix or path.name](path)
        except Exception as error:
            yield f"{path.relative_to(out)} is unreadable: {error!r}"


def shape(out: Path) -> list[str]:
    return [str(path.relative_to(out)) for path in files(out)]


class Trials:
    def __init__(self, name: str, work: Path) -> None:
        self.name, self._work, self._count = name, work, 0
        self.faults: list[str] = []
        self.resumed = self.with_progress = 0
        self.reference = self._fresh()
        whole = Run(name, self.reference).wait()
        if whole.status:
            sys.exit(f"{name} fails even when left alone:\n{whole.log}")
        self.faults += unreadable(self.reference)
        self.seconds = whole.seconds

    def stopped(self, share: float, how: signal.Signals) -> None:
        """At this share of a whole run's time. One that ends sooner is tried again."""
        while (
            not (run := Run(self.name, out := self._fresh())).stop(share * self.seconds, how).status
        ):
            self.seconds = 0.9 * run.seconds
        status = INTERRUPTED if how == signal.SIGINT else -how
        self._judge(f"{how.name} at {share:.0%}", run, status, out)

    def full_disk(self, share: float) -> None:
        """With room for files of this share of the largest output."""
        room = int(share * max(path.stat().st_size for path in files(self.reference)))
        run = Run(self.name, out := self._fresh(), room).wait()
        self._judge(f"a disk full at {room:,} bytes", run, BAD_INPUT, out)

    def _judge(self, what: str, stopped: Run, status: int, out: Path) -> None:
        faults = list(unreadable(out))
        if stopped.status != status or "Traceback" in stopped.log:
            faults.append(f"exit status {stopped.status}, after: {stopped.log[-1500:]}")
        unfinished = any(out.rglob("*.aeropatch/run.json"))
        saved_work = any(path.name != "run.json" and path.name[0] != "." for path in files(out))
        again = Run(self.name, out).wait()
        if again.status or (unfinished and "Resuming" not in again.log):
            faults.append(f"did not resume: {again.log[-1500:]}")
        # A run that was stopped after its last write is complete, and its repeat sets it aside.
        left = {name for name in shape(out) if unfinished or "previous-" not in name}
        if strays := left ^ set(shape(self.reference)):
            faults.append(f"files differ from a whole run's: {sorted(strays)}")
        self.resumed += unfinished
        self.with_progress += unfinished and saved_work
        self.faults += [f"{what}: {fault}" for fault in (*faults, *unreadable(out))]

    def _fresh(self) -> Path:
        self._count += 1
        return self._work / f"{self.name}-{self._count}"


def write_inputs(work: Path) -> None:
    write_voc(work / "all", sum(IMAGES.values()), IMAGE_PX)
    images = sorted((work / "all").glob("*.jpg"))
    for split, count in IMAGES.items():
        (work / "data" / split).mkdir(parents=True)
        for image in (images.pop() for _ in range(count)):
            for file in (image, image.with_suffix(".xml")):
                file.rename(work / "data" / split / file.name)
    (work / "study.toml").write_text(STUDY)


def try_command(name: str, work: Path, kills: int, rng: random.Random) -> bool:
    trials = Trials(name, work)
    for kill in range(kills):
        trials.stopped((kill + rng.random()) / kills, signal.SIGKILL)
    print(
        f"{name}: {kills} kills; {trials.resumed} left an unfinished run, "
        f"{trials.with_progress} of them with saved work"
    )
    trials.stopped(rng.uniform(0.3, 0.8), signal.SIGINT)
    for share in (0.02, 0.9):
        trials.full_disk(share)
    print(
        *(f"  FAULT, {fault}" for fault in trials.faults), sep="\n", end="\n" * bool(trials.faults)
    )
    return not trials.faults


def benchmark() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", metavar="|".join(COMMANDS))
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    processes.set_forkserver_preload(PRELOADED)
    with tempfile.TemporaryDirectory() as work:
        write_inputs(Path(work))
        rng, names = random.Random(options.seed), options.commands or COMMANDS
        failed = [name for name in names if not try_command(name, Path(work), options.kills, rng)]
    print(f"Faults in: {', '.join(failed)}" if failed else "No faults.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(benchmark())
