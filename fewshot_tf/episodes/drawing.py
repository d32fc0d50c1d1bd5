"""Draws the classes and images of episodes from random integers, with NumPy alone."""

import numpy as np


def draw_images(noise: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """From `[episodes, ways, 1 + images]` random integers to `[episodes, ways, images]`.

    `counts` are the sizes of the classes, whose images are numbered one class after another.
    """
    starts = np.cumsum(counts, dtype=np.int64) - counts
    classes = _without_replacement(noise[..., 0], np.array(len(counts)))
    return starts[classes, None] + _without_replacement(noise[..., 1:], counts[classes])


def _without_replacement(noise: np.ndarray, population: np.ndarray) -> np.ndarray:
    """Turns `k` random integers into `k` distinct numbers below `population`, in random order.

    Draw `j` is a rank among the `population - j` that are left. Going backwards, each draw moves
    the later ones past itself (a Lehmer code), so the cost does not depend on the population.
    """
    ranks = noise % (population[..., None] - np.arange(noise.shape[-1]))
    draws = np.ascontiguousarray(ranks.T, np.int32)
    for j in reversed(range(len(draws) - 1)):
        draws[j + 1 :] += draws[j + 1 :] >= draws[j]
    return draws.T
