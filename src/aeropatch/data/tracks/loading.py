"""Finds the tracks in a file, a folder or a ZIP export."""

import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from aeropatch.data import limits
from aeropatch.data.tracks.cvat import read_cvat
from aeropatch.data.tracks.mot import read_mot
from aeropatch.data.tracks.track import Tracks
from aeropatch.errors import InputError

EXPORTED_FILES = ("annotations.xml", "gt/gt.txt", "gt.txt")
UNPACKED_AS = {
    "annotations.xml": "annotations.xml",
    "gt.txt": "gt/gt.txt",
    "labels.txt": "gt/labels.txt",
    "seqinfo.ini": "seqinfo.ini",
}


def load_tracks(source: Tracks | Path | str, frame_count: int | None = None) -> Tracks:
    """CVAT XML or MOT text, or the folder or ZIP file that one was exported as.

    `frame_count` is the footage's, for CVAT tracks that last to an end which the file omits.
    """
    if isinstance(source, Tracks):
        return source
    path = Path(source)
    if path.suffix.lower() != ".zip":
        return _read(path, path, frame_count)
    with tempfile.TemporaryDirectory() as folder:
        _unpack(path, Path(folder))
        return _read(Path(folder), path, frame_count)


def _read(path: Path, shown: Path, frame_count: int | None) -> Tracks:
    if path.is_dir():
        found = [path / name for name in EXPORTED_FILES if (path / name).is_file()]
        if not found:
            raise InputError(
                f"{shown} holds neither annotations.xml nor gt.txt. Give the tracks' own file."
            )
        path = found[0]
    if path.suffix.lower() == ".xml":
        return read_cvat(path, shown, frame_count)
    return read_mot(path, shown)


def _unpack(path: Path, folder: Path) -> None:
    (folder / "gt").mkdir()
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                name = UNPACKED_AS.get(PurePosixPath(member.filename).name)
                if name is None:
                    continue
                if (folder / name).exists() or member.file_size > limits.MAX_XML_BYTES:
                    raise InputError(
                        f"{path} holds several exports, or one over "
                        f"{limits.MAX_XML_BYTES // limits.MIB} MiB. Export one shorter task."
                    )
                with archive.open(member) as packed:
                    (folder / name).write_bytes(packed.read(member.file_size))
    except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"Cannot unpack {path}: {error}. Export it again.") from error
