import numpy as np
import pytest

from fewshot_tf.data.datasets import read_support, select
from fewshot_tf.data.store import decode_classes
from fewshot_tf.devices import PORTABLE
from fewshot_tf.loading import open_model
from fewshot_tf.training.run import train
from fewshot_tf.training.run_folder import RunFolder
from fewshot_tf.training.whitening import SHRINKAGE
from tests.conftest import SMALL


@pytest.fixture(scope="module")
def run(tmp_path_factory, drawings):
    folder = RunFolder(tmp_path_factory.mktemp("whole") / "run")
    settings = {"whole_class": 1.0, "whiten": True, "both_sides": True, "precision": "float32"}
    settings |= {"dataset": str(drawings), "head": "nulling", "episodes": 80, "val_every": 40}
    train(folder.path, SMALL | settings)
    return folder


def test_the_classifier_learns_which_class_each_way_is(run):
    assert run.history()[-1]["accuracy"] > 0.7  # Of 13 classes, three in each episode.
    assert run.result()["accuracy"] > 0.6


def test_whitening_centres_and_evens_out_the_training_classes(run, drawings):
    model = open_model(run.path).build(PORTABLE)
    classes = select(read_support(str(drawings)), run.record().classes["train"])
    pixels = decode_classes(classes, 28).pixels
    features = model.features_of(pixels)
    np.testing.assert_allclose(model.features_of(pixels[:, :, ::-1]), features, atol=1e-4)
    white = model.embed(features).numpy()
    np.testing.assert_allclose(white.mean(axis=0), 0, atol=1e-3)

    def variances(rows):
        by_class = rows.reshape(len(classes), 8, -1).astype(float)
        strays = (by_class - by_class.mean(axis=1, keepdims=True)).reshape(rows.shape)
        return np.linalg.eigvalsh(np.cov(strays.T, bias=True))

    before = variances(features)
    expected = before / (before + SHRINKAGE * before.mean())
    np.testing.assert_allclose(variances(white), expected, atol=1e-3)
