"""Which label file belongs to which image, where the two share a name."""

from collections.abc import Iterator
from pathlib import Path

from aeropatch.data.layout import Layout
from aeropatch.data.paths import ImageIndex, in_different_splits, is_image, place


def pair_by_name(layout: Layout, index: ImageIndex) -> dict[Path, Path]:
    """From label files to images, best fits first, so that those win where an image has two."""
    inside, image_places = set(layout.label_files), {place(i.parent) for i in layout.images}
    ranked = []
    for file in dict.fromkeys((*layout.label_files, *layout.nearby_label_files)):
        # A folder with images of its own never labels another's.
        strict = place(file.parent) in image_places
        fits = list(_fits(file, index, exact_only=strict, trusted=file in inside))
        best = min(fits, default=None)
        if best and (best[0] == 0 or sum(distance == best[0] for distance, _ in fits) == 1):
            ranked.append((best[0], len(str(file)), file, best[1]))
    return {file: image for *_, file, image in sorted(ranked, key=lambda entry: entry[:2])}


def _fits(
    file: Path, index: ImageIndex, exact_only: bool, trusted: bool
) -> Iterator[tuple[int, Path]]:
    """Candidate images, each after the number of folder names in which it differs."""
    mine = place(file.parent)
    stem = Path(file.stem).stem if is_image(Path(file.stem)) else file.stem
    for image in index.with_stem(file.stem) or index.with_stem(stem):
        theirs = place(image.parent)
        related = mine <= theirs or (trusted and not in_different_splits(mine, theirs))
        if mine == theirs or (related and not exact_only):
            yield len(mine ^ theirs), image
