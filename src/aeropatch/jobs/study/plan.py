"""From a study's blocks to its cells, and to the searches that they need."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from aeropatch.errors import InputError
from aeropatch.files import hash_values
from aeropatch.jobs.study.materials import Materials
from aeropatch.render.placement import find_sites
from aeropatch.results.study import ALL_BUT, Cell
from aeropatch.search.recipes import SEARCH_VERSION
from aeropatch.settings.search import DEFAULT_SECONDS, SearchSettings, ThreatSettings
from aeropatch.settings.study import Block
from aeropatch.threat import Threat, load_threat

MAX_CELLS = 100_000
Members = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Search:
    key: str
    """A hash of everything that affects the patch."""
    label: str
    members: Members
    settings: SearchSettings

    @property
    def effort(self) -> str:
        steps, seconds = self.settings.steps, self.settings.seconds
        return f"{steps} steps" if steps else f"{seconds:g} s"


class Plan:
    """`cells` are those of searched patches, not yet measured. Their `patch` is a search's key."""

    def __init__(self, materials: Materials) -> None:
        self.materials = materials
        self.threats: dict[str, Threat] = {}
        self.searches: dict[str, Search] = {}
        self._variant = cache(self._make_variant)
        self._search_of = cache(self._make_search)
        cells: dict[object, Cell] = {}
        for block in materials.settings.blocks:
            for cell in self._cells(block):
                if cells.setdefault(cell.apart_from(), cell).patch != cell.patch:
                    raise InputError(
                        f"Two blocks give different seconds or steps to {cell.method} from "
                        f"{cell.source} on {cell.threat}. Keep one of them."
                    )
        if not cells:
            raise InputError(
                "The study has no source. At least one detector must give gradients, and "
                "leave_one_out needs two besides the victim."
            )
        self.cells = list(cells.values())

    def tested_threat(self, cell: Cell) -> Threat:
        return self._variant(cell.threat, cell.area_factor, cell.test_weather)

    def _cells(self, block: Block) -> Iterator[Cell]:
        pairings, threats = self._pairings(block), [self._named(one) for one in block.threats]
        axes = {
            "threat": threats,
            "recipe": block.recipes,
            "goal": block.goals,
            "resolution": block.resolutions or (None,),
            "area_factor": block.area_factors,
            "search_weather": block.search_weather,
            "test_weather": block.test_weather,
        }
        if math.prod(map(len, [pairings, block.seeds, *axes.values()])) > MAX_CELLS:
            raise InputError(f"A block has over {MAX_CELLS:,} cells, the limit. Shorten its lists.")
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            for (source, members, victim), seed in itertools.product(pairings, block.seeds):
                place = {"source": source, "members": members, "victim": victim, "seed": seed}
                yield self._with_search(Cell.parse(point | place, "The study"), block)

    def _pairings(self, block: Block) -> list[tuple[str, Members, str]]:
        able, names = self.materials.white_boxes, list(self.materials.entrants)
        victims, pairings = block.victims or names, []
        for source in able if block.sources is None else block.sources:
            listed = [source] if isinstance(source, str) else source
            members = tuple(name for name in names if name in listed)
            pairings += [(" & ".join(members), members, victim) for victim in victims]
        for victim in victims if block.leave_one_out else ():
            if len(others := tuple(name for name in able if name != victim)) > 1:
                pairings.append((ALL_BUT + victim, others, victim))
        return pairings

    def _named(self, source: str | Threat) -> str:
        threat = load_threat(source)
        if self.threats.setdefault(threat.name, threat).fingerprint != threat.fingerprint:
            raise InputError(f'Two threats are named {threat.name}. Set name = "..." in each.')
        return threat.name

    def _make_variant(self, name: str, area_factor: float, weather: bool) -> Threat:
        settings, threat = self.materials.settings, self.threats[name]
        try:
            threat = threat if area_factor == 1 else threat.resized(area_factor)
        except InputError as error:
            raise InputError(f"area_factors: {area_factor:g} times {name}: {error}") from error
        resolved = ThreatSettings(
            threat=threat,
            object_length=settings.object_length,
            weather=weather,
            capture=settings.capture,
        ).resolved_threat()
        # A threat in metres with no scale would fail every cell, so it is refused here.
        label_id = next(iter(self.materials.entrants.values())).tested.label_id
        samples = self.materials.test.samples
        any(len(find_sites(sample, label_id, resolved)) for sample in samples)
        return resolved

    def _with_search(self, cell: Cell, block: Block) -> Cell:
        self.tested_threat(cell)
        seconds = None if block.steps else block.seconds or DEFAULT_SECONDS
        anywhere = cell.replace(victim="", test_weather=False)
        key, resolution = self._search_of(anywhere, seconds, block.steps)
        return cell.replace(patch=key, resolution=resolution)

    def _make_search(self, cell: Cell, seconds: float | None, steps: int | None) -> tuple[str, int]:
        """Its key and its resolution."""
        materials = self.materials
        threat = self._variant(cell.threat, cell.area_factor, cell.search_weather)
        threat = threat.at_resolution(cell.resolution) if cell.resolution else threat
        resolution = max(max(piece.pixels) for piece in threat.pieces)
        own = {"recipe": cell.recipe, "goal": cell.goal, "seed": cell.seed}
        own |= {"seconds": seconds, "steps": steps}  # type: ignore[dict-item]
        inputs = {"threat": threat, "palette": materials.settings.palette}
        members = [materials.entrants[name] for name in cell.members]
        detectors = [
            (one.record.fingerprint, one.searched.label_id, one.searched.detector_id)
            for one in members
        ]
        key = hash_values(
            SEARCH_VERSION, materials.search_fingerprint, detectors, threat.fingerprint, own
        )
        label = f"{cell.source}, {cell.setting}, {cell.method}, {resolution} px, seed {cell.seed}"
        settings = SearchSettings.parse(own | inputs, "The study")
        self.searches.setdefault(key, Search(key, label, cell.members, settings))
        return key, resolution
