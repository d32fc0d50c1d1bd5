"""Episodes in tf.data. Episode `i` depends on the seed and `i` alone."""

import functools

import numpy as np
import tensorflow as tf

from fewshot_tf.episodes.augment import augment
from fewshot_tf.episodes.drawing import draw_images
from fewshot_tf.episodes.store import ImageStore
from fewshot_tf.run_settings import RunSettings
from fewshot_tf.settings import Shape

_IMAGES_A_BLOCK = 65_536  # Episodes are drawn many at a time, to spread the cost of each op.


def episode_indices(
    numbers: tf.data.Dataset, counts: np.ndarray, shape: Shape, seed: int
) -> tf.data.Dataset:
    """Maps episode numbers to blocks of them, with their images `[block, ways, shots + queries]`.

    `counts` are the sizes of the classes, whose images are numbered one class after another.
    """
    images = functools.partial(draw_images, counts=counts)

    def noise(number: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = [shape.ways, 1 + shape.per_class]
        return number, tf.random.stateless_uniform(size, [seed, 2 * number], 0, 2**62, tf.int64)

    def choose(number: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        chosen = tf.numpy_function(images, [noise], tf.int64, stateful=False)
        return number, tf.ensure_shape(chosen, [None, shape.ways, shape.per_class])

    unconverted = tf.autograph.experimental.do_not_convert
    block = max(1, _IMAGES_A_BLOCK // shape.images)
    return numbers.map(unconverted(noise)).batch(block).map(unconverted(choose))


def scoring_episodes(counts: np.ndarray, shape: Shape, seed: int, episodes: int) -> np.ndarray:
    """The images of the first episodes: `[episodes, ways, shots + queries]`."""
    blocks = episode_indices(tf.data.Dataset.range(episodes), counts, shape, seed)
    return np.concatenate([indices.numpy().astype(np.int32) for _, indices in blocks])


def training_episodes(
    store: ImageStore,
    settings: RunSettings,
    start: int = 0,
    replica: int = 0,
    replicas: int = 1,
    size: int = 0,
) -> tf.data.Dataset:
    """One replica's share of each step from episode `start` on, as `(images, classes, weights)`.

    `images` is float32 `[tasks, ways, shots + queries, size, size, channels]`, support first.
    `classes` is `[tasks, ways]`, and numbers the store's classes.
    `weights` is `[tasks]` and sums to 1 over a step's replicas. It is 0 for the episodes past
    the run's last that fill up the last step.
    """
    shape = settings.episode.train_shape
    seed = settings.data.seed
    total = settings.training.episodes
    tasks = settings.training.tasks
    stride = tasks * replicas
    ends = tf.constant(np.cumsum(store.counts))

    def numbers(first: tf.Tensor) -> tf.Tensor:
        return first + replica * tasks + tf.range(tasks, dtype=tf.int64)

    def load(number: tf.Tensor, indices: tf.Tensor) -> tuple[tf.Tensor, ...]:
        flat = tf.reshape(indices, [-1])
        images = tf.numpy_function(store.gather, [flat], store.pixels.dtype, stateful=False)
        images.set_shape((shape.images, *store.pixels.shape[1:]))
        images = augment(images, settings.augment, seed, number, total, size)
        images = tf.reshape(images, (shape.ways, shape.per_class, *images.shape[1:]))
        in_step = tf.minimum(total - number + (number - start) % stride, stride)
        weight = tf.cast(number < total, tf.float32) / tf.cast(in_step, tf.float32)
        return images, tf.searchsorted(ends, indices[:, 0], side="right"), weight

    unconverted = tf.autograph.experimental.do_not_convert
    steps = tf.data.Dataset.range(start, total, stride).map(unconverted(numbers))
    episodes = episode_indices(steps.unbatch(), store.counts, shape, seed).unbatch()
    episodes = episodes.map(unconverted(load), num_parallel_calls=tf.data.AUTOTUNE)
    return episodes.batch(tasks, drop_remainder=True).prefetch(2)
