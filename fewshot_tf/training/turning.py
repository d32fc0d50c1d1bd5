"""Rotation as a second task for the classifier over all training classes."""

import numpy as np
import tensorflow as tf

TURNS = 4  # Each class comes upright, and after one, two and three quarter turns.


def turn_last_images(episodes: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Turns the last image of each way, and labels each image by its class and its turn.

    The ways come in random order, so a third of them can take each turn.

    Args:
        episodes: `[tasks, ways, images, size, size, channels]`.
        labels: The class of each way, `[tasks, ways]`.

    Returns:
        The episodes, and labels `[tasks, ways * images]`.
    """
    _, ways, images, *image = episodes.shape
    turns = np.zeros((ways, images), np.int32)
    thirds = []
    for turn, third in enumerate(np.array_split(np.arange(ways), min(3, ways)), start=1):
        turns[third, -1] = turn
        last = tf.reshape(episodes[:, third[0] : third[-1] + 1, -1], [-1, *image])
        thirds.append(tf.reshape(tf.image.rot90(last, turn), [-1, len(third), 1, *image]))
    episodes = tf.concat([episodes[:, :, :-1], tf.concat(thirds, axis=1)], axis=2)
    return episodes, TURNS * tf.repeat(labels, images, axis=1) + turns.ravel()
