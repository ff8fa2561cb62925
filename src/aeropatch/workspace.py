"""Ownership of a run's outputs: one writer at a time, resumable, and nothing overwritten."""

import glob
import itertools
import json
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from aeropatch import distributed
from aeropatch.errors import InputError
from aeropatch.files import write_text

RUN_FORMAT_VERSION = 1
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workspace:
    """`scratch` holds checkpoints. It survives a kill and is removed when the run succeeds."""

    scratch: Path


@contextmanager
def claim_folder(
    folder: Path, run: Mapping[str, object], outputs: Sequence[str]
) -> Iterator[Workspace]:
    """Own the named `outputs` in `folder` for the run that the JSON values in `run` describe.

    `run` is saved as run.json. An unfinished run with the same values finds its checkpoints and
    outputs again; any other run's outputs move to `previous-N/`.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file. --out needs a folder here.")
    owned = [folder / name for name in (*outputs, "run.json")]
    with _claim(folder / ".aeropatch", run, owned, folder / "previous") as workspace:
        if distributed.is_leader():
            write_text(folder / "run.json", _describe(run))
        yield workspace


@contextmanager
def claim_file(path: Path, run: Mapping[str, object]) -> Iterator[Workspace]:
    """As `claim_folder`, for one output. An earlier file moves to `NAME-previous-N/`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. --out needs a file name here.")
    state = path.with_name(f".{path.name}.aeropatch")
    with _claim(state, run, [path], path.with_name(f"{path.stem}-previous")) as workspace:
        yield workspace


@contextmanager
def _claim(
    state: Path, run: Mapping[str, object], owned: Sequence[Path], archive: Path
) -> Iterator[Workspace]:
    if not distributed.is_leader():
        distributed.barrier()
        yield Workspace(state)
        return
    with _locked(state.with_name(f"{state.name}.lock"), owned[0]):
        marker, description, moved = state / "run.json", _describe(run), {}
        if marker.exists() and marker.read_bytes() == description.encode():
            log.info("Resuming the unfinished run in %s", state.parent)
        else:
            if state.exists() and not marker.exists():
                shutil.rmtree(state)  # Its run stopped before it began, or after it ended.
            moved = _set_aside([*owned, state], archive)
            write_text(marker, description)
        _remove_cut_writes(owned)
        distributed.barrier()
        try:
            yield Workspace(state)
        except InputError:
            made = [path for path in owned if path.exists() and path.name != marker.name]
            if not made and list(state.iterdir()) == [marker]:
                shutil.rmtree(state)
                for path in owned:
                    path.unlink(missing_ok=True)
                _put_back(moved)
            raise
        shutil.rmtree(state)


@contextmanager
def _locked(path: Path, output: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"Another aeropatch run is writing {output}. Wait for it, or choose another --out."
        ) from error
    with held:
        yield


def _remove_cut_writes(owned: Sequence[Path]) -> None:
    for path in owned:
        beside = path.parent.glob(f".{glob.escape(path.name)}.*.partial")
        for leftover in (*beside, *path.rglob(".*.partial")):
            leftover.unlink()


def _describe(run: Mapping[str, object]) -> str:
    return json.dumps({"format_version": RUN_FORMAT_VERSION, **run}, indent=1, sort_keys=True)


def _set_aside(paths: Sequence[Path], archive: Path) -> dict[Path, Path]:
    """Returns where each path that existed now lies."""
    existing = [path for path in paths if path.exists()]
    if not existing:
        return {}
    numbered = (archive.with_name(f"{archive.name}-{number}") for number in itertools.count(1))
    destination = next(path for path in numbered if not path.exists())
    destination.mkdir()
    for path in existing:
        path.rename(destination / path.name)
    log.warning("Moved the earlier results to %s", destination)
    return {path: destination / path.name for path in existing}


def _put_back(moved: Mapping[Path, Path]) -> None:
    for original, archived in moved.items():
        archived.replace(original)
    for folder in {archived.parent for archived in moved.values()}:
        folder.rmdir()
        log.warning("Nothing was made, so the earlier results are back in place")
