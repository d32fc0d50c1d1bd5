"""Writes a run's training and validation steps as StableHLO, for `run.py` to execute.

python -m benchmarks.stablehlo.export JOB FLAGS...   # the flags of `fewshot train`

JOB becomes a run folder without a model. The data set's classes must be of one size.
"""

import dataclasses
import functools
import json
import re
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from fewshot_tf.cli.flags import parse
from fewshot_tf.cli.train import SETTINGS, Flags, read_recipe
from fewshot_tf.devices import Device
from fewshot_tf.episodes.augment import augment
from fewshot_tf.episodes.store import class_variants, decode_classes
from fewshot_tf.formats.record import Record
from fewshot_tf.formats.run_folder import RunFolder
from fewshot_tf.run_settings import RunSettings
from fewshot_tf.training.classes import class_sizes, episode_classes
from fewshot_tf.training.cluster import Cluster
from fewshot_tf.training.completing import complete
from fewshot_tf.training.effects import effective
from fewshot_tf.training.model import EpisodicModel
from fewshot_tf.training.optimizer import make_optimizer
from fewshot_tf.training.request import Request
from fewshot_tf.training.schedule import learning_rate, training_size
from fewshot_tf.training.starting import new_model, pretrained_of, set_starting_weights

EPISODES_A_CALL = 50
IMAGES_A_CALL = 400


def crop_and_resize(images: tf.Tensor, boxes: tf.Tensor, _: tf.Tensor, size: Any) -> tf.Tensor:
    """TensorFlow's op of this name has no XLA kernel. It is one interpolation along each axis."""
    top, left, bottom, right = tf.split(boxes, 4, axis=1)

    def weights(low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
        places = (low + (high - low) * tf.linspace(0.0, 1.0, size[0])) * (images.shape[1] - 1)
        return tf.nn.relu(1 - tf.abs(places[..., None] - np.arange(images.shape[1], dtype="f")))

    rows = tf.einsum("bih,bhwc->biwc", weights(top, bottom), tf.cast(images, tf.float32))
    return tf.einsum("bjw,biwc->bijc", weights(left, right), rows)


class Steps:
    """A model's work, as functions whose first argument is the values of all its variables."""

    def __init__(self, model: EpisodicModel, images_a_class: int) -> None:
        self.model, self.settings = model, model.settings
        self.images_a_class = images_a_class
        self.variables = [*model.weights, *model.optimizer.variables]

    def train(
        self, state: Any, pixels: Any, episodes: Any, rates: Any, first: Any, size: int
    ) -> list[tf.Tensor]:
        """The sums of loss and accuracy over the episodes, and then the new state."""
        model, settings = self.model, self.settings
        seed, total = settings.data.seed, settings.training.episodes

        def one(i: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            images = tf.gather(pixels, tf.reshape(episodes[i], [-1]))
            with mock.patch.object(tf.image, "crop_and_resize", crop_and_resize):
                number = tf.cast(first + i, tf.int64)
                images = augment(images, settings.augment, seed, number, total, size)
            images = tf.reshape(images, (1, *episodes.shape[1:], *images.shape[1:]))
            classes = episodes[i][None, :, 0] // self.images_a_class
            model.optimizer.learning_rate = rates[i]
            logs = model.train_step((images, classes, tf.ones(1)))
            return i + 1, sums + tf.stack([logs["loss"], logs["accuracy"]])

        self._load(state)
        _, sums = tf.while_loop(lambda i, _: i < EPISODES_A_CALL, one, (0, tf.zeros(2)))
        return [sums, *map(tf.identity, self.variables)]

    def embed(self, state: Any, images: Any) -> tf.Tensor:
        self._load(state)
        return tf.concat(self.model.before_neck(images).vectors, axis=1)

    def score(self, state: Any, vectors: Any, episodes: Any) -> tf.Tensor:
        """Each episode's accuracy."""
        self._load(state)
        answers = tf.argmax(self.model(tf.gather(vectors, episodes)), -1, output_type=tf.int32)
        right = answers == tf.range(answers.shape[1]) // self.settings.episode.queries
        return tf.reduce_mean(tf.cast(right, tf.float32), axis=1)

    def _load(self, state: list[tf.Tensor]) -> None:
        for variable, value in zip(self.variables, state, strict=True):
            variable.assign(value)

    def lower(self, function: Any, *specs: tf.TensorSpec) -> str:
        """The variables follow the arguments as further parameters, whose values do not matter."""
        state = [tf.TensorSpec(variable.shape, variable.dtype) for variable in self.variables]
        count = len(state)
        compiled = tf.function(
            lambda *flat: function(flat[:count], *flat[count:]), jit_compile=True, autograph=False
        )
        text = compiled.experimental_get_compiler_ir(*state, *specs)(stage="stablehlo")
        # With these aliases, each call would use the variables up.
        return re.sub(r"mhlo\.input_output_alias = \[.*?\], ", "", text)


def read_settings(flags: list[str]) -> RunSettings:
    given, _ = parse([*SETTINGS, *dataclasses.fields(Flags)], flags)
    recipe = read_recipe(given.pop("recipe")) if "recipe" in given else {}
    settings = complete(effective(Request.of(given, recipe)))
    others = settings.data.mirrors, settings.network.all_orientations, settings.augment.distort
    if any(others) or settings.training.tasks > 1:
        sys.exit("--mirrors, --all_orientations, --distort and --tasks cannot be exported.")
    return settings


def starting_model(record: Record) -> EpisodicModel:
    training = record.settings.training
    precision = "float32" if training.precision == "float32" else "bfloat16"
    model = new_model(record, Device("GPU", precision, xla=True), Cluster())
    set_starting_weights(model, record)
    model.optimizer = make_optimizer(training, model.trainable_variables, precision)
    return model


def write_start(job: Path, steps: Steps, sides: list[int]) -> None:
    """The variables' first values and names, and each episode's learning rate and image size."""
    model, training = steps.model, steps.settings.training
    rates = np.float32([learning_rate(training, episode) for episode in range(training.episodes)])
    # A huge weight starts as uniform noise or zeros. It travels as its bound, and is drawn anew.
    start = (v.numpy() if np.prod(v.shape) < 4e6 else np.abs(v).max() for v in steps.variables)
    np.savez(job / "start.npz", *start, rates=rates, sides=sides)
    names = {id(weight): name for name, weight in model.named_weights().items()}
    (job / "weights.json").write_text(json.dumps([names[id(weight)] for weight in model.weights]))


def write_steps(job: Path, steps: Steps, record: Record, image: Any, sides: list[int]) -> None:
    settings = record.settings
    variants = len(class_variants(settings.data.rotations))
    images = {split: variants * sum(sizes.values()) for split, sizes in record.classes.items()}

    def episodes(shape: Any) -> tf.TensorSpec:
        return tf.TensorSpec((EPISODES_A_CALL, shape.ways, shape.per_class), tf.int32)

    for side in set(sides):
        text = steps.lower(
            functools.partial(steps.train, size=side),
            tf.TensorSpec((images["train"], *image), tf.uint8),
            episodes(settings.episode.train_shape),
            tf.TensorSpec([EPISODES_A_CALL]),
            tf.TensorSpec([], tf.int32),
        )
        (job / f"train_{side}.mlir").write_text(text)
    text = steps.lower(steps.embed, tf.TensorSpec((IMAGES_A_CALL, *image), tf.uint8))
    (job / "embed.mlir").write_text(text)
    vectors = tf.TensorSpec((images["val"], sum(steps.model.embedder.backbone_sizes)))
    text = steps.lower(steps.score, vectors, episodes(settings.episode.shape))
    (job / "score.mlir").write_text(text)


def main(job: Path, flags: list[str]) -> None:
    settings = read_settings(flags)
    splits = episode_classes(settings)
    name, images = next(iter(splits["train"].items()))
    image = decode_classes({name: images}, settings.network.image_size).pixels.shape[1:]
    pretrained = pretrained_of(settings)
    channels = 3 if pretrained else image[-1]
    architecture = pretrained and pretrained.architecture
    record = Record(settings, channels, class_sizes(splits), architecture=architecture)
    steps = Steps(starting_model(record), len(images))
    total = settings.training.episodes
    sides = [training_size(settings.augment, episode, total) for episode in range(total)]

    job.mkdir(parents=True)
    RunFolder(job).write_record(record)
    write_start(job, steps, sides)
    write_steps(job, steps, record, image, sides)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
