"""From the settings that a user gives to those of a run."""

import os
from collections.abc import Mapping
from typing import Any

from fewshot_tf import limits
from fewshot_tf.encoders.pretrained import NAMED, Pretrained
from fewshot_tf.errors import FewShotError
from fewshot_tf.images.datasets import NATIVE_SIZES, locate
from fewshot_tf.run_settings import RunSettings
from fewshot_tf.settings import HEADS_THAT_LEARN
from fewshot_tf.training.own_backbone import is_untrained
from fewshot_tf.training.starting import pretrained_of

_UNTRAINED_MAPS = ("all_orientations", "test_crops", "weighted_mean")  # Training sees none.
# The settings that each head cannot honour.
_UNFIT = {
    "auto": ("all_orientations",),
    "nulling": ("all_orientations",),
    "matching": _UNTRAINED_MAPS,
    "relation": _UNTRAINED_MAPS,
    "maml": (*_UNTRAINED_MAPS, "adapter", "embedding_size", "freeze", "train_sizes", "whole_class"),
}


def complete(values: Mapping[str, Any], own_backbone: Pretrained | None = None) -> RunSettings:
    """The settings with their defaults, checked against each other, and with absolute paths."""
    settings = RunSettings.from_flat(values)
    _check_options(settings)
    network, training = settings.network, settings.training
    if own_backbone and training.weights:
        raise FewShotError("A Keras model brings its own weights. Leave out --weights.")
    pretrained = own_backbone or pretrained_of(settings)
    is_named = not pretrained or own_backbone or network.backbone in NAMED
    is_copy = not is_named and os.path.exists(os.path.expanduser(network.backbone))
    weights = network.backbone if is_copy and not training.weights else training.weights
    if training.weights and (not pretrained or pretrained.name != network.backbone):
        raise FewShotError(f"{weights} is not a copy of a pretrained {network.backbone}.")
    if training.freeze and not (pretrained or training.start_from):
        known = ", ".join(NAMED)
        raise FewShotError(f"--freeze needs --start_from or a pretrained backbone: {known}.")
    if settings.head.head == "maml" and pretrained and pretrained.name != "resnet18":
        raise FewShotError("The maml head needs one of our own convolutional backbones.")

    native = pretrained.image_size if pretrained else NATIVE_SIZES.get(settings.data.dataset, 84)
    size = network.image_size or native
    fine_tunes = pretrained and not training.freeze and not is_untrained(pretrained)
    rate = 1e-5 if fine_tunes else 1e-3
    shape = settings.episode.train_shape
    limits.check(
        "Pixels in a training step",
        training.tasks * shape.images * max(size, *settings.augment.sizes, 0) ** 2,
        limits.STEP_PIXELS,
        "Lower --image_size, --tasks or the episode's shape.",
    )
    return settings.replace(
        dataset=locate(settings.data.dataset),
        backbone=pretrained.name if pretrained else network.backbone,
        weights=_absolute(weights),
        start_from=_absolute(training.start_from),
        image_size=size,
        learning_rate=rate if training.learning_rate is None else training.learning_rate,
        train_ways=shape.ways,
        train_queries=shape.queries,
    )


def _check_options(settings: RunSettings) -> None:
    network, head = settings.network, settings.head.head
    if network.adapter and (network.embedding_size or network.all_orientations):
        raise FewShotError("--adapter works with neither --embedding_size nor --all_orientations.")
    if network.test_crops and network.all_orientations:
        raise FewShotError("Choose one of --test_crops and --all_orientations.")
    for name in _UNFIT.get(head, ()):
        if settings.to_flat()[name]:
            raise FewShotError(f"The {head} head does not work with --{name}.")
    needs_episodes = head in HEADS_THAT_LEARN or settings.head.orthogonality
    if settings.training.whole_class == 1 and needs_episodes:
        raise FewShotError(f"With --whole_class=1 the {head} head is not trained. Lower it.")
    scoring = settings.scoring
    settings.episode.shape.check_episodes(max(scoring.val_episodes, scoring.test_episodes))


def _absolute(path: str | None) -> str | None:
    return path and os.path.abspath(os.path.expanduser(path))
