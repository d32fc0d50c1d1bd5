"""The support set that a head enrols: embeddings in class order, of equal classes or not."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from fewshot_tf.heads.algebra import axis_size, sum_segments


@dataclasses.dataclass(frozen=True)
class Support:
    embeddings: tf.Tensor  # float64 [tasks, examples, dim], one class after another
    counts: tf.Tensor  # int32 [ways]
    shots: int | tf.Tensor | None = None  # Set where all classes are known to be of one size.
    borrowed: float | tf.Tensor = 0.0  # The examples' worth that queries have added to each class.

    @classmethod
    def dense(cls, embeddings: tf.Tensor) -> "Support":
        """From `[tasks, ways, shots, dim]`."""
        tasks, ways, shots, dim = (axis_size(embeddings, axis) for axis in range(4))
        flat = tf.reshape(tf.cast(embeddings, tf.float64), [tasks, ways * shots, dim])
        return cls(flat, tf.fill([ways], shots), shots)

    @property
    def ways(self) -> int | tf.Tensor:
        return axis_size(self.counts, 0)

    @property
    def labels(self) -> tf.Tensor:
        """The class of each example: `[examples]`."""
        examples = tf.range(axis_size(self.embeddings, 1))
        return tf.searchsorted(tf.cumsum(self.counts), examples, side="right")

    @property
    def sizes(self) -> tf.Tensor:
        """`counts`, in float64."""
        return tf.cast(self.counts, tf.float64)

    @property
    def worth(self) -> tf.Tensor:
        """How well each class is known, in examples. The corrections for small ones go by this."""
        return self.sizes + self.borrowed

    @property
    def imbalance(self) -> tf.Tensor:
        """0 for classes of one size, and towards 1 as the largest dwarfs the smallest."""
        return 1 - tf.reduce_min(self.worth) / tf.reduce_max(self.worth)

    @property
    def shares(self) -> tf.Tensor:
        """Weights of the examples that sum to 1, and to the same for each class: `[examples]`."""
        return 1 / tf.gather(self.sizes, self.labels) / tf.cast(self.ways, tf.float64)

    @property
    def has_classmates(self) -> tf.Tensor:
        """For each example, whether its class outlasts leaving it out: `[examples]`."""
        return tf.gather(self.counts, self.labels) > 1

    def with_embeddings(self, embeddings: tf.Tensor) -> "Support":
        return dataclasses.replace(self, embeddings=embeddings)

    def sums(self, values: tf.Tensor) -> tf.Tensor:
        """From `[tasks, examples, n]` to each class's sum, `[tasks, ways, n]`."""
        if self.shots is None:
            return sum_segments(values, self.labels, self.ways)
        return tf.reduce_sum(self._by_class(values), axis=2)

    def means(self) -> tf.Tensor:
        """`[tasks, ways, dim]`."""
        return self.sums(self.embeddings) / self.sizes[:, None]

    def map_classes(self, rows_of: Callable[[tf.Tensor], tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """Applies a map from `[tasks, n, shots, dim]` to `[tasks, n, rows, dim]` to every class.

        Classes of one size go together, so nothing is padded. Returns all rows,
        `[tasks, all rows, dim]`, and the class that owns each, `[all rows]`.
        """

        def apply(group: tf.Tensor, classes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            rows = rows_of(group)
            owners = tf.reshape(tf.tile(classes[:, None], [1, axis_size(rows, 2)]), [-1])
            return Support.dense(rows).embeddings, owners

        if self.shots is not None:
            return apply(self._by_class(self.embeddings), tf.range(self.ways))

        sizes, starts = tf.unique(self.counts).y, tf.cumsum(self.counts, exclusive=True)
        tasks, _, dim = self.embeddings.shape

        def add_size(i: tf.Tensor, rows: tf.Tensor, owners: tf.Tensor) -> tuple[tf.Tensor, ...]:
            classes = tf.cast(tf.where(tf.equal(self.counts, sizes[i]))[:, 0], tf.int32)
            members = tf.gather(starts, classes)[:, None] + tf.range(sizes[i])
            more, theirs = apply(tf.gather(self.embeddings, members, axis=1), classes)
            return i + 1, tf.concat([rows, more], axis=1), tf.concat([owners, theirs], axis=0)

        _, rows, owners = tf.while_loop(
            lambda i, *_: i < tf.size(sizes),
            add_size,
            (0, self.embeddings[:, :0], tf.zeros([0], tf.int32)),
            shape_invariants=tuple(map(tf.TensorShape, ([], [tasks, None, dim], [None]))),
        )
        return rows, owners

    def _by_class(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(
            values, [axis_size(values, 0), self.ways, self.shots, axis_size(values, 2)]
        )
