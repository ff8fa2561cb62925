"""timm's classifiers as feature extractors for torchvision's detectors."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import timm
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from aeropatch.errors import InputError


@dataclass(frozen=True)
class Trunk:
    """The stages of a timm model that a detector reads. Later stages are dropped."""

    timm_name: str
    stages: tuple[int, ...]
    shrink: int = 1
    """The input is averaged down by this factor first."""


class TrunkFeatures(nn.Module):
    """Normalized images to a list of (B, C, H, W) maps, finest first."""

    def __init__(self, trunk: Trunk, pretrained: bool) -> None:
        super().__init__()
        self.shrink, self.is_swin = trunk.shrink, trunk.timm_name.startswith("swin")
        options = {"strict_img_size": False, "drop_path_rate": 0.0} if self.is_swin else {}
        self.body = _timm_model(trunk, pretrained, options)
        self.channels: list[int] = self.body.feature_info.channels()
        self.strides = [stride * self.shrink for stride in self.body.feature_info.reduction()]

    def forward(self, images: Tensor) -> list[Tensor]:
        if self.shrink > 1:
            images = functional.avg_pool2d(images, self.shrink)
        maps: list[Tensor] = self.body(images)
        return [level.permute(0, 3, 1, 2) for level in maps] if self.is_swin else maps


class Pyramid(nn.Module):
    """A feature pyramid on the trunk, with one coarser level on top."""

    def __init__(self, trunk: TrunkFeatures, channels: int) -> None:
        super().__init__()
        self.trunk, self.out_channels = trunk, channels
        self.strides = [*trunk.strides, 2 * trunk.strides[-1]]
        self.fpn = FeaturePyramidNetwork(
            trunk.channels, channels, LastLevelMaxPool(), nn.BatchNorm2d
        )

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        levels: dict[str, Tensor] = self.fpn(_numbered(self.trunk(images)))
        return levels


class ExtraLayers(nn.Module):
    """SSD's features: the trunk's maps, and one coarser map after them.

    Each is narrowed and normalized first, as a head on a raw pretrained map learns erratically.
    """

    def __init__(self, trunk: TrunkFeatures, channels: int) -> None:
        super().__init__()
        self.trunk, self.out_channels = trunk, [channels] * (len(trunk.channels) + 1)
        self.strides = [*trunk.strides, 2 * trunk.strides[-1]]
        self.narrow = nn.ModuleList(
            Conv2dNormActivation(wide, channels, 1) for wide in trunk.channels
        )
        self.extra = Conv2dNormActivation(channels, channels, 3, stride=2)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = [narrow(one) for narrow, one in zip(self.narrow, self.trunk(images), strict=True)]
        return _numbered([*maps, self.extra(maps[-1])])


def _numbered(maps: list[Tensor]) -> dict[str, Tensor]:
    return OrderedDict((str(index), level) for index, level in enumerate(maps))


def _timm_model(trunk: Trunk, pretrained: bool, options: dict[str, Any]) -> Any:
    try:
        return timm.create_model(
            trunk.timm_name, pretrained, features_only=True, out_indices=trunk.stages, **options
        )
    except OSError as error:
        raise InputError(
            f"Cannot download the backbone timm/{trunk.timm_name}. Connect to the Hugging Face Hub "
            "once, or pass --backbone-weights random."
        ) from error
