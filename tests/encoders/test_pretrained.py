"""The real weights, which these tests download from Hugging Face."""

import shutil

import huggingface_hub
import keras_hub
import numpy as np
import pytest

from fewshot_tf import FewShotClassifier
from fewshot_tf.classifier.models import open_model
from fewshot_tf.devices import INT8, PORTABLE
from fewshot_tf.encoders.hub import Repository
from fewshot_tf.encoders.pretrained import NAMED, open_pretrained, released_architecture
from fewshot_tf.formats.run_folder import RunFolder
from fewshot_tf.images.resizing import read_squares
from fewshot_tf.training import loop
from fewshot_tf.training.run import train
from fewshot_tf.training.schedule import learning_rate
from tests.conftest import SMALL
from tests.encoders.checkpoints import Original, cosines
from tests.pictures import PICTURE
from tests.serving import serve


@pytest.mark.parametrize(("name", "size"), [("dinov2_small", 518), ("resnet18", 224)])
def test_embeddings_are_those_of_kerashub(name, size):
    """At DINOv2's own size, since KerasHub does not resize positions as PyTorch does."""
    model = open_model(name, image_size=size)
    assert model.design.architecture == released_architecture(name, size)
    images = np.array(list(read_squares([PICTURE], size)))
    folder = Repository(NAMED[name]).file("config.json").parent
    original = keras_hub.models.Backbone.from_preset(str(folder), image_shape=(size, size, 3))
    standard = ((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype("float32")
    if name == "resnet18":  # Twice, since a batch of one takes most of a minute with AVX2.
        expected = np.mean(original(np.repeat(standard, 2, axis=0)), axis=(1, 2))[:1]
    else:
        expected = original({"images": standard}).numpy()[:, 0]
    np.testing.assert_allclose(model.embedder(PORTABLE)(images).embedding, expected, atol=2e-3)


def test_a_copy_of_two_files_is_the_named_encoder(tmp_path):
    repository, _, revision = NAMED["resnet18"].partition("@")
    for file in ("config.json", "model.safetensors"):
        shutil.copy(huggingface_hub.hf_hub_download(repository, file, revision=revision), tmp_path)
    assert open_pretrained(tmp_path) == open_pretrained("resnet18")


@pytest.mark.parametrize("options", [{}, {"freeze": True, "embedding_size": 8}])
def test_training_starts_from_the_pretrained_weights(drawings, tmp_path, monkeypatch, options):
    monkeypatch.setattr(RunFolder, "finish", lambda *_: None)  # Keeps the last checkpoint.
    backbone = "resnet18" if options else str(Original("siglip").save(tmp_path / "model"))
    settings = SMALL | {"dataset": str(drawings), "backbone": backbone, "episodes": 2}
    train(tmp_path / "run", settings | options)
    last, weights = (
        np.load(tmp_path / "run/checkpoint.npz"),
        open_pretrained(backbone, 28).weights(),
    )
    changes = [np.abs(last[k] - v).max() for k, v in weights.items() if k.endswith("kernel")]
    assert max(changes) == 0 if options else 0 < min(changes) <= max(changes) < 1e-4


def test_int8_stays_close_on_real_photographs(real_data):
    model = open_model("dinov2_small")
    images = np.array(
        list(read_squares(sorted(map(str, real_data.glob("flowers/*/*")))[::25], 224))
    )
    int8 = model.encoder(INT8)
    exact = model.embedder(PORTABLE)(images).embedding.numpy()
    assert cosines(int8.encode(images).embedding, exact).mean() > 0.9985
    assert len(int8.content) < 26e6


def test_siglip_labels_flowers_by_their_names_alone(real_data):
    photos = sorted(real_data.glob("flowers/*/*"))[::25]
    names = [photo.parent.name for photo in photos]
    classifier = FewShotClassifier(classes=sorted(set(names)), precision="float32").fit()
    assert classifier.score(photos, names) >= 0.9


def test_a_repository_through_kerashub_gives_that_librarys_features(real_data):
    name = "timm/mobilenetv3_small_100.lamb_in1k"
    images = np.array(list(read_squares([PICTURE] * 2, 224)))  # A batch of one is slow.
    found = open_model(name).embedder(PORTABLE)(images).embedding
    folder = Repository(name).file("config.json").parent
    pixels = keras_hub.layers.ImageConverter.from_preset(str(folder))(images)
    expected = np.mean(keras_hub.models.Backbone.from_preset(str(folder))(pixels), axis=(1, 2))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_real_photographs_from_the_command_to_the_export(real_data, tmp_path, fewshot):
    default, queries = FewShotClassifier(), []
    for kind in sorted(path for path in (real_data / "flowers").iterdir() if path.is_dir()):
        photos = sorted(kind.iterdir())
        (tmp_path / "support" / kind.name).mkdir(parents=True)
        for photo in photos[:5]:
            shutil.copy(photo, tmp_path / "support" / kind.name)
        queries += photos[20:24]
    queries.append(sorted((real_data / "formats/exif").glob("*.jpg"))[5])
    assert (
        default.fit(tmp_path / "support").score(queries[:-1], [q.parent.name for q in queries[:-1]])
        > 0.85
    )
    strangers = sorted((real_data / "eurosat").glob("*/*"))[::60]
    assert list(default.predict(strangers, reject_unknown=True)) == [None] * 10

    assert (
        fewshot("export", f"--support={tmp_path}/support", f"--output={tmp_path}/export").status
        == 0
    )
    queries = queries[::4]  # One of each kind, and the turned one.
    served = serve(tmp_path / "export", sorted(tmp_path.glob("support/*/*")), queries)
    assert np.shape(served.pop("embed")["embeddings"]) == (6, 384)
    expected = (
        FewShotClassifier(precision="float32").fit(tmp_path / "support").predict_proba(queries)
    )
    for outputs in served.values():
        np.testing.assert_allclose(outputs["probabilities"], expected, atol=0.05)


def test_a_frozen_run_resumes_to_the_same_weights(drawings, tmp_path, monkeypatch):
    settings = SMALL | {"dataset": str(drawings), "freeze": True, "embedding_size": 8}
    settings["backbone"] = str(Original("dinov2").save(tmp_path / "model"))
    monkeypatch.setattr(RunFolder, "finish", lambda *_: None)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "learning_rate", lambda c, e: learning_rate(c, e) / (e < 4))
        train(tmp_path / "stopped", settings)
    for name in ("stopped", "alone"):
        train(tmp_path / name, settings)
    stopped, alone = (np.load(tmp_path / name / "checkpoint.npz") for name in ("stopped", "alone"))
    np.testing.assert_array_equal(stopped["projection/kernel"], alone["projection/kernel"])
