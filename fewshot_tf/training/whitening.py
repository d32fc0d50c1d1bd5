"""Fits `--whiten`: what varies within the training classes says little about new ones either."""

import numpy as np

from fewshot_tf.data.store import ImageStore
from fewshot_tf.evaluation.scoring import stored_features
from fewshot_tf.model import FewShotModel

IMAGES = 6000
SHRINKAGE = 8.0  # Added to each direction's variance, in units of their mean.


def fit_whitening(model: FewShotModel, store: ImageStore) -> None:
    """Centres the embeddings, and damps each direction by its variance within the classes."""
    assert model.neck.whitening is not None
    counts = np.minimum(store.counts, max(2, IMAGES // len(store.counts)))
    starts = np.cumsum(store.counts) - store.counts
    indices = np.concatenate(
        [start + np.arange(n) for start, n in zip(starts, counts, strict=True)]
    )
    features = stored_features(model, store, indices)
    embeddings = np.float64(model.neck(features, training=True)[:, : model.view_sizes[0]])
    classes = np.split(embeddings, np.cumsum(counts)[:-1])
    strays = np.concatenate([one - one.mean(axis=0) for one in classes])
    variances, directions = np.linalg.eigh(strays.T @ strays / len(strays))
    kernel = directions / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-12) @ directions.T
    model.neck.whitening.set_weights([kernel, -embeddings.mean(axis=0) @ kernel])
