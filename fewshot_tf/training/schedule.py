"""The learning rate and the crops' size, as functions of the episodes trained so far."""

import math

from fewshot_tf.config import Config

WARM_UP = 0.03  # The cosine schedule's share of the run.


def learning_rate(config: Config, episode: int) -> float:
    assert config.learning_rate is not None
    if config.schedule == "step":
        return config.learning_rate * 0.5 ** (episode // config.halve_every)
    if config.schedule == "cosine":
        warmth = min(1.0, (episode + 1) / (WARM_UP * config.episodes))
        return (
            config.learning_rate * warmth * (1 + math.cos(math.pi * episode / config.episodes)) / 2
        )
    return config.learning_rate


def training_size(config: Config, episode: int) -> int:
    """0 leaves images at their own size."""
    sizes = config.sizes or [0]
    return sizes[episode * len(sizes) // config.episodes]
