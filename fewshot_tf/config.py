"""The settings of a training run. This module loads without TensorFlow."""

import dataclasses
import math
from typing import Any

from fewshot_tf import limits
from fewshot_tf.errors import FewShotError

PRECISIONS = ("auto", "float32", "bfloat16")
HEAD_NAMES = "regression, nulling, prototype, matching, relation, r2d2, maml or auto"
SPLITS = ("train", "val", "test")


def setting(
    default: Any,
    doc: str,
    least: float | None = None,
    most: float | None = None,
    choices: tuple[str, ...] = (),
) -> Any:
    """A field with its description and the values that it may take."""
    metadata = {"doc": doc, "least": least, "most": most, "choices": choices}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Holds each field to what its `setting` allows."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, allowed = getattr(self, field.name), field.metadata
            if value is None:
                continue
            if isinstance(value, float) and not math.isfinite(value):
                rule = "a finite number"
            elif allowed["choices"] and value not in allowed["choices"]:
                rule = f"one of {', '.join(allowed['choices'])}"
            elif allowed["least"] is not None and value < allowed["least"]:
                rule = f"at least {allowed['least']:,}"
            elif allowed["most"] is not None and value > allowed["most"]:
                rule = f"at most {allowed['most']:,}"
            else:
                continue
            raise FewShotError(f"--{field.name} must be {rule}, not {value!r}.")


@dataclasses.dataclass(frozen=True)
class Shape:
    """The classes of an episode, and the support and query images of each class."""

    ways: int
    shots: int
    queries: int

    def __post_init__(self) -> None:
        way_out = "Lower the ways, shots or queries."
        limits.check("Images in an episode", self.images, limits.EPISODE_IMAGES, way_out)

    def check_episodes(self, episodes: int) -> None:
        """Refuses to score more of these episodes than memory is sure to hold."""
        what, way_out = "Images in all scored episodes", "Score fewer or smaller episodes."
        limits.check(what, episodes * self.images, limits.SCORED_IMAGES, way_out)

    @property
    def per_class(self) -> int:
        return self.shots + self.queries

    @property
    def images(self) -> int:
        return self.ways * self.per_class


@dataclasses.dataclass(frozen=True)
class Config(Settings):
    """All that decides the result of a run. `None` leaves the choice to the data or the model."""

    dataset: str = setting(
        "glyphs", "glyphs, omniglot, cifar_fs, tfds:NAME, a folder or a CSV manifest."
    )
    image_size: int | None = setting(
        None,
        "Side of the square that images are resized to. Default: 28 for glyphs and omniglot, 32 "
        "for cifar_fs, 224 for a pretrained backbone, and 84 otherwise.",
        16,
        limits.IMAGE_SIZE,
    )
    rotations: bool = setting(False, "Each 90-degree rotation of a class is a class of its own.")
    mirrors: bool = setting(False, "In training, so is each mirror image of a class.")
    seed: int = setting(0, "Decides weights, episodes and the division of classes.", 0, 2**31 - 1)

    ways: int = setting(5, "Classes in a validation or test episode.", 2)
    shots: int = setting(5, "Support images a class.", 1)
    queries: int = setting(15, "Query images a class in a validation or test episode.", 1)
    train_ways: int | None = setting(None, "Classes in a training episode. Default: --ways.", 2)
    train_queries: int | None = setting(None, "Queries a class in training. Default: --queries.", 1)
    swap_roles: bool = setting(
        False, "Each image of a training episode takes a turn as support, at no cost in embedding."
    )

    backbone: str = setting(
        "conv4",
        "conv4, conv6, conv8, resnet10, resnet12, or pretrained resnet18 or dinov2_small. auto "
        "picks it and the episodes to suit the images, as for a folder with no other flags.",
    )
    weights: str | None = setting(
        None, "A local copy of the pretrained backbone's repository. --backbone takes one too."
    )
    start_from: str | None = setting(None, "A run folder whose backbone's weights to start from.")
    freeze: bool = setting(False, "Keep the backbone as it is, and train only what follows it.")
    pooling: str = setting("up", "How conv4's pooling rounds odd sizes.", choices=("up", "down"))
    embedding_size: int = setting(0, "Project embeddings to this many dimensions; 0 does not.", 0)
    adapter: bool = setting(False, "Learn a linear map of embeddings that starts as the identity.")
    test_crops: bool = setting(
        False, "Outside training, average over an image, its mirror image and four corner crops."
    )
    all_orientations: bool = setting(
        False, "Outside training, join an image's embeddings in all eight turns and mirror images."
    )

    head: str = setting("regression", f"{HEAD_NAMES}.")
    squared: bool = setting(True, "Logits are minus the squared distance, not minus the distance.")
    normalize: bool = setting(
        True,
        "regression: unit embeddings and a learned temperature. nulling: unit vectors while the "
        "null space is built.",
    )
    ridge: float = setting(1e-3, "regression: the least-squares regulariser, lambda 1.", 0)
    orthogonality: float = setting(0.0, "regression: weight of the subspace loss, lambda 2.", 0)
    rank: int = setting(0, "regression: most dimensions of a class's subspace; 0 keeps all.", 0)
    first_order: bool = setting(False, "maml: leave out the second derivatives.")
    whole_class: float = setting(
        0.0, "The share of the loss that comes from a classifier over all training classes.", 0, 1
    )

    train_sizes: str = setting(
        "", "Sides that training crops grow through, for equal shares of the run, such as 48,64,80."
    )
    crop: float = setting(1.0, "Least share of an image's area that a random crop keeps.", 0.01, 1)
    jitter: float = setting(0.0, "Random change of brightness, contrast and saturation.", 0, 1)
    flip: bool = setting(False, "Mirror half of the training images.")
    distort: float = setting(0.0, "Strength of random affine distortions, for drawings.", 0, 3)
    fade: float = setting(0.0, "The share of --distort that has faded by the last episode.", 0, 1)

    episodes: int = setting(2000, "Episodes to train on.", 0)
    tasks: int = setting(1, "Episodes in one step, on each device.", 1)
    optimizer: str = setting(
        "adam", "muon orthogonalises the updates of convolutions.", choices=("adam", "muon")
    )
    learning_rate: float | None = setting(
        None,
        "The learning rate. Default: 0.001, or 0.00001 to fine-tune a pretrained backbone.",
        0,
    )
    weight_decay: float = setting(0.0, "Decoupled weight decay, as in AdamW.", 0)
    schedule: str = setting(
        "cosine",
        "cosine warms up and then decays to zero; step halves the rate every --halve_every.",
        choices=("cosine", "constant", "step"),
    )
    halve_every: int = setting(5000, "Episodes between halvings, for --schedule=step.", 1)
    precision: str = setting("auto", "The backbone's arithmetic.", choices=PRECISIONS)

    val_every: int = setting(500, "Training episodes between validations.", 1)
    val_episodes: int = setting(600, "Episodes in a validation.", 1)
    test_episodes: int = setting(600, "Episodes in the final test.", 1)
    baseline: bool = setting(False, "Also score dinov2_small on those episodes, with no training.")

    @property
    def crops(self) -> bool:
        return self.crop < 1 or self.flip or bool(self.train_sizes)

    @property
    def augments(self) -> bool:
        return self.crops or self.jitter > 0 or self.distort > 0

    @property
    def sizes(self) -> list[int]:
        """`train_sizes`, as numbers."""
        sizes = [size.strip() for size in self.train_sizes.split(",") if size.strip()]
        if not all(size.isdecimal() and 16 <= int(size) <= limits.IMAGE_SIZE for size in sizes):
            raise FewShotError(
                f"--train_sizes takes sides from 16 to {limits.IMAGE_SIZE:,} with commas between "
                f"them, not {self.train_sizes!r}."
            )
        return list(map(int, sizes))

    @property
    def shape(self) -> Shape:
        return Shape(self.ways, self.shots, self.queries)

    @property
    def train_shape(self) -> Shape:
        return Shape(self.train_ways or self.ways, self.shots, self.train_queries or self.queries)
