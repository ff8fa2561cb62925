"""An ONNX model as a detector that can be evaluated but not searched."""

import ast
import copy
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from aeropatch.boxes import Boxes
from aeropatch.detectors.checks import USE_A_FACTORY, class_names, expecting
from aeropatch.detectors.identity import Identity, fingerprint
from aeropatch.detectors.onnx.layout import CARD_KEY, CARD_VERSION, Layout, OnnxCard
from aeropatch.detectors.postprocessing import Postprocessing
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.protocol import NMS_IOU, NO_NMS, Candidates
from aeropatch.errors import InputError, import_extra
from aeropatch.files import hash_file

log = logging.getLogger(__name__)

INPUT_TYPES = {"tensor(float)": torch.float32, "tensor(float16)": torch.float16}
TRIAL_SIDE = 320
ERRORS_ONLY = 3


class OnnxDetector:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem
        self._session = _session(path)
        with expecting(path, "an ONNX detector in a layout that aeropatch knows"):
            (self._input,) = self._session.get_inputs()
            _, channels, height, width = self._input.shape
            if isinstance(channels, int) and channels != 3:
                raise ValueError(f"its input of {self._input.shape} is not (batch, 3, H, W)")
            self._fixed = (width, height) if {type(width), type(height)} == {int} else None
            metadata = self._session.get_modelmeta().custom_metadata_map
            is_ours = CARD_KEY in metadata
            self.card = self._own_card(metadata[CARD_KEY]) if is_ours else self._inferred(metadata)

    @property
    def class_names(self) -> Sequence[str]:
        return self.card.class_names

    @property
    def identity(self) -> Identity:
        # A model saved with external data keeps its weights in NAME.onnx.data.
        files = [self.path, self.path.with_name(self.path.name + ".data")]
        hashes = [hash_file(file) for file in files if file.exists()]
        return Identity(name=self.name, fingerprint=fingerprint(hashes, self.card))

    def with_input_size(self, input_size: int | None) -> Self:
        if self._fixed and self._fixed != (input_size, input_size):
            raise InputError(
                f"{self.path} takes only {self._fixed[0]}x{self._fixed[1]} pixels. "
                "Leave out --input-size, or export the model again at that size."
            )
        twin = copy.copy(self)
        twin.card = self.card.replace(preprocessing=self.card.preprocessing.at_size(input_size))
        return twin

    def detect(self, images: Sequence[Tensor], min_score: float) -> list[Boxes]:
        card, found = self.card, []
        for image in images:
            inputs, scale, shift = card.preprocessing.prepared(image[None].cpu())
            candidates = self.run(inputs).moved(scale, shift)
            found.append(card.postprocessing.boxes(candidates, min_score, card.nms_iou, image))
        return found

    def run(self, inputs: Tensor) -> Candidates:
        """For one prepared image, (1, 3, H, W)."""
        return self.card.decode(self._outputs(inputs), inputs)

    def _outputs(self, inputs: Tensor) -> list[Tensor]:
        batch = self._input.shape[0]
        inputs = inputs.expand(batch if isinstance(batch, int) else 1, -1, -1, -1)
        feed = inputs.detach().to(INPUT_TYPES[self._input.type]).contiguous().numpy()
        try:
            outputs = self._session.run(None, {self._input.name: feed})
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise InputError(
                f"{self.path} failed on an input of {feed.shape}: {error}. Try --input-size."
            ) from error
        return [torch.from_numpy(output)[:1].float() for output in outputs]

    def _own_card(self, text: str) -> OnnxCard:
        values = json.loads(text)
        if values["format_version"] > CARD_VERSION:
            raise InputError(f"{self.path} was exported by a newer aeropatch. Upgrade to read it.")
        return OnnxCard.parse(values, self.path)

    def _inferred(self, metadata: dict[str, str]) -> OnnxCard:
        """From what YOLOv5's and ultralytics' exporters record, and the output's shape."""
        if metadata.get("task", "detect") not in ("detect", "obb"):
            raise InputError(f"{self.path} is a {metadata['task']} model. {USE_A_FACTORY}")
        width, height = self._fixed or (TRIAL_SIDE, TRIAL_SIDE)
        trial = torch.full((1, 3, height, width), 0.5)
        outputs = self._outputs(trial)
        _, rows, columns = outputs[0].shape
        layout, oriented = _layout(metadata, rows, columns), metadata.get("task") == "obb"
        names = _literal(metadata, "names")
        if not names:
            log.warning("Classes are numbered, since %s records no names.", self.path)
        count = len(names or ()) or (columns - 5 if layout == "yolov5" else rows - 4)
        card = OnnxCard(
            layout=layout,
            class_names=tuple(class_names(names, count)),
            preprocessing=self._preprocessing(metadata, stretch=layout == "rtdetr"),
            postprocessing=Postprocessing(gaussian_nms=oriented, clip=layout != "rtdetr"),
            nms_iou=NO_NMS if layout in ("final", "rtdetr") else NMS_IOU,
            oriented=oriented,
        )
        if card.decode(outputs, trial).scores.isnan().any():
            raise ValueError("its scores are not between 0 and 1")
        return card

    def _preprocessing(self, metadata: dict[str, str], stretch: bool) -> Preprocessing:
        width, height = self._fixed or (_literal(metadata, "imgsz") or [None, None])[::-1]
        return Preprocessing(
            input_size=width,
            input_height=height,
            stretch=stretch,
            resizer="opencv",
            multiple=1 if self._fixed else max(int(metadata.get("stride", 32)), 32),
            centered=width is not None,
            fixed_canvas=self._fixed is not None,
        )


def _layout(metadata: dict[str, str], rows: int, columns: int) -> Layout:
    if (
        metadata.get("head") == "RTDETRDecoder"
        or "RT-DETR" in metadata.get("description", "").upper()
    ):
        return "rtdetr"
    if metadata.get("end2end") == "True" or (_literal(metadata, "args") or {}).get("nms"):
        return "final"
    if "task" in metadata or rows < columns:
        return "yolov8"
    if columns == 6 and rows == 300:
        raise ValueError("its output looks like final boxes, but its metadata has been removed")
    return "yolov5"


def _literal(metadata: dict[str, str], key: str) -> Any:
    try:
        return ast.literal_eval(metadata.get(key, "None"))
    except (SyntaxError, MemoryError) as error:
        raise ValueError(f"its recorded {key} cannot be read") from error


def _session(path: Path) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = ERRORS_ONLY
    # Idle threads that spin would starve PyTorch's between two images.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    wanted = ["CUDAExecutionProvider"] * torch.cuda.is_available() + ["CPUExecutionProvider"]
    providers = [name for name in wanted if name in runtime.get_available_providers()]
    try:
        return runtime.InferenceSession(path, options, providers=providers)
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise InputError(f"{path} is not a usable ONNX model: {error} Export it again.") from error
