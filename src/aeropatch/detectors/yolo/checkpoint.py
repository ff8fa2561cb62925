"""Checkpoints of the original YOLOv5 and YOLOv3 repositories, read without their code.

The architecture comes from the pickled modules themselves. Their YAML holds Python expressions,
and is never looked at.
"""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from aeropatch.detectors.checks import class_names, expecting, tried
from aeropatch.detectors.network import NetworkDetector, Preprocessing
from aeropatch.detectors.pickles import Inert
from aeropatch.detectors.yolo.network import YoloNetwork
from aeropatch.detectors.yolo.spec import Layer, Level, YoloSpec

ACTIVATIONS = {
    "SiLU": "silu",
    "LeakyReLU": "leaky",
    "Hardswish": "hardswish",
    "Mish": "mish",
    "ReLU": "relu",
    "Identity": "linear",
}
COMPARED = ("stride", "padding", "dilation", "groups", "eps", "negative_slope", "add")


def yolov5_detector(path: Path, checkpoint: dict[str, Any], model: Inert) -> NetworkDetector:
    """`model` is the checkpoint's pickled network."""
    with expecting(path, "a standard YOLOv5 or YOLOv3 detector"):
        network = YoloNetwork(_spec(model))
        network.load_state_dict(own_weights(model))
        _check_same_settings(model, network)
        size = _recorded_size(checkpoint)
        preprocessing = Preprocessing(
            input_size=size,
            multiple=max(32, *network.strides),
            centered=bool(size),
            resizer="opencv",
        )
        names = class_names(model.get("names"), network.spec.class_count)
        return tried(NetworkDetector(network, names, preprocessing))


def own_weights(model: Inert) -> dict[str, Tensor]:
    """The pickled model's own tensors, under the names that `YoloNetwork` gives them."""
    return {
        _own_name(model, name): tensor
        for name, tensor in model.state_dict().items()
        if name.startswith("model.") and not name.endswith((".anchors", ".anchor_grid"))
    }


def _own_name(model: Inert, name: str) -> str:
    head = f"model.{len(model['model'].children) - 1}.m."
    if name.startswith(head):
        return "heads." + name.removeprefix(head)
    return "layers." + name.removeprefix("model.")


def _recorded_size(checkpoint: dict[str, Any]) -> int | None:
    options = checkpoint.get("opt") or {}
    options = options.state if isinstance(options, Inert) else options
    size = options.get("imgsz") or options.get("img_size")
    return max(size) if isinstance(size, list | tuple) else size


def _spec(model: Inert) -> YoloSpec:
    *body, head = model["model"].children.values()
    if head.kind != "Detect":
        raise ValueError(f"it ends in {head.kind}, not Detect")
    strides = [int(stride) for stride in head["stride"]]
    # Releases up to 5.0 decode with this buffer, in pixels; later ones recompute it.
    anchors = head.state["_buffers"].get("anchor_grid")
    if anchors is None:
        anchors = head["anchors"].float() * head["stride"].view(-1, 1, 1)
    levels = [
        Level(source=source % len(body), stride=stride, anchors=sizes.reshape(-1, 2).tolist())
        for source, stride, sizes in zip(head["f"], strides, anchors, strict=True)
    ]
    norms = [part for _, part in model.named_modules() if part.kind == "BatchNorm2d"]
    return YoloSpec(
        layers=tuple(map(_layer, body)),
        levels=tuple(levels),
        class_count=head["nc"],
        norm_eps=norms[0]["eps"] if norms else 1e-3,
    )


def _layer(block: Inert) -> Layer:
    sources = [block["f"]] if isinstance(block["f"], int) else block["f"]
    fields = _weighted_fields(block) if block.state_dict() else _plain_fields(block)
    return Layer.model_validate({"sources": sources, **fields})


def _weighted_fields(block: Inert) -> dict[str, Any]:
    match block.kind:
        case "Conv" | "DWConv":
            return {"kind": "conv", **_style(block), **_geometry(block["conv"])}
        case "Focus":
            return {"kind": "focus", **_style(block["conv"]), **_geometry(block["conv"]["conv"])}
        case "Bottleneck":
            return {"kind": "bottleneck", **_style(block["cv2"]), "shortcut": block["add"]}
        case "Sequential" if block["0"].kind == "Bottleneck":
            last = list(block.children.values())[-1]
            return _weighted_fields(last) | {"depth": len(block.children)}
        case "C3" | "BottleneckCSP":
            kind, output = ("c3", "cv3") if block.kind == "C3" else ("csp", "cv4")
            inner = {"depth": len(block["m"].children), "shortcut": block["m"]["0"]["add"]}
            return {"kind": kind, **_style(block[output]), **inner}
        case "SPP" | "SPPF":
            pools = [pool["kernel_size"] for pool in block["m"].children.values() or [block["m"]]]
            return {"kind": block.kind.lower(), **_style(block["cv2"]), "pools": pools}
    raise ValueError(f"it has a {block.kind} block")


def _plain_fields(block: Inert) -> dict[str, Any]:
    match block.kind:
        case "Concat" if block["d"] == 1:
            return {"kind": "concat"}
        case "Upsample" if block["mode"] == "nearest":
            return {"kind": "upsample", "stride": block["scale_factor"]}
        case "ZeroPad2d" if tuple(block["padding"]) == (0, 1, 0, 1):
            return {"kind": "pad"}
        case "MaxPool2d":
            window = {"kernel": block["kernel_size"], "stride": block["stride"]}
            return {"kind": "maxpool", **window, "padding": block["padding"]}
    raise ValueError(f"it has a {block.kind} block")


def _style(conv: Inert) -> dict[str, Any]:
    if conv["act"].kind not in ACTIVATIONS:
        raise ValueError(f"it has the activation {conv['act'].kind}")
    return {
        "channels": len(conv["conv"]["weight"]),
        "activation": ACTIVATIONS[conv["act"].kind],
        "norm": conv.get("bn") is not None,
    }


def _geometry(conv: Inert) -> dict[str, Any]:
    sides = {"kernel": conv["kernel_size"], "stride": conv["stride"], "padding": conv["padding"]}
    return {name: pair[0] for name, pair in sides.items()} | {"groups": conv["groups"]}


def _check_same_settings(model: Inert, network: nn.Module) -> None:
    """Forks alter blocks under the same names, and weights that fit do not prove they did not."""
    built = dict(network.named_modules())
    for prefix, theirs in model.named_modules():
        ours = built.get(_own_name(model, prefix).rstrip("."))
        if ours is None:
            continue
        same = all(theirs.get(key, value) == value for key, value in _settings(ours))
        if not same or (prefix.endswith(".act.") and theirs.kind != type(ours).__name__):
            raise ValueError(f"{prefix}{theirs.kind} has unusual settings")


def _settings(module: nn.Module) -> list[tuple[str, object]]:
    return [(key, getattr(module, key)) for key in COMPARED if hasattr(module, key)]
