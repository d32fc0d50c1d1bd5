"""Turns what a user gives as a data set into named classes, divided into splits."""

import logging
import os
from collections.abc import Iterable, Mapping

import numpy as np

from fewshot_tf.config import Shape
from fewshot_tf.data.catalogue import BENCHMARKS, read_tfds
from fewshot_tf.data.folders import Classes, read_folder, visible_entries
from fewshot_tf.data.glyphs import read_glyphs
from fewshot_tf.data.manifests import read_manifest
from fewshot_tf.errors import FewShotError, some_of

log = logging.getLogger(__name__)

UNSPLIT = "all"  # The only key of a data set that comes without splits.
NATIVE_SIZES = {"glyphs": 28, "omniglot": 28, "cifar_fs": 32}

_SPLIT_NAMES = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_HELD_OUT = {"val": 0.16, "test": 0.2}  # mini-ImageNet's shares.


def locate(dataset: str) -> str:
    """A form of the name that means the same from any working directory."""
    if dataset in NATIVE_SIZES or dataset.startswith("tfds:"):
        return dataset
    if not dataset:
        raise FewShotError("The data set's name is empty.")
    return os.path.abspath(os.path.expanduser(dataset))


def read_dataset(dataset: str) -> dict[str, Classes]:
    """The classes of each split that the data set has. No image is decoded yet."""
    if dataset == "glyphs":
        return read_glyphs()
    if dataset in BENCHMARKS:
        return read_tfds(*BENCHMARKS[dataset])
    if dataset.startswith("tfds:"):
        return read_tfds(dataset.removeprefix("tfds:"), lambda *_: UNSPLIT)
    path = locate(dataset)
    if os.path.isfile(path):
        return {UNSPLIT: read_manifest(path, os.path.dirname(path))}
    if not os.path.isdir(path):
        raise FewShotError(
            f"There is no folder or file {path}. A data set is a path, "
            f"{', '.join(NATIVE_SIZES)} or tfds:NAME."
        )
    folders = {entry.name.lower(): entry.path for entry in visible_entries(path) if entry.is_dir()}
    files = {entry.name.lower(): entry.path for entry in visible_entries(path) if entry.is_file()}
    if "train.csv" in files and "images" in folders:
        return {
            split: read_manifest(files[f"{name}.csv"], folders["images"])
            for name, split in _SPLIT_NAMES.items()
            if f"{name}.csv" in files
        }
    # `train` may be a class, beside `bus` and `car`. A split has subfolders, and stands alone or
    # beside other splits.
    named = {_SPLIT_NAMES[name]: folders[name] for name in folders if name in _SPLIT_NAMES}
    nested = "train" in named and any(entry.is_dir() for entry in visible_entries(named["train"]))
    if nested and (len(named) > 1 or len(folders) == 1):
        return {split: read_folder(folder) for split, folder in named.items()}
    return {UNSPLIT: read_folder(path)}


def read_support(dataset: str) -> Classes:
    """The examples of a classifier: all of a data set, or its training split if it has splits."""
    splits = read_dataset(dataset)
    return splits.get(UNSPLIT) or splits["train"]


def large_enough(classes: Classes, shape: Shape) -> Classes:
    """The classes that can fill an episode. The others are named in a warning."""
    small = [name for name, images in classes.items() if len(images) < shape.per_class]
    if small and len(small) < len(classes):
        log.warning(
            "Left out, since they have fewer than %d images (shots + queries): %s.",
            shape.per_class,
            some_of(small, 10),
        )
    return {name: images for name, images in classes.items() if len(images) >= shape.per_class}


def for_episodes(classes: Classes, shape: Shape, variants: int, where: str) -> Classes:
    """The usable classes, if they fill the ways when each counts `variants` times."""
    needed = -(-shape.ways // variants)
    if len(classes) < needed:
        rotated = f" ({len(classes) * variants} with rotations)" if variants > 1 else ""
        raise FewShotError(
            f"{where} has {len(classes)} classes{rotated}, too few for {shape.ways} ways. "
            "Lower the ways, or add classes."
        )
    _require_images(classes, shape, needed, where)
    return large_enough(classes, shape)


def _require_images(classes: Classes, shape: Shape, needed: int, where: str) -> None:
    sizes = sorted(map(len, classes.values()), reverse=True)
    if sizes[needed - 1] < shape.per_class:
        fits = sizes[needed - 1]
        way_out = (
            f"Shots + queries of at most {fits} would fit, such as "
            f"--shots={min(shape.shots, fits // 2)} --queries={fits - min(shape.shots, fits // 2)}."
            if fits > 1
            else "An episode needs at least two images a class; `fewshot predict` needs only one."
        )
        raise FewShotError(
            f"{where} has {sum(size >= shape.per_class for size in sizes)} classes with the "
            f"{shape.per_class} images that {shape.shots} shots and {shape.queries} queries take, "
            f"and {needed} are needed. {way_out}"
        )


def divide(
    splits: Mapping[str, Classes], shapes: Mapping[str, Shape], variants: int, seed: int
) -> dict[str, Classes]:
    """Training, validation and test classes. Missing splits are drawn from the training classes."""
    divided = {name: classes for name, classes in splits.items() if name != UNSPLIT}
    _warn_of_shared_classes(divided)
    missing = [split for split in _HELD_OUT if split not in divided]
    if not missing:
        return divided
    pool = splits.get(UNSPLIT) or splits["train"]
    least = {split: -(-shapes[split].ways // variants) for split in ("train", *missing)}
    if len(pool) < sum(least.values()):
        raise FewShotError(
            f"{len(pool)} classes are too few to divide: "
            f"{', '.join(f'{split} needs {count}' for split, count in least.items())}. Lower the "
            "ways, or use `fewshot predict --support=...`, which needs no training."
        )
    largest = max(shapes.values(), key=lambda shape: shape.per_class)
    _require_images(pool, largest, sum(least.values()), "The data set")
    names = sorted(large_enough(pool, largest))
    np.random.default_rng(seed).shuffle(names)
    total, spare = len(names), len(names) - sum(least.values())
    for split in missing:
        extra = min(spare, max(0, round(_HELD_OUT[split] * total) - least[split]))
        count, spare = least[split] + extra, spare - extra
        divided[split], names = select(pool, names[:count]), names[count:]
    return divided | {"train": select(pool, names)}


def select(classes: Classes, names: Iterable[str]) -> Classes:
    """Those of the named classes that exist, in their first order."""
    wanted = set(names)
    return {name: images for name, images in classes.items() if name in wanted}


def _warn_of_shared_classes(splits: Mapping[str, Classes]) -> None:
    for first, second in (("train", "val"), ("train", "test"), ("val", "test")):
        if shared := sorted(splits.get(first, {}).keys() & splits.get(second, {}).keys()):
            log.warning(
                "The %s and %s splits share classes, so results overstate the accuracy on new "
                "classes: %s.",
                first,
                second,
                some_of(shared),
            )
