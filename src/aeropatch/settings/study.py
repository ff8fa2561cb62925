"""A study file: the data, the detectors, and blocks of axes whose products are run."""

import os
import re
from collections import Counter
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from aeropatch.errors import InputError
from aeropatch.schema import Record, read_toml
from aeropatch.settings.inputs import BUILTIN, InputSettings, InputSize, Seed
from aeropatch.settings.search import Effort, Goal, RecipeName
from aeropatch.threat import THREATS, Threat

RESERVED_NAMES = ("clean", "grey", "noise")
_FILLED = Field(min_length=1)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_FACTORY = re.compile(r"(?P<module>.+\.py|[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)(\+(?P<tuned>.+))?")
_WEIGHTS = re.compile(r".*\.(pt|pth|bin|ckpt|onnx|weights|cfg|safetensors)", re.IGNORECASE)


class StudyDetector(Record):
    """One of `detectors`. Plain text stands for its `path`."""

    path: Annotated[str, _FILLED]
    """A weights file, a model folder, a hub name, module:factory, or builtin."""
    name: Annotated[str, _FILLED] | None = None
    """Default: the file's stem or the factory's name."""
    family: str | None = None
    """Detectors of one family count as similar when transfer is compared."""
    target: str | None = None
    input_size: InputSize | None = None
    defense: tuple[str, ...] | None = None
    """These three default to the study's."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, values: object) -> object:
        return {"path": str(values)} if isinstance(values, str | Path) else values

    def label(self, path_parts: int) -> str:
        # A Windows path takes either kind of slash.
        factory, path = _FACTORY.fullmatch(self.path), PureWindowsPath(self.path)
        stem = path.stem if _WEIGHTS.fullmatch(self.path) else path.name
        stem = factory["name"] if factory and not factory["tuned"] else stem
        folders = path.parts[-path_parts:-1]
        defenses = ["mask" if one.startswith("mask:") else one for one in self.defense or ()]
        return self.name or "+".join(["/".join([*folders, stem]), *defenses])


class Block(Effort):
    """Every combination of these is run."""

    sources: tuple[str | Annotated[tuple[str, ...], _FILLED], ...] | None = None
    """Detectors' names; a list of names is an ensemble. Default: each that gives gradients."""
    victims: Annotated[tuple[str, ...], _FILLED] | None = None
    """Default: every detector."""
    leave_one_out: bool = False
    """Also, for each victim, an ensemble of all the other detectors that give gradients."""
    threats: Annotated[tuple[str | Threat, ...], _FILLED] = ("on",)
    recipes: Annotated[tuple[RecipeName, ...], _FILLED] = ("search",)
    goals: Annotated[tuple[Goal, ...], _FILLED] = ("ap",)
    resolutions: tuple[Annotated[int, Field(ge=2, le=4096)], ...] = ()
    """Pixels along each piece's longer side. Default: the threat's."""
    area_factors: Annotated[tuple[PositiveFloat, ...], _FILLED] = (1.0,)
    """Multiples of the threat's area."""
    search_weather: Annotated[tuple[bool, ...], _FILLED] = (False,)
    test_weather: Annotated[tuple[bool, ...], _FILLED] = (False,)
    seeds: Annotated[tuple[Seed, ...], _FILLED] = (0,)
    """Of the searches."""


class StudySettings(Block, InputSettings):
    """The top level is itself the first block."""

    title: str = "Study"
    train: Path
    val: Path | None = None
    """Default: the validation split of `train`, else a part of it."""
    test: Path | None = None
    """Default: the test split of `train`, else a part of it."""
    detectors: Annotated[tuple[StudyDetector, ...], _FILLED]
    also: tuple[Block, ...] = ()
    """More blocks. What one leaves out, it takes from the top level."""
    metric: Literal["ap50", "hidden", "aorr"] = "ap50"
    """What the headline, the figures and the comparisons show."""
    truth: Literal["labels", "detections"] = "labels"
    """detections: that AP takes each victim's clean detections as truth, as AP-PA does."""
    defense: tuple[str, ...] = ()
    object_length: PositiveFloat | None = None
    capture: bool = False
    palette: Path | None = None
    test_seed: Seed = 0
    """Seeds the evaluation's draws, which every cell shares."""
    test_images: PositiveInt | None = None
    """Measure on only this many evenly spaced test images."""

    @property
    def named_detectors(self) -> dict[str, StudyDetector]:
        """Files with one stem, such as best.pt, are told apart by their folders."""
        depths = [1] * len(self.detectors)
        for _ in range(8):
            names = [one.label(depth) for one, depth in zip(self.detectors, depths, strict=True)]
            counts = Counter([*names, *RESERVED_NAMES])
            if max(counts.values()) == 1:
                return dict(zip(names, self.detectors, strict=True))
            depths = [d + (counts[name] > 1) for d, name in zip(depths, names, strict=True)]
        raise ValueError(
            f"detectors: the name {counts.most_common(1)[0][0]!r} is taken. "
            'Give each its own, as { name = "...", path = "..." }'
        )

    @property
    def blocks(self) -> list[Block]:
        shared = {key: getattr(self, key) for key in Block.model_fields}
        blocks = [Block(**shared)]
        for block in self.also:
            own = {key: getattr(block, key) for key in block.model_fields_set}
            effort = {"seconds": None, "steps": None} if block.seconds or block.steps else {}
            blocks.append(Block(**(shared | effort | own)))
        return blocks

    def with_effort(self, effort: Effort) -> Self:
        """With this for every search, if it states any."""
        if not (effort.seconds or effort.steps):
            return self
        return self.replace(**dict(effort), also=[one.replace(**dict(effort)) for one in self.also])

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        known = self.named_detectors
        blocks: tuple[Block, ...] = (self, *self.also)
        for block in blocks:
            ensembles = ([one] if isinstance(one, str) else one for one in block.sources or ())
            named = [*(name for names in ensembles for name in names), *(block.victims or ())]
            if unknown := [name for name in named if name not in known]:
                raise ValueError(f"no detector is named {unknown[0]!r}. Use {', '.join(known)}")
        return self


def load_study(source: StudySettings | Path | str) -> StudySettings:
    """Paths in a file are relative to it, and may use ~ and ${VARIABLE}."""
    if isinstance(source, StudySettings):
        return source
    path = Path(source)
    written = StudySettings.parse({"title": path.stem} | read_toml(path), path)
    return StudySettings.parse(_Locator(path).study(written), path)


class _Locator:
    def __init__(self, file: Path) -> None:
        self._file = file

    def study(self, written: StudySettings) -> dict[str, Any]:
        values = self._block(written)
        paths = [key for key in ("train", "val", "test", "palette") if values.get(key)]
        return values | {
            **{key: self._path(values[key]) for key in paths},
            "detectors": [self._detector(*pair) for pair in written.named_detectors.items()],
            "defense": self._defenses(written.defense),
            "also": [self._block(block) for block in written.also],
        }

    def _block(self, block: Block) -> dict[str, Any]:
        values = {key: getattr(block, key) for key in block.model_fields_set}
        if "threats" in values:
            values["threats"] = [
                str(self._path(one)) if isinstance(one, str) and one not in THREATS else one
                for one in block.threats
            ]
        return values

    def _detector(self, name: str, detector: StudyDetector) -> StudyDetector:
        defense = detector.defense and self._defenses(detector.defense)
        return detector.replace(name=name, path=self._model(detector.path), defense=defense)

    def _model(self, written: str) -> str:
        text, path = self._expanded(written), self._path(written)
        if not path.exists() and (factory := _FACTORY.fullmatch(text)):
            module, tuned = factory["module"], factory["tuned"]
            located = self._path(module) if module.endswith(".py") else module
            return f"{located}:{factory['name']}" + (f"+{self._path(tuned)}" if tuned else "")
        on_hub = text.count("/") == 1 and not (path.parent.is_dir() or _WEIGHTS.fullmatch(text))
        return text if on_hub or text == BUILTIN else str(path)

    def _defenses(self, names: tuple[str, ...]) -> list[str]:
        return [
            f"mask:{self._path(name.removeprefix('mask:'))}" if name.startswith("mask:") else name
            for name in names
        ]

    def _path(self, written: Path | str) -> Path:
        path = Path(self._expanded(str(written)).replace("\\", "/")).expanduser()
        return Path(os.path.normpath(self._file.resolve().parent / path))

    def _expanded(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            if not os.environ.get(match[1]):
                raise InputError(f"{self._file} uses {match[0]}. Set {match[1]} to that folder.")
            # A relative value was typed where the command runs, not where the file lies.
            found = os.environ[match[1]]
            return (
                str(Path(found).resolve()) if not match.start() and Path(found).exists() else found
            )

        return _VARIABLE.sub(value, text)
