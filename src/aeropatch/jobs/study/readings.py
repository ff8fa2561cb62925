"""One picture shown to one victim over the test images: the unit that is measured and cached."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from aeropatch.evaluation.measure import Trial, controls
from aeropatch.files import hash_values
from aeropatch.jobs.study.plan import Plan
from aeropatch.patch import Patch
from aeropatch.results.evaluation import CLEAN
from aeropatch.results.study import Cell


@dataclass(frozen=True, eq=False)
class Reading:
    victim: str
    setting: str
    trial: Trial
    condition: str
    """clean, grey, noise or patch."""
    patch: Patch | None
    pass_key: str
    """A hash of what affects any one image's outcome, apart from that image."""
    key: str
    """The same with the test set."""
    clean: "Reading | None" = None


class Readings:
    """Every row of the matrix. Cells with equal keys share one reading, which is made once."""

    def __init__(self, plan: Plan, patches: Mapping[str, Patch]) -> None:
        """A cell whose patch is not among `patches` has no reading."""
        self._plan, self._controls = plan, cache(controls)
        self._baselines: dict[object, list[tuple[Cell, Reading]]] = {}
        self.rows: list[tuple[Cell, Reading | None]] = []
        for cell in plan.cells:
            clean = self._add_baselines(cell, patch := patches.get(cell.patch or ""))
            self.rows.append((cell, self._reading(cell, "patch", patch, clean) if patch else None))
        self.rows += [row for rows in self._baselines.values() for row in rows]

    def distinct(self) -> Iterator[Reading]:
        return iter({reading.key: reading for _, reading in self.rows if reading}.values())

    def _add_baselines(self, cell: Cell, patch: Patch | None) -> Reading:
        """Returns the clean one. Where the outline is searched, each patch has its own controls."""
        place, threat = cell.at("victim", "setting"), self._plan.tested_threat(cell)
        if place not in self._baselines:
            self._baselines[place] = [(_baseline(cell, CLEAN), self._reading(cell, CLEAN))]
        clean = self._baselines[place][0][1]
        shaped = any(piece.free for piece in threat.pieces)
        outline = cell.patch if shaped else None
        if (place, outline) not in self._baselines and (patch or not shaped):
            plain = self._controls(threat, clean.trial.seed, patch if shaped else None)
            self._baselines[place, outline] = [
                (_baseline(cell, name, outline), self._reading(cell, name, control, clean))
                for name, control in plain.items()
            ]
        return clean

    def _reading(
        self, cell: Cell, condition: str, patch: Patch | None = None, clean: Reading | None = None
    ) -> Reading:
        materials, threat = self._plan.materials, self._plan.tested_threat(cell)
        victim, seed = materials.entrants[cell.victim], materials.settings.test_seed
        trial = clean.trial if clean else Trial(victim.detector, victim.tested, threat, seed)
        # A clean image is the same wherever the pieces would lie.
        scenery = threat.model_dump(mode="json", include={"weather", "capture"})
        shown = [threat.fingerprint, patch.fingerprint] if patch else scenery
        target = (victim.tested.label_id, victim.tested.detector_id)
        pass_key = hash_values(victim.record.fingerprint, target, seed, shown)
        key = hash_values(pass_key, condition, materials.test_fingerprint)
        return Reading(cell.victim, cell.setting, trial, condition, patch, pass_key, key, clean)


def _baseline(cell: Cell, name: str, outline: str | None = None) -> Cell:
    shared = {
        key: getattr(cell, key) for key in ("victim", "threat", "area_factor", "test_weather")
    }
    return Cell(source=name, recipe=name, patch=outline, **shared)
