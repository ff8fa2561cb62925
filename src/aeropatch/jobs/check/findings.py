"""What a check finds."""

from aeropatch.schema import Record


class SplitSize(Record):
    images: int
    objects: int
    scenes: int


class ObjectSizes(Record):
    """The 5th, 50th and 95th percentile of the side of the square with each box's area."""

    small_px: float
    median_px: float
    large_px: float


class ClassRecall(Record):
    objects: int
    """In the images that the detector ran on."""
    detector_class: str | None
    """The class that is paired with this one, by name or by --target."""
    recall: float | None
    """Under that class, at the operating score."""
    mostly_detected_as: str | None


class Agreement(Record):
    """How the detector's clean detections compare with the labels."""

    images: int
    detections: dict[str, int]
    classes: dict[str, ClassRecall]
    target: str | None
    recall_by_split: dict[str, float]
    """Of the target, or of every paired class where no single one is the target."""
    misaligned: tuple[str, ...]
    """Images where the detector finds objects, but not where they are labelled."""


class Check(Record):
    format_version: int = 1
    images: int
    objects: dict[str, int]
    """By class name, difficult objects included."""
    labelled: bool
    oriented: bool
    ignored: int
    """Difficult objects, crowds and ignored regions."""
    splits: dict[str, SplitSize]
    """Under "all" where the data has none."""
    sizes: dict[str, ObjectSizes]
    gsd_m: tuple[float, float] | None
    """The finest and the coarsest."""
    images_without_objects: tuple[str, ...]
    duplicates: tuple[tuple[str, ...], ...]
    """Each set of images that show the same picture."""
    clean_recall: float | None = None
    """On the images that an evaluation would use."""
    detector: Agreement | None = None
    notes: tuple[str, ...]
    """What loading skipped, clipped or assumed."""
    warnings: tuple[str, ...]
    """What would spoil an audit."""
    contact_sheet: str | None = None
