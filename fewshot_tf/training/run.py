"""A whole run: from settings to a finished run folder and its test accuracy."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fewshot_tf.backbones.pretrained import (
    PRETRAINED,
    pretrained_weights,
)
from fewshot_tf.config import SPLITS, Config
from fewshot_tf.data.datasets import divide, for_episodes, read_dataset
from fewshot_tf.data.folders import Classes
from fewshot_tf.data.store import ImageStore, class_variants, decode_classes
from fewshot_tf.devices import Device, choose_device
from fewshot_tf.errors import FewShotError
from fewshot_tf.evaluation.scoring import Scorer, stored_features
from fewshot_tf.model import FewShotModel
from fewshot_tf.training.cluster import Cluster
from fewshot_tf.training.loop import Trainer
from fewshot_tf.training.run_folder import Record, RunFolder
from fewshot_tf.training.settings import agree, complete

log = logging.getLogger(__name__)


def train(
    run_dir: str | Path, settings: Mapping[str, Any], cluster: Cluster | None = None
) -> dict[str, Any]:
    """Starts or resumes a run, and returns its test result. That is empty on all but the chief.

    Args:
        settings: Fields of `Config`. The rest come from the folder's run, or else are defaults.
    """
    choose_device()  # Sets the GPUs up, which must come before their first use.
    cluster, folder = cluster or Cluster(), RunFolder(run_dir)
    with cluster.naming_losses(), contextlib.ExitStack() as held:

        def open_folder() -> bytes:
            held.enter_context(folder.claim())
            record = folder.record()
            found = {"record": record.to_json(), "result": folder.result()} if record else {}
            return json.dumps(found).encode()

        found = json.loads(cluster.from_chief(open_folder))
        record = Record.from_json(found["record"]) if found else None
        config = agree(record.config, settings, folder) if record else complete(settings)
        if record and found["result"]:
            log.info("%s is already finished. Choose another --run_dir to train anew.", folder.path)
            return found["result"] if cluster.is_chief else {}
        return _train(config, record, folder, cluster)


def _train(
    config: Config, record: Record | None, folder: RunFolder, cluster: Cluster
) -> dict[str, Any]:
    device = choose_device(config.precision)
    model = _new_model(config, 3, device, cluster)  # Names its mistakes before images are read.
    model.head.check_ways(config.train_shape.ways, model.dim)
    if not model.trainable_variables:
        raise FewShotError(
            f"A frozen backbone and the {config.head} head have nothing to train. Add "
            "--embedding_size, or use `fewshot predict`, which needs no training."
        )
    splits = _splits(config)
    sizes = {
        split: {name: len(images) for name, images in splits[split].items()} for split in SPLITS
    }
    if record and record.classes != sizes:
        raise FewShotError(
            f"The classes or images of {config.dataset} have changed since the run in "
            f"{folder.path} began. Restore them, or choose another --run_dir."
        )
    pretrained = config.backbone in PRETRAINED
    # A frozen backbone is used before the checkpoint is read, and so is fetched even to resume.
    resumes = cluster.from_chief(lambda: b"yes" if folder.checkpoint.exists() else b"")
    if pretrained and (config.freeze or not resumes):
        weights = pretrained_weights(config.weights or config.backbone, model.image_size)
        model.restore(weights, backbone_only=True)
    copies = f", {cluster.replicas} replicas" if cluster.replicas > 1 else ""
    log.info("Device: %s%s.", device, copies)
    log.info(
        "Training %s with the %s head on %s: %d training, %d validation and %d test classes.",
        *(config.backbone, config.head, config.dataset, *map(len, sizes.values())),
    )

    # The test images too are decoded now, so that a damaged one does not wait for the end.
    stores = {
        split: decode_classes(
            splits.pop(split),
            model.image_size,
            class_variants(config.rotations, config.mirrors and split == "train"),
        )
        for split in (SPLITS if cluster.is_chief else ("train",))
    }
    channels = record.channels if record else 3 if pretrained else stores["train"].pixels.shape[-1]
    if channels != model.channels:
        model = _new_model(config, channels, device, cluster)
    if config.freeze and not (config.augments or config.all_orientations):
        stores["train"] = _embedded(model, stores["train"])
    if not cluster.is_chief:
        Trainer(model, stores["train"], None, folder, cluster).run()
        return {}
    if not record:
        folder.write_record(Record(config, channels, sizes))
    validation = Scorer(model, stores["val"], config.shape, config.val_episodes, config.seed)
    Trainer(model, stores["train"], validation, folder, cluster).run()

    model.restore(folder.weights())
    test = Scorer(model, stores["test"], config.shape, config.test_episodes, config.seed)().accuracy
    result = {"accuracy": test.mean, "ci95": test.ci95, "episodes": config.test_episodes}
    result |= dataclasses.asdict(config.shape)
    folder.finish(result)
    return result


def _new_model(config: Config, channels: int, device: Device, cluster: Cluster) -> FewShotModel:
    keras.utils.set_random_seed(config.seed)
    with cluster.strategy.scope():
        return FewShotModel(config, channels, device)


def _embedded(model: FewShotModel, store: ImageStore) -> ImageStore:
    """Features in place of pixels, so that a frozen backbone sees each image once."""
    features = stored_features(model, store, np.arange(store.counts.sum()))
    return ImageStore(features, store.names, store.counts)


def _splits(config: Config) -> dict[str, Classes]:
    shapes = {"train": config.train_shape, "val": config.shape, "test": config.shape}
    variants = len(class_variants(config.rotations))
    splits = divide(read_dataset(config.dataset), shapes, variants, config.seed)
    return {
        split: for_episodes(splits[split], shapes[split], variants, f"The {split} split")
        for split in SPLITS
    }
