"""The saved record of a study. Its report and every export derive from it alone."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, Literal

from aeropatch.detectors.identity import Identity
from aeropatch.metrics.bootstrap import Estimate, Packed
from aeropatch.metrics.figures import Figures, Metric, damage
from aeropatch.metrics.outcomes import Outcome
from aeropatch.patch import Snapshot
from aeropatch.results.evaluation import CLEAN, CONTROLS, Example, ImageRecord
from aeropatch.results.storage import Results
from aeropatch.schema import Record
from aeropatch.threat import Threat

METRICS: tuple[Metric, ...] = ("ap50", "ap50_vs_clean", "hidden", "aorr")
ALL_BUT = "all but "
BASELINES = (CLEAN, *CONTROLS)
MATRIX_FILE, MARKDOWN_FILE, LATEX_FILE = "matrix.csv", "tables.md", "tables.tex"
FIGURES_FOLDER = "figures"
EXPORTS = (MATRIX_FILE, MARKDOWN_FILE, LATEX_FILE, FIGURES_FOLDER)
Access = Literal["white-box", "transfer", "baseline"]


class Case(Record):
    """An example, with only the objects and detections that lie in its picture."""

    example: Example
    image: ImageRecord
    outcomes: dict[str, Outcome]


class Measurement(Record):
    figures: Figures
    resamples: dict[Metric, Packed]
    precisions: dict[Metric, Packed]
    """The P-R curve of each kind of AP."""
    cases: tuple[Case, ...] = ()
    warnings: tuple[str, ...] = ()


class Axes(Record):
    """Where a cell lies. In a baseline, `source` and `recipe` are clean, grey or noise."""

    source: str
    victim: str
    threat: str
    recipe: str
    goal: str | None = None
    resolution: int | None = None
    area_factor: float = 1
    search_weather: bool = False
    test_weather: bool = False
    seed: int | None = None

    def at(self, *axes: str) -> tuple[Hashable, ...]:
        return tuple(getattr(self, axis) for axis in axes)

    def apart_from(self, *axes: str) -> tuple[Hashable, ...]:
        return self.at(*(axis for axis in Axes.model_fields if axis not in axes))

    @property
    def method(self) -> str:
        """The recipe, with whatever else sets its search apart."""
        goal = " (hide)" if self.goal == "hide" else ""
        return f"{self.recipe}{goal}{' +W' if self.search_weather else ''}"

    @property
    def setting(self) -> str:
        """What the victim faces, whichever patch is used."""
        size = "" if self.area_factor == 1 else f" at {self.area_factor:g}x area"
        return f"{self.threat}{size}{' in weather' if self.test_weather else ''}"


class Cell(Axes):
    members: tuple[str, ...] = ()
    """The detectors that its patch was searched on."""
    patch: str | None = None
    """A key of the study's `patches`: its own, or the one whose outline a control takes."""
    measurement: Measurement | None = None
    failure: str | None = None

    @property
    def access(self) -> Access:
        if not self.members:
            return "baseline"
        return "white-box" if self.victim in self.members else "transfer"

    @property
    def left_out(self) -> bool:
        """Whether its source is the leave-one-out ensemble of its victim."""
        return len(self.members) > 1 and self.source == ALL_BUT + self.victim

    def estimate(self, metric: Metric) -> Estimate:
        assert self.measurement is not None
        figures, resamples = self.measurement.figures, self.measurement.resamples
        return Estimate(getattr(figures, metric), resamples[metric])

    def damage(self, metric: Metric) -> float:
        return damage(metric, self.estimate(metric).value)


class StudyPatch(Record):
    file: str
    """Its name in the study's patches folder."""
    picture: str
    """A PNG in base64, shrunk if it was large."""
    effort: str
    steps: int
    seconds: float
    history: tuple[Snapshot, ...]
    """Only a few keep their thumbnail, which is a JPEG here."""


class StudiedDetector(Identity):
    family: str | None
    defense: tuple[str, ...]
    classes: tuple[str, ...]
    target_id: int


class Study(Results):
    kind: Literal["study"] = "study"
    fingerprint: str
    """A hash of the settings and of every input's contents."""
    title: str
    metric: Metric
    target: str
    data: str
    images: int
    scenes: int
    objects: int
    hardware: str
    settings: dict[str, Any]
    detectors: dict[str, StudiedDetector]
    threats: dict[str, Threat]
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    patches: dict[str, StudyPatch]
    cells: tuple[Cell, ...]

    @cached_property
    def attacks(self) -> list[Cell]:
        """The measured cells of searched patches."""
        return [cell for cell in self.cells if cell.members and cell.measurement]

    @property
    def failed(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.failure]

    def baselines(self, cell: Cell) -> list[Cell]:
        """Clean, grey and noise, for the same victim under the same draws."""
        alike = self._baselines.get(cell.at("victim", "setting"), [])
        return [other for other in alike if other.patch in (None, cell.patch)]

    def stronger_control(self, cell: Cell, metric: Metric) -> Cell | None:
        controls = [c for c in self.baselines(cell) if c.source in CONTROLS and c.measurement]
        return max(controls, key=lambda control: control.damage(metric), default=None)

    def gain(self, cell: Cell, metric: Metric) -> Estimate | None:
        """A patch's damage beyond that of the stronger control."""
        control = self.stronger_control(cell, metric) if cell.members and cell.measurement else None
        if control is None:
            return None
        return cell.estimate(metric).minus(control.estimate(metric)).as_damage(metric)

    @cached_property
    def _baselines(self) -> dict[tuple[Hashable, ...], list[Cell]]:
        return grouped((cell for cell in self.cells if not cell.members), "victim", "setting")


def grouped(cells: Iterable[Cell], *axes: str) -> dict[tuple[Any, ...], list[Cell]]:
    """By their values on some axes, in order of first appearance."""
    groups: dict[tuple[Any, ...], list[Cell]] = {}
    for cell in cells:
        groups.setdefault(cell.at(*axes), []).append(cell)
    return groups
