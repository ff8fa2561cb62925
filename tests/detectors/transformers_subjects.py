"""Small DETR and RT-DETR folders saved by transformers, and their processors' detections."""

import pytest
import torch

from aeropatch.boxes import Boxes
from tests.detectors.subjects import (
    MIN_SCORE,
    NAMES,
    Subject,
    as_bytes,
    calibrate,
    calibration_batch,
)

SHARED = {
    "id2label": dict(enumerate(NAMES)),
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
}
RESNET = {
    "embedding_size": 8,
    "hidden_sizes": [8, 16, 16, 32],
    "depths": [1] * 4,
    "layer_type": "basic",
}


def detr(library):
    # With 8 inputs, the weight gradient of a strided 1x1 convolution crashes torch 2.14 on a CPU.
    wider = RESNET | {"hidden_sizes": [16, 16, 16, 32]}
    backbone = library.ResNetConfig(**wider, out_features=["stage4"])
    config = library.DetrConfig(backbone_config=backbone, num_queries=20, init_std=0.2, **SHARED)
    model = library.DetrForObjectDetection(config)
    torch.nn.init.normal_(model.model.query_position_embeddings.weight, std=3)
    heads = {model.class_labels_classifier: (0, 1.5), model.bbox_predictor.layers[-1]: (-0.5, 0.5)}
    return (
        model,
        library.DetrImageProcessor(size={"shortest_edge": 110, "longest_edge": 170}),
        heads,
    )


def rt_detr(library, version):
    config = getattr(library, f"RTDetr{version}Config")(
        backbone_config=library.RTDetrResNetConfig(**RESNET, out_indices=[2, 3, 4]),
        encoder_in_channels=[16, 16, 32],
        encoder_hidden_dim=32,
        decoder_in_channels=[32] * 3,
        num_queries=100,
        **SHARED,
    )
    model = getattr(library, f"RTDetr{version}ForObjectDetection")(config)
    decoder = model.model.decoder
    heads = {decoder.class_embed[-1]: (-2.5, 1.5), decoder.bbox_embed[-1].layers[-1]: (0, 0.3)}
    return model, library.RTDetrImageProcessor(size={"height": 128, "width": 160}), heads


@torch.no_grad()
def detections(model, processor, image):
    outputs = model(**processor(images=as_bytes(image), return_tensors="pt"))
    (found,) = processor.post_process_object_detection(outputs, MIN_SCORE, [image.shape[1:]])
    return Boxes.from_xyxy(found["boxes"], found["labels"], found["scores"])


def subject(folder, name):
    library = pytest.importorskip("transformers")
    built = detr(library) if name == "detr" else rt_detr(library, "V2" if "v2" in name else "")
    model, processor, heads = built
    inputs = processor(images=list(calibration_batch() * 255), return_tensors="pt")
    calibrate(model, lambda: model(**inputs), heads)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return Subject(folder, lambda image: detections(model, processor, image))
