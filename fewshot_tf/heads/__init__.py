"""Heads turn support and query embeddings into logits. Each is an ordinary Keras layer."""

from typing import Any

from fewshot_tf.errors import FewShotError
from fewshot_tf.heads.auto import AutoHead
from fewshot_tf.heads.base import Head
from fewshot_tf.heads.nulling import NullingHead
from fewshot_tf.heads.prototype import PrototypeHead
from fewshot_tf.heads.regression import RegressionHead

HEADS: dict[str, type[Head]] = {
    "regression": RegressionHead,
    "nulling": NullingHead,
    "prototype": PrototypeHead,
    "auto": AutoHead,
}


def make_head(name: str, **settings: Any) -> Head:
    """The head of this name, with those of the settings that it takes."""
    if name not in HEADS:
        raise FewShotError(f"Unknown head {name!r}. Choose one of {', '.join(HEADS)}.")
    options = {key: settings[key] for key in HEADS[name].options() if key in settings}
    return HEADS[name](**options, name="head")


__all__ = [
    "HEADS",
    "AutoHead",
    "Head",
    "NullingHead",
    "PrototypeHead",
    "RegressionHead",
    "make_head",
]
