"""Images decoded once and kept as uint8: in memory, or past a budget in a file on disk."""

import dataclasses
import hashlib
import logging
import math
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from filelock import FileLock

from fewshot_tf.data.folders import Classes
from fewshot_tf.data.images import Source, UnreadableImageError
from fewshot_tf.data.resizing import read_squares
from fewshot_tf.errors import FewShotError
from fewshot_tf.progress import Progress
from fewshot_tf.storage import cache_folder, replacing

log = logging.getLogger(__name__)

MEMORY_BUDGET_MIB = 1024  # For one split. mini-ImageNet's training split takes 775.


@dataclasses.dataclass(frozen=True)
class ImageStore:
    """One split's images in class order, with rotations and mirror images as further classes.

    Those are made when they are asked for: image `v * len(pixels) + i` is image `i`, turned `v`
    quarters and, from `v = 4` on, mirrored.
    """

    pixels: np.ndarray  # [images, size, size, 1 or 3]
    names: tuple[str, ...]
    sizes: np.ndarray  # Images in each class.
    variants: tuple[int, ...] = (0,)

    @property
    def counts(self) -> np.ndarray:
        """Images in each class, variants included."""
        return np.tile(self.sizes, len(self.variants))

    def class_of(self, indices: np.ndarray) -> np.ndarray:
        """The class of each image, variants included."""
        return np.searchsorted(np.cumsum(self.counts), indices, side="right")

    def class_names(self) -> list[str]:
        """The name of each class, variants included."""
        marks = [f" ({90 * (v % 4)}°{', mirrored' * (v >= 4)})" if v else "" for v in self.variants]
        return [name + mark for mark in marks for name in self.names]

    def gather(self, indices: np.ndarray) -> np.ndarray:
        """The images at flat `indices`."""
        blocks, originals = np.divmod(indices, len(self.pixels))
        images = np.asarray(self.pixels[originals])
        for block, variant in enumerate(self.variants):
            if variant:
                turned = np.rot90(images[blocks == block], variant, axes=(1, 2))
                images[blocks == block] = turned[:, :, ::-1] if variant >= 4 else turned
        return images


def class_variants(rotations: bool, mirrors: bool = False) -> tuple[int, ...]:
    return tuple(v for v in range(8) if (rotations or v % 4 == 0) and (mirrors or v < 4))


def decode_classes(
    classes: Classes,
    size: int,
    variants: tuple[int, ...] = (0,),
    budget_mib: float | None = None,
) -> ImageStore:
    """Decodes all images. A split of grey images alone keeps one channel."""
    if budget_mib is None:
        budget_mib = float(os.environ.get("FEWSHOT_MEMORY_MIB") or MEMORY_BUDGET_MIB)
    sources = [source for images in classes.values() for source in images]
    shape = (len(sources), size, size, 3)
    if math.prod(shape) <= budget_mib * 2**20:
        pixels, grey = np.empty(shape, np.uint8), True
        for index, square in enumerate(_squares(sources, size)):
            pixels[index], grey = square, grey and square.shape[-1] == 1
        pixels = pixels[..., :1].copy() if grey else pixels
    else:
        pixels = _on_disk(sources, shape)
    return ImageStore(pixels, tuple(classes), np.array(list(map(len, classes.values()))), variants)


def _squares(sources: Sequence[Source], size: int) -> Iterator[np.ndarray]:
    with Progress("Decoding", len(sources)) as progress:
        for square in read_squares(sources, size):
            if isinstance(square, UnreadableImageError):
                raise square
            yield square
            progress.advance(1)


def _on_disk(sources: Sequence[Source], shape: tuple[int, int, int, int]) -> np.ndarray:
    """Maps a file of raw pixels, which ends in one byte for the number of channels in use.

    The file's name says which images it holds and which state of them, so changed sources are
    decoded again, and their new file replaces the old one.
    """
    folder = cache_folder() / "images"
    folder.mkdir(parents=True, exist_ok=True)
    paths = [source for source in sources if isinstance(source, str)]
    # Splits often share one folder, so the first image's path tells them apart.
    family = _digest([shape[1], paths[0] if paths else sources[0]])
    path = folder / f"{family}-{_digest(map(_state, sources))}.pixels"
    with FileLock(folder / f"{family}.lock"):
        if not path.exists() or path.stat().st_size != math.prod(shape) + 1:
            for stale in folder.glob(f"*{family}-*"):
                stale.unlink()
            if math.prod(shape) > shutil.disk_usage(folder).free:
                raise FewShotError(
                    f"The decoded images take {math.prod(shape) / 2**30:.1f} GiB, more than is "
                    f"free in {folder}. Point FEWSHOT_CACHE at a larger disk."
                )
            log.info("Decoding %s images into %s.", f"{len(sources):,}", path)
            # Written in order, not through the map: there a full disk is a crash, not an error.
            with replacing(path) as partial, partial.open("wb") as file:
                channels = 1
                for square in _squares(sources, shape[1]):
                    file.write(np.broadcast_to(square, shape[1:]).tobytes())
                    channels = max(channels, square.shape[-1])
                file.write(bytes([channels]))
        mapped = np.memmap(path, np.uint8, "r")
    return mapped[:-1].reshape(shape)[..., : mapped[-1]]


def _state(source: Source) -> object:
    if not isinstance(source, str):
        return source
    status = os.stat(source)
    return source, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(items: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(repr(item).encode())
    return digest.hexdigest()[:20]
