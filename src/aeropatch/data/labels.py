"""Recognises each label file by its contents, and gives every image its labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from aeropatch import progress
from aeropatch.data import coco, cvat, dota, geojson, paths, visdrone, voc, yolo
from aeropatch.data.annotations import Annotation, Tally
from aeropatch.data.layout import Layout
from aeropatch.data.pairing import pair_by_name
from aeropatch.data.text import Row, is_number, read_json, read_rows
from aeropatch.data.xml import read_xml
from aeropatch.errors import InputError

FORMATS = ("COCO", "CVAT", "Pascal VOC", "DOTA", "VisDrone", "GeoJSON", "YOLO")
"""Where an image is labelled in several, the one that covers most images wins, then the first."""
_EMPTY = "empty"
_MOST_SHARED_FILES = 50
"""Beyond this many, the files nearby are other images' own, and not worth opening."""


def read_labels(layout: Layout, tally: Tally) -> dict[Path, Annotation]:
    """By image. Images that no file mentions are left out."""
    reader = _Reader(layout, tally)
    pairs = pair_by_name(layout, reader.index)
    for file, image in progress.track(pairs.items(), len(pairs), "Reading labels"):
        reader.read_beside(file, image)
    reader.finish_yolo()
    unpaired = [file for file in layout.label_files if file not in pairs]
    used_folders = {file.parent for file in pairs}
    for file in unpaired:
        reader.read_unpaired(file, among_labels=file.parent in used_folders)
    if not reader.found:
        reader.read_nearby(file for file in layout.nearby_label_files if file not in pairs)
    return reader.chosen()


class _Reader:
    def __init__(self, layout: Layout, tally: Tally) -> None:
        self.layout, self.tally = layout, tally
        self.index = paths.ImageIndex(layout.images)
        self.found: defaultdict[str, dict[Path, Annotation]] = defaultdict(dict)
        self.yolo_files: dict[Path, tuple[Path, list[Row]]] = {}
        self.unusable: list[str] = []
        """Why files that ought to be labels were not. Fatal if no others are."""

    def read_beside(self, file: Path, image: Path) -> None:
        """A file that is named after its image."""
        if not file.stat().st_size:
            self._add(_EMPTY, image, Annotation(file))
        elif file.suffix.lower() == ".txt":
            self._read_text(file, image)
        elif not self._read_document(file, image):
            self._skip(file)

    def read_unpaired(self, file: Path, among_labels: bool) -> None:
        in_label_folder = any(map(paths.is_label_folder, self._folders_of(file)))
        if file.suffix.lower() != ".txt" and self._read_document(file, None):
            return
        if in_label_folder or (among_labels and not _is_documentation(file)):
            self.tally.add("Skipped {} without an image", "label file", file)
            self.unusable.append(f"{file} is in no known format, or has no image of its name")
        elif not _is_documentation(file) and "imagesets" not in self._folders_of(file):
            self._skip(file)

    def read_nearby(self, files: Iterable[Path]) -> None:
        """Files for many images, outside the folder. Most of what they list may lie elsewhere."""
        own_split = paths.split_named(*self.layout.root.parts[-2:])
        documents = [file for file in files if file.suffix.lower() != ".txt"]
        for file in documents if len(documents) <= _MOST_SHARED_FILES else ():
            if own_split is None or paths.split_named(file.stem) in (None, own_split):
                self._read_document(file, None, partial=True)

    def finish_yolo(self) -> None:
        rows = {file: rows for file, (_, rows) in self.yolo_files.items()}
        for file, annotation in yolo.read_yolo(rows, self.layout.config, self.tally).items():
            self._add("YOLO", self.yolo_files[file][0], annotation)
        self.yolo_files.clear()

    def chosen(self) -> dict[Path, Annotation]:
        if self.unusable and not self.found:
            raise InputError(
                f"No labels could be read: {self.unusable[0]}. Keep the images with their labels, "
                f"under the same names, in one of these formats: {', '.join(FORMATS)}."
            )
        empty = self.found.pop(_EMPTY, {})
        ranked = sorted(self.found, key=lambda name: (-len(self.found[name]), FORMATS.index(name)))
        chosen: dict[Path, Annotation] = {}
        for name in ranked:
            for image, annotation in self.found[name].items():
                if chosen.setdefault(image, annotation) is not annotation:
                    sentence = f"Used the {ranked[0]} labels of {{}} also labelled in {name}"
                    self.tally.add(sentence, "image", image)
        for image in sorted(empty.keys() - chosen.keys()):
            self.tally.add("Read {} as showing no objects", "empty label file", empty[image].source)
        return empty | chosen

    def _read_text(self, file: Path, image: Path) -> None:
        rows = read_rows(file)
        if rows and _is_column_header(rows[0]):
            rows = rows[1:]
        if not rows:
            self._add(_EMPTY, image, Annotation(file))
        elif dota.is_dota(rows[0], file):
            self._add("DOTA", image, dota.read_dota(rows, file))
        elif visdrone.is_visdrone(rows[0]):
            self._add("VisDrone", image, visdrone.read_visdrone(rows, file))
        elif yolo.is_yolo(rows[0]):
            self.yolo_files[file] = image, rows
        else:
            raise InputError(
                f"{rows[0].where} is not a YOLO, DOTA or VisDrone label. Correct or remove it."
            )

    def _read_document(self, file: Path, image: Path | None, partial: bool = False) -> bool:
        """Whether the XML or JSON file was in a known format."""
        if file.suffix.lower() == ".xml":
            root = read_xml(file)
            if cvat.is_cvat(root):
                self._add_named("CVAT", cvat.read_cvat(root, file, self.tally), file, partial)
                return True
            if not voc.is_voc(root):
                return False
            image = image or self._claimed_by(root.findtext("filename", ""), file, partial)
            if image:
                self._add("Pascal VOC", image, voc.read_voc(root, file))
            return image is not None
        document = read_json(file)
        if coco.is_coco(document):
            self._add_named("COCO", coco.read_coco(document, file, self.tally), file, partial)
        elif geojson.is_geojson(document) and not partial:
            images = [image] if image else self._unlabelled_tiffs(file)
            for tiff, annotation in geojson.read_geojson(
                document, file, images, self.tally
            ).items():
                self._merge("GeoJSON", tiff, annotation)
        return coco.is_coco(document) or geojson.is_geojson(document)

    def _claimed_by(self, written: str, file: Path, partial: bool) -> Path | None:
        """The image that a renamed VOC file names inside, unless that has a file of its own."""
        image = None if partial else self.index.find_within_split(written, file)
        return None if image in self.found.get("Pascal VOC", ()) else image

    def _unlabelled_tiffs(self, file: Path) -> list[Path]:
        own = self.found.get("GeoJSON", {})
        return [
            image
            for image in self.layout.images
            if image.suffix.lower() in (".tif", ".tiff", ".jp2")
            and not (image in own and own[image].source.stem == image.stem)
            and not paths.in_different_splits(paths.place(file.parent), paths.place(image.parent))
        ]

    def _add_named(
        self, name: str, entries: Iterable[tuple[str, Annotation]], file: Path, partial: bool
    ) -> None:
        for written, annotation in entries:
            if image := self.index.find_within_split(written, file):
                annotation.split = annotation.split or self._split_of(file)
                annotation.listed = True
                self._add(name, image, annotation)
            elif not partial:
                self.tally.add("Skipped the labels of {} not found", "image", written.strip("/"))
                self.unusable.append(f"{file} names {written}, which is not in {self.layout.root}")

    def _add(self, name: str, image: Path, annotation: Annotation) -> None:
        if self.found[name].setdefault(image, annotation) is not annotation:
            self.tally.add("Ignored a second set of labels for {}", "image", annotation.source)

    def _merge(self, name: str, image: Path, annotation: Annotation) -> None:
        kept = self.found[name].setdefault(image, annotation)
        kept.shapes = kept.shapes if kept is annotation else kept.shapes + annotation.shapes

    def _skip(self, file: Path) -> None:
        self.tally.add("Skipped {} in no known label format", "file", file)
        if any(map(paths.is_label_folder, self._folders_of(file))):
            self.unusable.append(f"{file} is in no known format")

    def _folders_of(self, file: Path) -> Sequence[str]:
        inside = file.is_relative_to(self.layout.root)
        folder = file.parent.relative_to(self.layout.root) if inside else Path()
        return [name.lower() for name in folder.parts]

    def _split_of(self, file: Path) -> str | None:
        return paths.split_named(*self._folders_of(file), file.stem)


def _is_column_header(row: Row) -> bool:
    return len(row.fields) >= 5 and not any(map(is_number, row.fields))


def _is_documentation(file: Path) -> bool:
    name = file.name.lower()
    return name.startswith(("readme", "licen", "notes.", "labelmap")) or name.endswith(".aux.xml")
