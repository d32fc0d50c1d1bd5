import numpy as np
import pytest

from fewshot_tf import FewShotClassifier
from fewshot_tf.classifier.models import open_model
from fewshot_tf.devices import PORTABLE
from fewshot_tf.training.run import train
from tests.conftest import SMALL, draw_folder


@pytest.fixture(scope="module")
def run(tmp_path_factory, drawings):
    """A run whose last map has 3 × 3 places, so that the squares at its edges are cut short."""
    folder = tmp_path_factory.mktemp("averaged") / "run"
    settings = {"dataset": str(drawings), "head": "nulling", "image_size": 48, "average_window": 2}
    train(folder, SMALL | settings | {"episodes": 10, "val_every": 10, "precision": "float32"})
    return folder


def test_a_stored_run_keeps_the_window(run):
    assert open_model(run).embedder(PORTABLE).sizes == (2 * 2 * 64,)


@pytest.mark.parametrize("name", ["saved_model", "model.tflite"])
def test_exports_keep_the_window(run, tmp_path, name):
    draw_folder(tmp_path / "support", range(30, 33), 2)
    draw_folder(tmp_path / "queries", range(30, 33), [20])
    classifier = FewShotClassifier(run, precision="float32").fit(tmp_path / "support")
    classifier.export(tmp_path / name)
    expected = classifier.predict_proba(tmp_path / "queries")
    found = FewShotClassifier.load(tmp_path / name).predict_proba(tmp_path / "queries")
    np.testing.assert_allclose(found, expected, atol=0.02)
