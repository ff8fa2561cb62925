"""What the adversary may do: where pieces lie, how large they are, and under what conditions."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from aeropatch.errors import InputError
from aeropatch.files import hash_file, hash_values
from aeropatch.schema import Record, read_toml

MAX_PIECE_SIDE_PX = 4096
Weather = Literal["none", "bright-sun", "dim-sun", "snow", "rain", "fog", "leaves"]
ALL_WEATHER: tuple[Weather, ...] = get_args(Weather)


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound comes first")
    return bounds


def _within(lowest: float, highest: float) -> AfterValidator:
    def check(bounds: tuple[float, float]) -> tuple[float, float]:
        if bounds[0] < lowest or bounds[1] > highest:
            raise ValueError(f"must lie between {lowest} and {highest}")
        return bounds

    return AfterValidator(check)


Span = Annotated[tuple[float, float], AfterValidator(_ordered)]
Side = Annotated[int, Field(ge=1, le=MAX_PIECE_SIDE_PX)]


class Piece(Record):
    """One printed rectangle. Its x axis is its picture's width."""

    name: str = "patch"
    area_share: Annotated[float, Field(gt=0, le=4)] | None = None
    """Its area as a share of the object's box."""
    size_m: tuple[PositiveFloat, PositiveFloat] | None = None
    """Or its width and height in metres."""
    pixels: tuple[Side, Side] = (50, 50)
    """Width and height of the picture that is searched."""
    offset: tuple[float, float] = (0, 0)
    """Its center's x, y from the object's, in box widths and heights."""
    offset_m: tuple[float, float] = (0, 0)
    """Added to `offset`, in metres."""
    angle_deg: float = 0
    """Clockwise."""
    mask: Path | None = None
    """A picture that gives the piece its shape: transparent or black is cut away."""
    free: Literal["position", "shape"] | None = None
    """Treat the rectangle as an allowed region, and search where in it to print."""
    fill: Annotated[float, Field(gt=0, le=1)] = 1
    """The share of a `free` piece's region that is printed."""

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if (self.area_share is None) == (self.size_m is None):
            raise ValueError("give a piece either area_share or size_m")
        if (self.free is None) != (self.fill == 1):
            raise ValueError("free and a fill below 1 go together")
        if self.free and self.mask:
            raise ValueError("give a piece either free or a mask")
        return self


class Variation(Record):
    """Ranges drawn anew for every object. The defaults are the reference protocol's."""

    rotation_deg: Annotated[float, Field(ge=0, le=180)] = 20
    scale: Annotated[Span, _within(0.1, 10)] = (1, 1)
    contrast: Annotated[Span, _within(0, 10)] = (0.8, 1.2)
    brightness: NonNegativeFloat = 0.1
    noise: NonNegativeFloat = 0.1


class Capture(Record):
    """Ranges of the print-and-capture model, each drawn uniformly for every image."""

    gamut: Annotated[Span, _within(0, 1)] = (0.5, 1)
    """How far colours shrink towards what ink on paper shows."""
    placement_error: Annotated[Span, _within(0, 1)] = (0, 0.04)
    """The pieces' distance from their intended place, in object sizes."""
    view_angle_deg: Annotated[Span, _within(0, 70)] = (0, 20)
    altitude: Annotated[Span, _within(0.5, 8)] = (0.9, 1.15)
    """A multiple of the altitude of the images."""
    optical_blur_px: Annotated[Span, _within(0, 16)] = (0, 0.7)
    motion_blur_px: Annotated[Span, _within(0, 64)] = (0, 2)
    shadow: Annotated[Span, _within(0, 1)] = (0, 0.3)
    exposure_ev: Annotated[Span, _within(-4, 4)] = (-0.3, 0.3)
    sensor_noise: Annotated[Span, _within(0, 1)] = (0, 0.02)
    jpeg_quality: Annotated[Span, _within(1, 100)] = (70, 100)

    @classmethod
    def ideal(cls, **fixed: float) -> Self:
        """A perfect printer and camera, but for the `fixed` values."""
        perfect = dict.fromkeys(cls.model_fields, 0.0) | {"altitude": 1.0, "jpeg_quality": 100.0}
        return cls.parse({axis: (v, v) for axis, v in (perfect | fixed).items()}, "capture")


class Threat(Record):
    """Holds no optimiser settings."""

    name: str = "custom"
    pieces: Annotated[tuple[Piece, ...], Field(min_length=1, max_length=64)]
    follow_heading: bool = False
    """Measure x along the object's length and y across it, instead of along the image's axes."""
    rigid: bool = False
    """Turn all pieces together about the object's center, instead of each about its own."""
    avoid_neighbors: bool = False
    """Leave an object unpatched where a piece would cover another."""
    object_length_m: PositiveFloat | None = None
    """Gives the scale where the ground resolution is unknown."""
    variation: Variation = Variation()
    weather: tuple[Weather, ...] = ()
    """One is drawn for each image."""
    capture: Capture | None = None
    palette: Path | None = None
    """Only these colours may be printed."""
    resemble: Path | None = None
    """A picture that the patch must stay near."""
    max_change: Annotated[float, Field(gt=0, le=1)] = 0.15
    """How far each channel may stray from `resemble`."""

    @model_validator(mode="after")
    def _has_one_look(self) -> Self:
        if self.palette and self.resemble:
            raise ValueError("give a threat either palette or resemble")
        return self

    @property
    def fingerprint(self) -> str:
        """Changes with any setting, and with the contents of the files that it names."""
        files = [self.palette, self.resemble, *(piece.mask for piece in self.pieces)]
        contents = [hash_file(path) if path and path.is_file() else None for path in files]
        return hash_values(self.model_dump(mode="json"), contents)

    @property
    def in_metres(self) -> bool:
        return any(piece.size_m or any(piece.offset_m) for piece in self.pieces)

    def resized(self, area_factor: float) -> Self:
        """The same layout with every piece's area multiplied."""
        side = area_factor**0.5
        pieces = [
            piece.replace(size_m=(piece.size_m[0] * side, piece.size_m[1] * side))
            if piece.size_m
            else piece.replace(area_share=(piece.area_share or 0) * area_factor)
            for piece in self.pieces
        ]
        return self.replace(pieces=pieces)

    def at_resolution(self, longer_side_px: int) -> Self:
        """The same layout with every piece's picture resized."""
        pieces = []
        for piece in self.pieces:
            factor = longer_side_px / max(piece.pixels)
            pieces.append(piece.replace(pixels=[max(round(s * factor), 1) for s in piece.pixels]))
        return self.replace(pieces=pieces)


def _strip(name: str, **placement: object) -> Piece:
    return Piece.parse({"name": name, "size_m": (3.2, 0.2), "pixels": (400, 25), **placement}, name)


_NEAR_TRUE_SIZE = Variation(scale=(0.95, 1.05))
THREATS = {
    "on": Threat(name="on", pieces=(Piece(area_share=0.08),)),
    "beside": Threat(name="beside", pieces=(Piece(area_share=0.32, offset=(0, -1 / 1.25)),)),
    "on-anywhere": Threat(
        name="on-anywhere",
        pieces=(Piece(area_share=0.72, pixels=(150, 150), free="position", fill=1 / 9),),
    ),
    "on-shaped": Threat(
        name="on-shaped",
        pieces=(Piece(area_share=0.32, pixels=(100, 100), free="shape", fill=0.25),),
    ),
    "roof": Threat(
        name="roof",
        pieces=(Piece(name="roof", size_m=(1.189, 0.841), pixels=(200, 160)),),
        follow_heading=True,
        variation=_NEAR_TRUE_SIZE,
    ),
    "around": Threat(
        name="around",
        pieces=(
            _strip("left", offset=(0, -0.5), offset_m=(0, -0.6)),
            _strip("right", offset=(0, 0.5), offset_m=(0, 0.6)),
            _strip("end", offset=(0.5, 0), offset_m=(0.6, 0), angle_deg=90),
        ),
        follow_heading=True,
        rigid=True,
        avoid_neighbors=True,
        variation=_NEAR_TRUE_SIZE,
    ),
}


def load_threat(source: Threat | Path | str) -> Threat:
    """A built-in threat by name, or a TOML file, which may start from one with `base`."""
    if isinstance(source, Threat):
        return source
    if source in THREATS:
        return THREATS[str(source)]
    path = Path(source)
    if not path.is_file():
        raise InputError(f"No threat {source}. Use {', '.join(THREATS)} or a TOML file.")
    values = read_toml(path)
    base = values.pop("base", None)
    if base is not None and str(base) not in THREATS:
        raise InputError(f"{path}: base is {base!r}. Use one of {', '.join(THREATS)}.")
    inherited = THREATS[base].model_dump() if base else {}
    if isinstance(values.get("variation"), dict):
        values["variation"] = inherited.get("variation", {}) | values["variation"]
    threat = Threat.parse(inherited | {"name": path.stem} | values, path)

    def located(named: Path | None) -> Path | None:
        found = named and (path.parent / str(named).replace("\\", "/")).resolve()
        if found and not found.is_file():
            raise InputError(f"{path} names {named}, but {found} does not exist.")
        return found

    return threat.replace(
        pieces=[piece.replace(mask=located(piece.mask)) for piece in threat.pieces],
        palette=located(threat.palette),
        resemble=located(threat.resemble),
    )
