"""From the settings that a user gives to those of a run."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewshot_tf import limits
from fewshot_tf.backbones.pretrained import (
    IMAGE_SIZE,
    PRETRAINED,
    pretrained_name,
)
from fewshot_tf.config import Config
from fewshot_tf.data.datasets import NATIVE_SIZES, locate
from fewshot_tf.errors import FewShotError
from fewshot_tf.training.run_folder import RunFolder


def complete(settings: Mapping[str, Any]) -> Config:
    """The settings with their defaults, checked against each other, and with absolute paths."""
    config = Config(**settings)
    pretrained = pretrained_name(config.backbone)
    weights = config.backbone if pretrained not in (None, config.backbone) else config.weights
    if weights and (not pretrained or pretrained_name(weights) != pretrained):
        raise FewShotError(f"{weights} is not a copy of a pretrained {config.backbone}.")
    if config.freeze and not pretrained:
        raise FewShotError(f"--freeze needs a pretrained backbone: {', '.join(PRETRAINED)}.")
    if config.all_orientations and config.head == "nulling":
        raise FewShotError("The nulling head's references do not fit --all_orientations.")
    size = config.image_size or (IMAGE_SIZE if pretrained else NATIVE_SIZES.get(config.dataset, 84))
    rate = 1e-5 if pretrained and not config.freeze else 1e-3
    config.shape.check_episodes(max(config.val_episodes, config.test_episodes))
    shape = config.train_shape
    limits.check(
        "Pixels in a training step",
        config.tasks * shape.images * size**2,
        limits.STEP_PIXELS,
        "Lower --image_size, --tasks or the episode's shape.",
    )
    return dataclasses.replace(
        config,
        dataset=locate(config.dataset),
        backbone=pretrained or config.backbone,
        weights=weights and os.path.abspath(os.path.expanduser(weights)),
        image_size=size,
        learning_rate=rate if config.learning_rate is None else config.learning_rate,
        train_ways=shape.ways,
        train_queries=shape.queries,
    )


def agree(stored: Config, settings: Mapping[str, Any], folder: RunFolder) -> Config:
    """A run's stored settings, unless those given contradict them."""
    asked = complete(dataclasses.asdict(stored) | dict(settings))
    differences = [
        f"--{name}={getattr(asked, name)} (it has {getattr(stored, name)})"
        for name in settings
        if getattr(asked, name) != getattr(stored, name)
    ]
    if differences:
        raise FewShotError(
            f"The run in {folder.path} contradicts {', '.join(differences)}. "
            "Leave out what differs, or choose another --run_dir."
        )
    return stored


def default_run_dir(settings: Mapping[str, Any]) -> Path:
    """The same settings get the same folder, and so resume; others get another."""
    config = complete(settings)
    digest = hashlib.sha256(repr(sorted(settings.items())).encode() + config.dataset.encode())
    name = Path(config.dataset.removeprefix("tfds:")).stem
    return Path("runs", f"{name}-{config.head}-{digest.hexdigest()[:6]}")
