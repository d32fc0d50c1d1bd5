"""Trains jobs from `export.py` under JAX, and leaves each as a run folder with its best model.

python -m benchmarks.stablehlo.run DATASET JOB...

DATASET holds images/, and CSV files of `filename,label`. The test classes' images are not read:
`fewshot evaluate --model=JOB` scores them. Episodes come from other random numbers than those of
`fewshot train`, and Pillow resizes the images.
"""

import csv
import functools
import json
import re
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np
from PIL import Image

from fewshot_tf.episodes.drawing import draw_images

jax.config.update("jax_enable_x64", True)
DTYPES = {"f32": "float32", "i64": "int64", "i32": "int32", "ui8": "uint8"}


class Step:
    """One exported function, compiled."""

    def __init__(self, path: Path, device: Any) -> None:
        text, self.device = path.read_text(), device
        parameters = re.search(r"@main\((.*?)\) ->", text)[1]
        types = [kind.split("x") for kind in re.findall(r"tensor<(\w+)>", parameters)]
        self.shapes = [tuple(map(int, shape)) for *shape, _ in types]
        self.dtypes = [DTYPES[dtype] for *_, dtype in types]
        options = jax.extend.backend.get_compile_options(1, 1)
        self.executable = device.client.compile_and_load(text, [device], options)
        self.unused: list[Any] | None = None

    def __call__(self, state: list[Any], *arguments: Any) -> list[Any]:
        if self.unused is None:
            rest = list(zip(self.shapes, self.dtypes, strict=True))[len(state) + len(arguments) :]
            self.unused = jax.device_put([np.zeros(*kind) for kind in rest], self.device)
        given = jax.device_put(arguments, self.device)
        return self.executable.execute([*state, *given, *self.unused])


@functools.cache
def read_images(dataset: Path, classes: tuple[str, ...], size: int, mode: str) -> np.ndarray:
    """The images in class order, as `[images, size, size, channels]`."""
    files: dict[str, list[str]] = {}
    for manifest in dataset.glob("*.csv"):
        with manifest.open() as file:
            for row in csv.DictReader(file):
                files.setdefault(row["label"], []).append(row["filename"])
    paths = (dataset / "images" / name for label in classes for name in sorted(files[label]))
    images = (Image.open(path).convert(mode) for path in paths)
    squares = [np.asarray(image.resize((size, size), Image.Resampling.BICUBIC)) for image in images]
    return np.reshape(squares, (len(squares), size, size, -1))


class Job:
    def __init__(self, folder: Path, dataset: Path, device: Any) -> None:
        self.folder, self.dataset, self.device = folder, dataset, device
        self.record = json.loads((folder / "config.json").read_text())
        self.settings = self.record["config"]
        self.random = np.random.default_rng(self.settings["seed"])
        start = dict(np.load(folder / "start.npz"))
        self.rates, self.sides = start.pop("rates"), start.pop("sides")
        self.count = len(start)  # Of variables, which are each step's first parameters.

        self.steps = {side: Step(folder / f"train_{side}.mlir", device) for side in set(self.sides)}
        self.embed = Step(folder / "embed.mlir", device)
        self.score = Step(folder / "score.mlir", device)
        self.start = list(map(self._in_full, start.values(), self.embed.shapes))

    def _in_full(self, value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if value.shape == shape:
            return value
        return value * (2 * self.random.random(shape, np.float32) - 1)

    def pixels(self, split: str) -> np.ndarray:
        classes, size = tuple(self.record["classes"][split]), self.settings["image_size"]
        mode = "L" if self.embed.shapes[self.count][-1] == 1 else "RGB"
        pixels = read_images(self.dataset, classes, size, mode)
        if not self.settings["rotations"]:
            return pixels
        return np.concatenate([np.rot90(pixels, turn, axes=(1, 2)) for turn in range(4)])

    def episodes(self, step: Step, split: str, episodes: int) -> np.ndarray:
        """`[calls, episodes, ways, shots + queries]`. Episodes that fill no call are left out."""
        each, ways, per_class = step.shapes[self.count + 1]
        sizes = list(self.record["classes"][split].values())
        counts = np.tile(sizes, 4 if self.settings["rotations"] else 1)
        noise = self.random.integers(2**62, size=(episodes // each * each, ways, 1 + per_class))
        return np.int32(draw_images(noise, counts)).reshape(-1, each, ways, per_class)

    def validation(self) -> Any:
        """A function from the state to the accuracy of each validation episode."""
        pixels, batch = self.pixels("val"), self.embed.shapes[self.count][0]
        padded = np.resize(pixels, (-(-len(pixels) // batch), batch, *pixels.shape[1:]))
        batches = jax.device_put(list(padded), self.device)
        blocks = self.episodes(self.score, "val", self.settings["val_episodes"])

        def validate(state: list[Any]) -> np.ndarray:
            vectors = np.concatenate([self.embed(state, images)[0] for images in batches])
            vectors = jax.device_put(vectors[: len(pixels)], self.device)
            return np.concatenate([self.score(state, vectors, block)[0] for block in blocks])

        return validate

    def train(self) -> None:
        validate = self.validation()
        state, pixels = jax.device_put((self.start, self.pixels("train")), self.device)
        blocks = self.episodes(self.steps[self.sides[0]], "train", len(self.rates))
        history: list[dict[str, Any]] = []
        sums, done, began = [], 0, time.perf_counter()
        for block in blocks:
            step, rates = self.steps[self.sides[done]], self.rates[done : done + len(block)]
            logs, *state = step(state, pixels, block, rates, np.int32(done))[: 1 + self.count]
            sums.append(logs)
            done += len(block)
            if done % self.settings["val_every"] and done + len(block) <= len(self.rates):
                continue
            scores = validate(state)
            if scores.mean() >= max((row["val_accuracy"] for row in history), default=0):
                self._keep(state)
            loss, accuracy = np.mean(sums, axis=0) / len(block)
            row = {"episode": done, "seconds": round(time.perf_counter() - began, 1)}
            row |= {"loss": loss, "accuracy": accuracy, "val_accuracy": scores.mean()}
            history.append(row | {"val_ci95": 1.96 * scores.std(ddof=1) / len(scores) ** 0.5})
            self._write(history)
            sums = []
        best = max(history, key=lambda row: row["val_accuracy"])
        print(
            f"{self.folder.name}: {1000 * history[-1]['seconds'] / done:.2f} ms an episode, "
            f"validation {best['val_accuracy']:.2%} at episode {best['episode']:,}",
            flush=True,
        )

    def _keep(self, state: list[Any]) -> None:
        names = json.loads((self.folder / "weights.json").read_text())
        np.savez(self.folder / "model.npz", **dict(zip(names, state, strict=False)))

    def _write(self, history: list[dict[str, Any]]) -> None:
        with (self.folder / "history.csv").open("w") as file:
            writer = csv.DictWriter(file, list(history[0]))
            writer.writeheader()
            writer.writerows(history)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        Job(Path(name), Path(sys.argv[1]), jax.devices()[0]).train()
