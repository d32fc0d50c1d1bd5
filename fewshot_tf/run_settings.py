"""The settings of a training run, in groups. `None` leaves a choice to the data or the model."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fewshot_tf import limits
from fewshot_tf.errors import FewShotError
from fewshot_tf.settings import HEAD_NAMES, TRAINING_PRECISIONS, Settings, Shape, setting


@dataclasses.dataclass(frozen=True)
class DataSettings(Settings):
    """Which images, and how they are drawn."""

    dataset: str = setting(
        "glyphs", "glyphs, omniglot, cifar_fs, tfds:NAME, a folder or a CSV manifest."
    )
    rotations: bool = setting(False, "Each 90-degree rotation of a class is a class of its own.")
    mirrors: bool = setting(False, "In training, so is each mirror image of a class.")
    seed: int = setting(0, "Decides weights, episodes and the division of classes.", 0, 2**31 - 1)
    split_seed: int | None = setting(
        None, "Decides the division of classes in place of --seed.", 0, 2**31 - 1
    )
    random_split: bool = setting(
        False, "Pool the data set's splits, and divide the classes at random in the same numbers."
    )

    @property
    def division_seed(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed


@dataclasses.dataclass(frozen=True)
class EpisodeSettings(Settings):
    """The size of episodes."""

    ways: int = setting(5, "Classes in a validation or test episode.", 2)
    shots: int = setting(5, "Support images a class.", 1)
    queries: int = setting(15, "Query images a class in a validation or test episode.", 1)
    train_ways: int | None = setting(None, "Classes in a training episode. Default: --ways.", 2)
    train_queries: int | None = setting(None, "Queries a class in training. Default: --queries.", 1)
    swap_roles: bool = setting(
        False, "Each image of a training episode takes a turn as support, at no cost in embedding."
    )

    @property
    def shape(self) -> Shape:
        return Shape(self.ways, self.shots, self.queries)

    @property
    def train_shape(self) -> Shape:
        return Shape(self.train_ways or self.ways, self.shots, self.train_queries or self.queries)


@dataclasses.dataclass(frozen=True)
class NetworkSettings(Settings):
    """The network from pixels to features."""

    backbone: str = setting(
        "conv4",
        "conv4, conv6, conv8, resnet10, resnet12, a pretrained encoder such as dinov2_small, or a "
        ".keras file. auto picks it and the episodes to suit the images, as for a folder with no "
        "other flags.",
    )
    image_size: int | None = setting(
        None,
        "Side of the square that images are resized to. Default: 28 for glyphs and omniglot, 32 "
        "for cifar_fs, 224 for a pretrained backbone, and 84 otherwise.",
        16,
        limits.IMAGE_SIZE,
    )
    pooling: str = setting("up", "How conv4's pooling rounds odd sizes.", choices=("up", "down"))
    average_window: int = setting(1, "Average conv4's last map over squares of this side.", 1)
    embedding_size: int = setting(0, "Project embeddings to this many dimensions; 0 does not.", 0)
    adapter: bool = setting(False, "Learn a linear map of embeddings that starts as the identity.")
    test_crops: bool = setting(
        False, "Outside training, average over an image, its mirror image and four corner crops."
    )
    weighted_mean: bool = setting(
        False, "Outside training, weight each place of the last map by its length, and centre."
    )
    all_orientations: bool = setting(
        False, "Outside training, join an image's embeddings in all eight turns and mirror images."
    )


@dataclasses.dataclass(frozen=True)
class HeadSettings(Settings):
    """The head, and the options that some heads take."""

    head: str = setting("regression", f"One of {', '.join(HEAD_NAMES)}.")
    squared: bool = setting(True, "Logits are minus the squared distance, not minus the distance.")
    normalize: bool = setting(
        True,
        "regression: unit embeddings and a learned temperature. nulling: unit vectors while the "
        "null space is built.",
    )
    ridge: float = setting(1e-3, "regression: the least-squares regulariser, lambda 1.", 0)
    orthogonality: float = setting(0.0, "regression: weight of the subspace loss, lambda 2.", 0)
    rank: int = setting(0, "regression: most dimensions of a class's subspace; 0 keeps all.", 0)
    unit_references: bool = setting(
        False,
        "nulling: normalise each reference, as the paper does, and not their combination, as its "
        "authors' later code does. The paper's form also has --nosquared.",
    )
    reference_length: float = setting(1.0, "nulling: the references' length at the start.", 1e-6)
    first_order: bool = setting(False, "maml: leave out the second derivatives.")


@dataclasses.dataclass(frozen=True)
class AugmentSettings(Settings):
    """Random changes to training images."""

    train_sizes: str = setting(
        "", "Sides that training crops grow through, for equal shares of the run, such as 48,64,80."
    )
    crop: float = setting(1.0, "Least share of an image's area that a random crop keeps.", 0.01, 1)
    jitter: float = setting(0.0, "Random change of brightness, contrast and saturation.", 0, 1)
    flip: bool = setting(False, "Mirror half of the training images.")
    distort: float = setting(0.0, "Strength of random affine distortions, for drawings.", 0, 3)
    fade: float = setting(0.0, "The share of --distort that has faded by the last episode.", 0, 1)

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


@dataclasses.dataclass(frozen=True)
class TrainingSettings(Settings):
    """Where the weights start, and how they are updated."""

    weights: str | None = setting(
        None, "A local copy of the pretrained backbone's repository. --backbone takes one too."
    )
    start_from: str | None = setting(None, "A run folder whose backbone's weights to start from.")
    freeze: bool = setting(False, "Keep the backbone as it is, and train only what follows it.")
    whole_class: float = setting(
        0.0, "The share of the loss that comes from a classifier over all training classes.", 0, 1
    )
    every_place: bool = setting(
        False, "The --whole_class classifier labels each place of the last map, not their mean."
    )
    turned_classes: bool = setting(
        False, "Turn one image a class, for the --whole_class classifier to tell the quarter turn."
    )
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
    precision: str = setting("auto", "The backbone's arithmetic.", choices=TRAINING_PRECISIONS)


@dataclasses.dataclass(frozen=True)
class ScoringSettings(Settings):
    """Validation, and the final test."""

    val_every: int = setting(500, "Training episodes between validations.", 1)
    val_episodes: int = setting(600, "Episodes in a validation.", 1)
    test_episodes: int = setting(600, "Episodes in the final test.", 1)
    baseline: bool = setting(False, "Also score dinov2_small on those episodes, with no training.")

    @property
    def episodes(self) -> dict[str, int]:
        return {"val": self.val_episodes, "test": self.test_episodes}


@dataclasses.dataclass(frozen=True)
class RunSettings:
    """All that decides the result of a run. Flags, recipes and run folders list it flat."""

    data: DataSettings = DataSettings()
    episode: EpisodeSettings = EpisodeSettings()
    network: NetworkSettings = NetworkSettings()
    head: HeadSettings = HeadSettings()
    augment: AugmentSettings = AugmentSettings()
    training: TrainingSettings = TrainingSettings()
    scoring: ScoringSettings = ScoringSettings()

    @classmethod
    def from_flat(cls, values: Mapping[str, Any]) -> "RunSettings":
        """From any of the groups' fields, by name."""
        if unknown := values.keys() - {field.name for field in FIELDS}:
            raise FewShotError(f"There is no setting {min(unknown)!r}.")
        groups: dict[str, Any] = {}
        for group in dataclasses.fields(cls):
            kind: Any = group.type
            names = {field.name for field in dataclasses.fields(kind)}
            groups[group.name] = kind(**{name: values[name] for name in names & values.keys()})
        return cls(**groups)

    @property
    def head_options(self) -> dict[str, Any]:
        """The arguments of the run's head. Each head takes those that it knows."""
        ways = self.episode.train_shape.ways
        learned = self.training.whole_class < 1
        options = {"train_ways": ways, "learned": learned, "num_references": ways if learned else 0}
        options |= dataclasses.asdict(self.head)
        del options["head"]
        return options

    @property
    def embeds_once(self) -> bool:
        """Whether a training image's features are the same in each episode."""
        network = self.network
        differs_in_test = network.all_orientations or network.test_crops or network.weighted_mean
        needs_images = self.training.every_place or self.training.turned_classes
        return self.training.freeze and not (
            self.augment.augments or differs_in_test or needs_images
        )

    def to_flat(self) -> dict[str, Any]:
        groups = dataclasses.asdict(self).values()
        return {name: value for group in groups for name, value in group.items()}

    def replace(self, **changes: Any) -> "RunSettings":
        return self.from_flat(self.to_flat() | changes)


FIELDS = [
    field
    for group in dataclasses.fields(RunSettings)
    for field in dataclasses.fields(group.type)  # type: ignore[arg-type]
]
DEFAULTS = {field.name: field.default for field in FIELDS}
