"""What every backbone has in common."""

import math
from typing import Any

import keras
import tensorflow as tf

from fewshot_tf.features import Features


class Backbone(keras.layers.Layer):
    """Images `[batch, size, size, channels]`, from 0 to 1, to features.

    A convolutional backbone only defines `call`, which returns its last map. Others replace
    `features`. The arithmetic follows Keras's `dtype`, "float32" or "mixed_bfloat16".
    """

    averages = False  # Whether the embedding is the map's mean, and not the whole map flattened.
    weighs_places = False  # Whether, outside training, that mean is `weighted_mean`.
    convolves = True  # A lone image then needs care in float32: see `Embedder`.

    def __init__(self, **kwargs: Any) -> None:
        # Without `autocast`, pixels are centred before they are rounded to bfloat16.
        super().__init__(**{"autocast": False, "name": "backbone"} | kwargs)

    def features(
        self, images: tf.Tensor, training: bool = False, patches: bool = False
    ) -> Features:
        """All parts are float32. `patches` asks for the local features too."""
        maps = tf.cast(self(images, training=training), tf.float32)
        if not self.averages:
            embedding = tf.reshape(maps, [-1, math.prod(maps.shape[1:])])
        elif self.weighs_places and not training:
            embedding = weighted_mean(maps)
        else:
            embedding = tf.reduce_mean(maps, axis=[1, 2])
        return Features(embedding, patches=maps if patches else None)

    def keep_maps(self, blank: tf.Tensor) -> tuple[int, int]:
        """Makes the embedding the flattened map, and returns that map's height and width."""
        self.averages = False
        return tuple(self(blank, training=False).shape[1:3])

    def named_weights(self) -> dict[str, keras.Variable]:
        """The weights under the names that run folders and exports store them by."""
        return {weight.path: weight for weight in self.weights}


def weighted_mean(maps: tf.Tensor) -> tf.Tensor:
    """The mean of a map's places, each weighted by its length, and then centred on zero.

    Places on the object respond more than the background does. After a ReLU all values are
    positive, so that without the centring any two images would point much the same way.
    """
    lengths = tf.norm(maps, axis=-1, keepdims=True)
    total = tf.reduce_sum(lengths, axis=[1, 2])
    mean = tf.reduce_sum(lengths * maps, axis=[1, 2]) / tf.maximum(total, 1e-12)
    return mean - tf.reduce_mean(mean, axis=-1, keepdims=True)


def imagenet_standardise(images: tf.Tensor) -> tf.Tensor:
    return (images - (0.485, 0.456, 0.406)) * (1 / 0.229, 1 / 0.224, 1 / 0.225)
