"""The backbones that are trained from random weights, by name."""

from typing import Any

from fewshot_tf.errors import FewShotError
from fewshot_tf.networks.base import Backbone
from fewshot_tf.networks.conv4 import Conv4
from fewshot_tf.networks.conv6 import Conv6
from fewshot_tf.networks.conv8 import Conv8
from fewshot_tf.networks.resnet import ResNet10
from fewshot_tf.networks.resnet12 import ResNet12

BACKBONES: dict[str, type[Backbone]] = {
    "conv4": Conv4,
    "conv6": Conv6,
    "conv8": Conv8,
    "resnet10": ResNet10,
    "resnet12": ResNet12,
}


def make_backbone(
    name: str, pooling: str = "up", average_window: int = 1, **options: Any
) -> Backbone:
    """`options` go to Keras, and only Conv-4 has a choice of pooling."""
    if name not in BACKBONES:
        raise FewShotError(
            f"Unknown backbone {name!r}. Choose one of {', '.join(BACKBONES)}, or a pretrained "
            "encoder such as dinov2_small."
        )
    if name == "conv4":
        return Conv4(pooling, average_window, **options)
    return BACKBONES[name](**options)
