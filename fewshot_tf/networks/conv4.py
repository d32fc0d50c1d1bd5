"""Conv-4 (Vinyals et al., 2016): the backbone of both papers."""

from typing import Any

import tensorflow as tf

from fewshot_tf.networks.base import Backbone
from fewshot_tf.networks.blocks import ConvNorm


class Conv4(Backbone):
    """Four blocks of 64 filters, each with batch normalisation, ReLU and 2 × 2 max pooling.

    Pooling rounds odd sizes "down" as in the regression paper (1,600 dimensions at 84 × 84), or
    "up" as in the nulling authors' code (256 dimensions at 28 × 28, where "down" leaves 64).

    The last map is averaged over squares whose side is `average_window`. The embedding then
    depends less on where in the image a thing lies.
    """

    def __init__(self, pooling: str = "up", average_window: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pooling = pooling
        self.average_window = average_window
        padding = {"up": "SAME", "down": "VALID"}[pooling]
        self.blocks = [
            ConvNorm(64, pooling=padding, dtype=self.dtype_policy, name=f"block{i}")
            for i in range(4)
        ]

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        maps = 2 * images - 1
        for block in self.blocks:
            maps = block(maps, training=training)
        if self.average_window == 1:
            return maps
        window = min(self.average_window, maps.shape[1])
        return tf.nn.avg_pool2d(tf.cast(maps, tf.float32), window, window, "SAME")
