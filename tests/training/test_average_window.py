import pytest

from fewshot_tf.classifier.models import open_model
from fewshot_tf.devices import PORTABLE
from fewshot_tf.training.run import train
from tests.conftest import SMALL
from tests.exporting import assert_export_answers_alike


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
    assert_export_answers_alike(run, tmp_path / name)
