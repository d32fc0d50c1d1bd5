"""Builds the Keras layers of a design. Training, encoders and exports all get theirs here."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from fewshot_tf.devices import Device
from fewshot_tf.errors import FewShotError
from fewshot_tf.features import Features
from fewshot_tf.formats.design import Design
from fewshot_tf.heads import Head, make_head
from fewshot_tf.heads.custom import build_by_calling, rebuild_head
from fewshot_tf.networks.architectures import build_backbone
from fewshot_tf.networks.embedder import Embedder
from fewshot_tf.networks.from_scratch import make_backbone
from fewshot_tf.settings import CUSTOM_HEAD


def build_embedder(design: Design, device: Device, head: str) -> Embedder:
    """With the starting weights of its layers."""
    network = design.network
    assert network.image_size is not None
    if design.architecture:
        backbone = build_backbone(design.architecture, dtype=device.policy)
    else:
        backbone = make_backbone(
            network.backbone, network.pooling, network.average_window, dtype=device.policy
        )
        backbone.weighs_places = network.weighted_mean
    return Embedder(
        backbone,
        network.image_size,
        design.channels,
        embedding_size=network.embedding_size,
        adapter=network.adapter,
        test_crops=network.test_crops,
        all_orientations=network.all_orientations,
        keeps_maps=design.keeps_maps(head),
        pairs_lone_image=device.precision == "float32" and not device.xla,
    )


def build_head(
    design: Design,
    device: Device,
    name: str,
    sizes: Sequence[int],
    map_size: tuple[int, int] = (1, 1),
) -> Head:
    """Another head than the design's own has its default options.

    Args:
        sizes: Of the embedding and the views that it will get.
    """
    if name == CUSTOM_HEAD:
        head = rebuild_head(design.head_options)
        build_by_calling(head, input_size(head, sizes))
        return head
    options = design.head_options if name == design.head else {}
    encoder = {"view_sizes": sizes, "map_size": map_size, "reads_text": bool(design.text_source)}
    head = make_head(name, dtype=device.policy, **encoder, **options)
    head.build((None, None, None, input_size(head, sizes)))
    return head


def input_size(head: Head, sizes: Sequence[int]) -> int:
    """The length of the vector that a head reads, given that of the embedding and each view."""
    embedding, *views = (tf.zeros((0, size)) for size in sizes)
    return head.inputs(Features(embedding, tuple(views))).shape[-1]


def by_path(layer: keras.layers.Layer) -> dict[str, keras.Variable]:
    """A layer's weights, under the names that run folders and exports store them by."""
    if isinstance(layer, Head) and layer.name != "head":
        # A user's own head has names that Keras numbers anew each time it is built.
        return {f"head/{index}": weight for index, weight in enumerate(layer.weights)}
    return {weight.path: weight for weight in layer.weights}


def restore(weights: Mapping[str, keras.Variable], stored: Mapping[str, np.ndarray]) -> None:
    for name, weight in weights.items():
        if name not in stored or stored[name].shape != weight.shape:
            raise FewShotError(f"The stored weights do not fit the model at {name}.")
        weight.assign(stored[name])
