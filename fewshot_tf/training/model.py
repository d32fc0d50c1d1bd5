"""An embedder and a head as one Keras model, with its own training step."""

import keras
import tensorflow as tf

from fewshot_tf.classifier.building import build_embedder, build_head, by_path
from fewshot_tf.devices import Device
from fewshot_tf.episodes.store import class_variants
from fewshot_tf.features import Features
from fewshot_tf.formats.record import Record
from fewshot_tf.networks.neck import linear
from fewshot_tf.training.turning import TURNS, turn_last_images


class EpisodicModel(keras.Model):
    """Episodes of images, `[tasks, ways, shots + queries, size, size, channels]`, to logits.

    Attributes:
        sizes: Of the embedding and the views, outside training.
    """

    def __init__(self, record: Record, device: Device) -> None:
        super().__init__(name="model", dtype="float32")
        self.settings = settings = record.settings
        self.device = device
        design = record.design
        self.embedder = build_embedder(design, device, design.head)
        self.embedder.backbone.trainable = not settings.training.freeze
        self.sizes = self.embedder.sizes

        self.classifier = None
        variants = class_variants(settings.data.rotations, settings.data.mirrors)
        classes = len(record.classes.get("train", ())) * len(variants)
        classes *= TURNS if settings.training.turned_classes else 1
        if settings.training.whole_class and classes:
            size = settings.network.embedding_size or self.embedder.backbone_sizes[0]
            self.classifier = linear(size, classes, "classifier")

        self.head = build_head(design, device, design.head, self.sizes, self.embedder.map_size)
        self.built = True
        self._gradients = tf.function(
            self._compute_gradients, jit_compile=device.xla, autograph=False
        )

    def before_neck(self, images: tf.Tensor, training: bool = False) -> Features:
        patches = training and self.settings.training.every_place
        return self.embedder.before_neck(images, training, patches)

    def call(self, episodes: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Logits `[tasks, ways * queries, ways]`, with the queries in class order.

        A frozen backbone's episodes may hold each image's joined vectors in its place.
        """
        return self._logits(self._features(episodes, training), episodes.shape, training)

    def _features(self, episodes: tf.Tensor, training: bool) -> Features:
        flat = tf.reshape(episodes, (-1, *episodes.shape[3:]))
        if len(flat.shape) == 2:
            embedding, *views = tf.split(flat, self.embedder.backbone_sizes, axis=1)
            return self.embedder.neck.transform(Features(embedding, tuple(views)))
        return self.embedder.neck.transform(self.before_neck(flat, training))

    def _class_logits(self, features: Features) -> tf.Tensor:
        """Over all training classes, `[tasks, rows, classes]`: a row for each image or place."""
        assert self.classifier is not None
        rows, count = features.embedding, self.settings.episode.train_shape.images
        if features.patches is not None:
            _, height, width, channels = features.patches.shape
            places = Features(tf.reshape(features.patches, [-1, channels]))
            rows, count = self.embedder.neck.transform(places).embedding, count * height * width
        return self.classifier(tf.reshape(rows, [-1, count, rows.shape[-1]]))

    def _logits(self, features: Features, shape: tf.TensorShape, training: bool) -> tf.Tensor:
        inputs = self.head.inputs(features)
        embeddings = tf.reshape(inputs, (-1, *shape[1:3], inputs.shape[-1]))
        shots = self.settings.episode.shots
        if training and self.settings.episode.swap_roles:
            # Each turn is a further task for the head.
            turns = range(0, embeddings.shape[2], shots)
            embeddings = tf.concat([tf.roll(embeddings, -turn, axis=2) for turn in turns], axis=0)
        _, ways, per_class, dim = embeddings.shape
        query = tf.reshape(embeddings[:, :, shots:], [-1, ways * (per_class - shots), dim])
        return self.head(embeddings[:, :, :shots], query, training=training)

    def train_step(self, data: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
        """One update. Loss, accuracy and gradients are weighted to be summed over replicas."""
        gradients, logs = self._gradients(*data)
        self.optimizer.apply_gradients(zip(gradients, self.trainable_variables, strict=True))
        return logs

    def _compute_gradients(
        self, images: tf.Tensor, classes: tf.Tensor, weights: tf.Tensor
    ) -> tuple[list[tf.Tensor], dict[str, tf.Tensor]]:
        """Apart from the update, so that XLA can compile it without the replicas' exchange."""

        def weighted(values: tf.Tensor) -> tf.Tensor:  # [turns * tasks, queries]
            by_task = tf.reshape(values, [-1, tf.size(weights), values.shape[-1]])
            return tf.reduce_sum(weights * tf.reduce_mean(by_task, axis=[0, 2]))

        def judge(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
            """Loss and accuracy, for rows of logits that have each label in turn."""
            labels = tf.repeat(labels, logits.shape[1] // labels.shape[-1], axis=-1)
            labels = tf.broadcast_to(labels, tf.shape(logits)[:2])
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            right = tf.argmax(logits, axis=-1, output_type=tf.int32) == labels
            return tf.stack([weighted(losses), weighted(tf.cast(right, tf.float32))])

        share = self.settings.training.whole_class
        outcome = tf.zeros(2)  # Loss and accuracy.
        if self.settings.training.turned_classes:
            images, classes = turn_last_images(images, classes)
        with tf.GradientTape() as tape:
            features = self._features(images, training=True)
            if share < 1:
                logits = self._logits(features, images.shape, training=True)
                outcome += (1 - share) * judge(logits, tf.range(logits.shape[-1]))
                penalty = sum(self.head.losses)
                outcome += tf.stack([tf.reduce_sum(weights) * penalty, 0.0])
            if self.classifier is not None:
                outcome += share * judge(self._class_logits(features), classes)
            loss, accuracy = tf.unstack(outcome)
        variables = [variable.value for variable in self.trainable_variables]
        gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
        return gradients, {"loss": loss, "accuracy": accuracy}

    def named_weights(self) -> dict[str, keras.Variable]:
        """The weights under the names that run folders store them by."""
        others = by_path(self.classifier) if self.classifier else {}
        return self.embedder.named_weights() | others | by_path(self.head)
