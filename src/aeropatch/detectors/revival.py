"""Real modules from inert ones, for the libraries whose layers are too many to rebuild here.

Only attributes come from the file. No constructor runs, no hook is kept and no method is replaced,
so the code that runs is the installed `forward` of a layer class.
"""

import importlib
from typing import Any

from torch import nn

from aeropatch.detectors.pickles import Inert

LAYER_PACKAGES = (
    "torch.nn.modules.",
    "torchvision.models.",
    "torchvision.ops.",
    "ultralytics.nn.modules.",
)
HELPERS = ("torchvision.models.detection._utils.", "torchvision.ops.poolers.LevelMapper")
"""Plain classes that hold a torchvision detector's settings."""
FORWARD_VARIANTS = ("forward_fuse", "forward_split")


def revived(module: Inert) -> Any:
    """Raises ValueError for a class that is not a known library's layer."""
    return _revived(module, {})


def _revived(value: Any, made: dict[int, Any]) -> Any:
    if id(value) not in made:
        if isinstance(value, Inert):
            is_wanted = value.is_module or value.pickled_name.startswith(HELPERS)
            made[id(value)] = _instance(value, made) if is_wanted else None
        elif isinstance(value, dict):
            made[id(value)] = {key: _revived(part, made) for key, part in value.items()}
        elif isinstance(value, type):  # Left over from construction, such as `norm_layer`.
            return None
        else:
            return value
    return made[id(value)]


def _instance(inert: Inert, made: dict[int, Any]) -> Any:
    kind = _installed_class(inert)
    instance: Any = object.__new__(kind)
    state = {
        key: _revived(value, made)
        for key, value in inert.state.items()
        if "hook" not in key and not callable(getattr(kind, key, None))
    }
    if not isinstance(instance, nn.Module):
        vars(instance).update(state)
        return instance
    nn.Module.__init__(instance)
    instance.__setstate__(state)
    # Fusing a layer rebinds its `forward`, which is pickled as getattr(layer, name).
    forward = inert.state.get("forward")
    if (
        isinstance(forward, Inert)
        and forward.kind == "getattr"
        and forward.arguments[-1] in FORWARD_VARIANTS
    ):
        instance.forward = getattr(instance, forward.arguments[-1])
    return instance


def _installed_class(inert: Inert) -> type:
    if not inert.pickled_name.startswith(LAYER_PACKAGES):
        raise ValueError(f"it has the custom layer {inert.pickled_name}")
    try:
        kind = getattr(importlib.import_module(inert.pickled_name.rpartition(".")[0]), inert.kind)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"the installed library has no {inert.pickled_name}") from error
    packages = LAYER_PACKAGES if inert.is_module else HELPERS
    if not isinstance(kind, type) or not f"{kind.__module__}.{kind.__name__}".startswith(packages):
        raise ValueError(f"{inert.pickled_name} is not a layer")
    return kind
