"""From what the user names to a defended detector."""

from collections.abc import Sequence
from pathlib import Path

from aeropatch.defenses.defended import Defended, Defense, wrap
from aeropatch.defenses.filters import Jpeg, LocalGradientSmoothing, Median
from aeropatch.defenses.mask import Mask
from aeropatch.defenses.saved import load_mask_model
from aeropatch.detectors import Detector
from aeropatch.errors import InputError

FILTERS: dict[str, type[Jpeg | Median | LocalGradientSmoothing]] = {
    "jpeg": Jpeg,
    "median": Median,
    "lgs": LocalGradientSmoothing,
}
CHOICES = "jpeg[:QUALITY], median[:SIDE], lgs[:STRENGTH[,THRESHOLD]] or mask:MODEL"


def defend(detector: Detector, defenses: Sequence[str | Defense] | str | Defense) -> Defended:
    """The detector behind defenses, which run in order: names such as `jpeg:50`, or functions."""
    listed = [defenses] if isinstance(defenses, str) or callable(defenses) else defenses
    return wrap(detector, [parse_defense(one) if isinstance(one, str) else one for one in listed])


def parse_defense(text: str) -> Defense:
    name, _, argument = text.partition(":")
    name = name.strip().lower()
    if name == "mask":
        return _mask(argument)
    if name not in FILTERS:
        raise InputError(f"No defense {text!r}. Use {CHOICES}.")
    kind = FILTERS[name]
    try:
        numbers = map(float, argument.split(",") if argument else [])
        values = [int(number) if number.is_integer() else number for number in numbers]
        fields = dict(zip(list(kind.model_fields)[: len(values)], values, strict=True))
    except ValueError as error:
        raise InputError(f"Cannot read the defense {text!r}. Use {CHOICES}.") from error
    return kind.parse(fields, f"--defense {text}")


def _mask(argument: str) -> Mask:
    if not argument:
        raise InputError(
            "The mask defense needs a model: --defense mask:MODEL. Make one with "
            "`aeropatch train-mask DATA --detector D --out MODEL`."
        )
    path = Path(argument).expanduser()
    model = load_mask_model(path)
    return Mask(model.segmenter, model.card.paint, f"mask:{path.stem}")
