"""Backbones turn images into feature maps and embeddings."""

from fewshot_tf.backbones.base import Backbone
from fewshot_tf.backbones.conv4 import Conv4
from fewshot_tf.backbones.conv6 import Conv6
from fewshot_tf.backbones.conv8 import Conv8
from fewshot_tf.backbones.pretrained import PRETRAINED
from fewshot_tf.backbones.resnet import ResNet10
from fewshot_tf.backbones.resnet12 import ResNet12
from fewshot_tf.config import Config
from fewshot_tf.devices import Device
from fewshot_tf.errors import FewShotError

BACKBONES: dict[str, type[Backbone]] = {
    "conv4": Conv4,
    "conv6": Conv6,
    "conv8": Conv8,
    "resnet10": ResNet10,
    "resnet12": ResNet12,
}
BACKBONES |= {name: layer for name, (layer, *_) in PRETRAINED.items()}


def make_backbone(config: Config, device: Device) -> Backbone:
    """The configured backbone, before any stored or pretrained weights."""
    if config.backbone not in BACKBONES:
        known = ", ".join(BACKBONES)
        raise FewShotError(f"Unknown backbone {config.backbone!r}. Choose one of {known}.")
    return BACKBONES[config.backbone](config, device, name="backbone")
