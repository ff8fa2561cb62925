"""DETR and RT-DETR from transformers: a folder, a hub name, or a model with its processor."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map_only

from aeropatch.detectors.checks import USE_A_FACTORY, class_names, expecting, tried
from aeropatch.detectors.geometry import relative_to_xyxy
from aeropatch.detectors.logits import one_against_rest
from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.pickles import read_checkpoint
from aeropatch.detectors.postprocessing import Postprocessing
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.protocol import NO_NMS, Candidates
from aeropatch.errors import InputError, import_extra

CLASSES = {
    "detr": ("DetrConfig", "DetrForObjectDetection", "DetrImageProcessor"),
    "rt_detr": ("RTDetrConfig", "RTDetrForObjectDetection", "RTDetrImageProcessor"),
    "rt_detr_v2": ("RTDetrV2Config", "RTDetrV2ForObjectDetection", "RTDetrImageProcessor"),
}
"""Named outright, so that no `auto_map` in a folder can point at code."""
WHAT = "a transformers detector that aeropatch can run"
RT_DETR_PIXELS_PER_TOKEN = 1024 / 21


class TransformersNetwork(nn.Module):
    """Rescales and normalizes as `processor` does."""

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__()
        self.model, self.processor = model, processor
        self.is_softmax = model.config.model_type == "detr"
        normalizes = processor.do_normalize
        gain = 255 * (processor.rescale_factor if processor.do_rescale else 1)
        for name, unused in (("image_mean", 0.0), ("image_std", 1.0)):
            values = torch.tensor(getattr(processor, name) if normalizes else unused) / gain
            self.register_buffer(name, values.view(-1, 1, 1), persistent=False)

    def economize(self, dtype: torch.dtype) -> None:
        """The backbone only: boxes are fractions of the image, and bfloat16 has too few digits."""
        backbone = self.model.model.backbone.to(dtype)
        backbone.register_forward_pre_hook(partial(_cast_last, dtype))
        backbone.register_forward_hook(partial(_cast_last, torch.float32))

    def forward(self, images: Tensor) -> Candidates:
        images = (self._large_enough(images.float()) - self.image_mean) / self.image_std  # type: ignore[operator]
        outputs = self.model(pixel_values=images)
        xyxy, logits = relative_to_xyxy(outputs.pred_boxes.float(), images), outputs.logits.float()
        if self.is_softmax:
            return Candidates(xyxy, one_against_rest(logits)[..., :-1])
        return Candidates(xyxy, logits, every_class=True)

    def _large_enough(self, images: Tensor) -> Tensor:
        """RT-DETR picks its queries among the feature maps' cells, so it needs that many."""
        if self.is_softmax:
            return images
        config, (height, width) = self.model.config, images.shape[-2:]
        needed = config.num_queries * RT_DETR_PIXELS_PER_TOKEN
        side = 0 if height * width >= needed else (int(needed**0.5) // 32 + 1) * 32
        rows, columns = config.anchor_image_size or (side, side)
        return functional.pad(images, (0, max(columns - width, 0), 0, max(rows - height, 0)))


def _cast_last(dtype: torch.dtype, module: nn.Module, *values: Any) -> Any:
    """As a hook: casts a module's inputs before it runs, or its outputs after."""
    return tree_map_only(
        Tensor, lambda one: one.to(dtype) if one.is_floating_point() else one, values[-1]
    )


def from_hub(name: str) -> NetworkDetector:
    import_extra("transformers", "transformers")
    try:
        folder = Path(snapshot_download(name, allow_patterns=["*.json", "model*.safetensors"]))
        if not any(folder.glob("model*.safetensors")):
            snapshot_download(name, allow_patterns=["pytorch_model.bin"])
    except Exception as error:  # The hub's errors and its HTTP client's share no other base.
        raise InputError(
            f"{name} is neither a file here nor a model that Hugging Face would serve "
            f"({type(error).__name__}). Check the path, or the name and the connection."
        ) from error
    return from_folder(folder)


def from_folder(folder: Path) -> NetworkDetector:
    with expecting(folder, WHAT), _quiet():
        settings = json.loads((folder / "config.json").read_bytes())
        config_class, model_class, processor_class = _classes(settings.get("model_type"))
        if not any(folder.glob("*processor_config.json")):
            raise InputError(
                f"{folder} has no preprocessor_config.json, so its input size and normalization "
                "are unknown. Save the image processor there with save_pretrained."
            )
        model = _with_weights(
            model_class, config_class.from_dict(_without_kernels(settings)), folder
        )
        return _detector(model, processor_class.from_pretrained(folder, local_files_only=True))


def from_model(model: Any, processor: Any) -> NetworkDetector:
    with expecting(type(model).__name__, WHAT, "Wrap it as a Detector."):
        _classes(model.config.model_type)
        return _detector(copy.deepcopy(model).float(), processor)


def blueprint(network: TransformersNetwork) -> dict[str, Any]:
    """JSON values from which `from_blueprint` builds the network again, without its weights."""
    return {
        "config": json.loads(network.model.config.to_json_string(use_diff=False)),
        "processor": json.loads(network.processor.to_json_string()),
    }


def from_blueprint(values: dict[str, Any]) -> TransformersNetwork:
    config_class, model_class, processor_class = _classes(values["config"]["model_type"])
    with torch.random.fork_rng(devices=[]):
        model = model_class(config_class.from_dict(_without_kernels(values["config"])))
    return TransformersNetwork(model, processor_class.from_dict(values["processor"]))


@contextmanager
def _quiet() -> Iterator[None]:
    """Without the library's progress bar and loading report, whose findings are checked here."""
    logs = import_extra("transformers", "transformers").logging
    verbosity, had_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(verbosity)
        if had_bars:
            logs.enable_progress_bar()


def _classes(model_type: str) -> list[Any]:
    library = import_extra("transformers", "transformers")
    if model_type not in CLASSES:
        raise ValueError(f"its type is {model_type}, not one of {', '.join(CLASSES)}")
    return [getattr(library, name) for name in CLASSES[model_type]]


def _without_kernels(settings: dict[str, Any]) -> dict[str, Any]:
    """An `attn_implementation` may name a hub repository whose code would be fetched and run."""
    return {
        key: _without_kernels(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if "_implementation" not in key
    }


def _with_weights(model_class: Any, config: Any, folder: Path) -> Any:
    options = {"config": config, "dtype": torch.float32, "output_loading_info": True}
    pickled = folder / "pytorch_model.bin"
    try:
        if any(folder.glob("model*.safetensors")) or not pickled.exists():
            options |= {"use_safetensors": True, "local_files_only": True}
            model, report = model_class.from_pretrained(folder, **options)
        else:
            weights = read_checkpoint(pickled)
            model, report = model_class.from_pretrained(None, state_dict=weights, **options)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{folder} has no readable weights: {error} Copy it again.") from error
    # The library would fill these with random numbers and carry on.
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{folder} has no weights for {missing[0]}. {USE_A_FACTORY}")
    return model


def _detector(model: Any, processor: Any) -> NetworkDetector:
    network, config = TransformersNetwork(model, processor), model.config
    names = class_names(config.id2label, config.num_labels)
    after = Postprocessing(top_k=None if network.is_softmax else config.num_queries, clip=False)
    before = _preprocessing(processor, multiple=1 if network.is_softmax else 32)
    return tried(NetworkDetector(network, names, before, NO_NMS, after))


def _preprocessing(processor: Any, multiple: int) -> Preprocessing:
    size, base = processor.size, Preprocessing(multiple=multiple, fill=0, resizer="torchvision")
    if processor.do_pad and processor.pad_size:
        raise ValueError("its processor pads to a fixed size")
    if not processor.do_resize:
        return base
    if size.get("shortest_edge"):
        sides = {"input_size": size["longest_edge"], "short_side": size["shortest_edge"]}
        return base.replace(**sides, rounding="detr")
    if size.get("max_width"):
        sides = {"input_size": size["max_width"], "input_height": size["max_height"]}
        return base.replace(**sides, rounding="down")
    return base.replace(input_size=size["width"], input_height=size["height"], stretch=True)
