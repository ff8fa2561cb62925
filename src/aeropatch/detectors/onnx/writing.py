"""A detector's network as an ONNX file, checked against the network before it is kept."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from aeropatch.detectors.folding import folded
from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.onnx.layout import CARD_KEY, OnnxCard, encode
from aeropatch.detectors.onnx.reading import OnnxDetector
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.protocol import Candidates
from aeropatch.errors import InputError, import_extra
from aeropatch.files import atomic_path

OPSET = 17
TRACED_SIZE, CHECKED_SIZE = (250, 218), (171, 290)
"""Width and height of images. Odd ones, so that tracing records the padding steps."""
COMPARED_CANDIDATES = 20
SCORE_TOLERANCE, BOX_TOLERANCE_PX = 0.005, 0.5


class _Encoded(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return encode(self.network(images))


def write_onnx(path: Path, detector: NetworkDetector, fixed: bool = False) -> None:
    """One image a run. Height and width are free unless the model or `fixed` settles them."""
    onnx = import_extra("onnx", "onnx")
    preprocessing = _fixed(path, detector.preprocessing) if fixed else detector.preprocessing
    fixed = bool(preprocessing.input_size and (preprocessing.stretch or preprocessing.fixed_canvas))
    # Small images trace and check as well as large ones, where the size is free.
    sizing = preprocessing if fixed else preprocessing.at_size(None)
    traced, checked = (sizing.prepared(_picture(*size))[0] for size in (TRACED_SIZE, CHECKED_SIZE))
    network = folded(detector.network).cpu().to(memory_format=torch.contiguous_format)
    with torch.no_grad():
        expected: Candidates = network(checked)
    card = _card(detector, preprocessing, expected)
    with atomic_path(path) as scratch, _explained(path, fixed):
        model = onnx.load_from_string(_traced(network, traced, card, fixed))
        names = repr(dict(enumerate(card.class_names)))
        onnx.helper.set_model_props(model, {CARD_KEY: card.model_dump_json(), "names": names})
        scratch.write_bytes(model.SerializeToString())
        _compare(OnnxDetector(scratch).run(checked), expected)


def _fixed(path: Path, preprocessing: Preprocessing) -> Preprocessing:
    if preprocessing.input_size is None:
        raise InputError(f"{path}: this model records no input size. Pass --input-size too.")
    return preprocessing.replace(fixed_canvas=True)


def _picture(width: int, height: int) -> Tensor:
    blotches = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(width))
    return functional.interpolate(blotches, (height, width), mode="bilinear")


def _card(detector: NetworkDetector, preprocessing: Preprocessing, sample: Candidates) -> OnnxCard:
    return OnnxCard(
        layout="yolov8" if sample.objectness_logits is None else "yolov5",
        class_names=detector.class_names,
        preprocessing=preprocessing,
        postprocessing=detector.postprocessing,
        nms_iou=detector.nms_iou,
        oriented=sample.angles is not None,
        every_class=sample.every_class,
        class_boxes=sample.class_xyxy is not None,
    )


def _traced(network: nn.Module, images: Tensor, card: OnnxCard, fixed: bool) -> bytes:
    """By tracing, which is how torchvision supports ONNX, and takes seconds rather than minutes."""
    outputs = {"output0": {1 if card.layout == "yolov5" else 2: "candidates"}}
    if card.class_boxes:
        outputs["class_boxes"] = {1: "candidates"}
    free = outputs if fixed else outputs | {"images": {2: "height", 3: "width"}}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _Encoded(network).eval(),
            (images,),
            file,  # type: ignore[arg-type]
            input_names=["images"],
            output_names=list(outputs),
            dynamic_axes=free,
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()


def _compare(exported: Candidates, expected: Candidates) -> None:
    """Each of the best candidates must be there, in any order: runtimes break ties differently."""
    scores, found = expected.scores[0].amax(-1), exported.scores[0].amax(-1)
    best = scores.argsort(descending=True)[:COMPARED_CANDIDATES]
    alike = (scores[best, None] - found).abs() <= SCORE_TOLERANCE
    apart = (expected.xyxy[0, best, None] - exported.xyxy[0]).abs().amax(-1)
    if not (alike & (apart <= BOX_TOLERANCE_PX)).any(-1).all():
        raise RuntimeError("the exported model gives other boxes than the original")


@contextmanager
def _explained(path: Path, fixed: bool) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, TypeError, InputError) as error:
        fix = "Keep this model in PyTorch." if fixed else "Try --fixed-size with --input-size."
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise InputError(f"{path} was not written: {cause}. {fix}") from error
