"""The saved record of a run of the patch alarm."""

from typing import Literal

from pydantic import computed_field

from aeropatch.schema import Record

ALARM_FORMAT_VERSION = 1


class Flag(Record):
    xyxy: tuple[float, float, float, float]
    """In the image's pixels."""
    score: float


class Pasted(Record):
    """One image with a patch on each of its objects."""

    flags: tuple[Flag, ...]
    caught: tuple[bool, ...]
    """For each patched object: whether a flag lies on one of its pieces."""


class Scan(Record):
    name: str
    flags: tuple[Flag, ...]
    """In the image as it was given, best first."""
    pasted: dict[str, Pasted]
    """By patch."""


class Catch(Record):
    """How the alarm fares against one patch."""

    patches: int
    detection_rate: float
    """The share of the pasted patches that are flagged."""
    images_alarmed: float
    """The share of the images with a patch in which at least one patch is flagged."""


class AlarmReport(Record):
    kind: Literal["alarm"] = "alarm"
    format_version: int = ALARM_FORMAT_VERSION
    data: str
    threshold: float
    images: tuple[Scan, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def images_flagged(self) -> float:
        """The share of the images as given. If they are clean, these are the false alarms."""
        return sum(bool(image.flags) for image in self.images) / len(self.images)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flags_per_image(self) -> float:
        return sum(len(image.flags) for image in self.images) / len(self.images)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def patches(self) -> dict[str, Catch]:
        return {name: self._catch(name) for name in self.images[0].pasted}

    def _catch(self, name: str) -> Catch:
        rows = [row for image in self.images if (row := image.pasted[name].caught)]
        count = sum(map(len, rows))
        return Catch(
            patches=count,
            detection_rate=sum(map(sum, rows)) / max(count, 1),
            images_alarmed=sum(map(any, rows)) / max(len(rows), 1),
        )
