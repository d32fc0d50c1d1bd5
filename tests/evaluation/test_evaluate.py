import json
import shutil

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

import fewshot_tf
from fewshot_tf.classifier.opening import open_classifier
from fewshot_tf.devices import PORTABLE
from fewshot_tf.episodes.benchmark import score_episodes
from fewshot_tf.episodes.scoring import Accuracy, Outcome, Scorer, in_support_span
from fewshot_tf.episodes.store import decode_classes
from fewshot_tf.features import Features
from fewshot_tf.formats.run_folder import RunFolder
from fewshot_tf.heads import AutoHead, RegressionHead
from fewshot_tf.heads.support import Support
from fewshot_tf.heads.transduction import transduce
from fewshot_tf.images.folders import read_folder
from fewshot_tf.settings import Shape
from tests.conftest import draw_folder


@pytest.fixture
def evaluate(fewshot, trained):
    def evaluate(*flags):
        done = fewshot("evaluate", f"--model={trained}", "--json", *flags)
        assert done.status == 0, done.err
        return json.loads(done.out)

    return evaluate


def hard_episodes(run, **keywords):
    """Each one's accuracy. Two means or intervals can agree by chance, and so can easy episodes."""
    result = fewshot_tf.evaluate(run, dataset="glyphs", ways=20, queries=5, episodes=40, **keywords)
    return list(result.episode_accuracies)


def test_interval_is_the_normal_one_over_episodes():
    samples = np.random.default_rng(0).uniform(size=600)
    assert Accuracy.of(samples).ci95 == pytest.approx(1.96 * scipy.stats.sem(samples))


@pytest.mark.parametrize("head", ["regression", "prototype", "nulling", "r2d2", "auto"])
def test_embedding_once_gives_the_answers_of_whole_episodes(trained, drawings, head):
    classifier = open_classifier(trained, head, "float32")
    store = decode_classes(read_folder(str(drawings)), 28, (0, 1, 2, 3))
    outcome = score_episodes(classifier, store, Shape(10, 2, 3), 4, seed=0)
    features = classifier.model.embedder(PORTABLE)(store.gather(outcome.episodes.ravel()))
    drawn = features.embedding.numpy().reshape(4, 10, 5, -1)
    logits = classifier.solver.head(drawn[:, :, :2], drawn[:, :, 2:].reshape(4, 30, -1))
    np.testing.assert_array_equal(np.argmax(logits, -1), outcome.answers.reshape(4, 30))


@pytest.mark.parametrize("transductive", [False, True])
def test_short_coordinates_serve_several_views_and_transduction(transductive):
    sizes, random = (384,) * 7, np.random.default_rng(0)
    head = AutoHead(sizes)
    table = random.normal(size=(6, 10, sum(sizes))) + random.normal(size=(6, 1, sum(sizes))) / 6
    table = np.float32(table).reshape(60, -1)
    scorer = Scorer(head, sizes, np.full(6, 10), Shape(3, 2, 4), 20, 0, transductive)
    embedding, *views = np.hsplit(table[scorer.images], 7)
    outcome, drawn = scorer.score(Features(embedding, tuple(views))), table[scorer.episodes]
    support, query = drawn[:, :, :2], np.float64(drawn[:, :, 2:].reshape(20, 12, -1))
    logits = (
        transduce(head, Support.dense(support), query) if transductive else head(support, query)
    )
    assert np.mean(np.argmax(logits, -1) == outcome.answers.reshape(20, 12)) > 0.99
    assert 0.4 < outcome.accuracy.mean < 0.99


def test_transduction_improves_the_answers(evaluate):
    flags = "--dataset=glyphs", "--ways=10", "--shots=1", "--queries=15", "--episodes=40"
    plain, refined = evaluate(*flags), evaluate(*flags, "--transductive")
    assert (refined["transductive"], refined["accuracy"] > plain["accuracy"]) == (True, True)


def test_only_a_rank_below_the_shots_changes_the_answers(trained):
    full, same, low = (hard_episodes(trained, shots=3, rank=rank) for rank in (0, 3, 1))
    assert full == same != low


def test_short_coordinates_keep_the_logits_even_for_duplicate_and_blank_examples():
    random = np.random.default_rng(0)
    support, query = (random.uniform(size=(1, n, 500)).astype("float32") for n in (6, 4))
    support[0, 1], support[0, 2] = support[0, 0], 0
    short = in_support_span(
        np.hstack([support, query]) @ support[0].T, tf.reduce_sum(query**2, axis=-1)
    )
    head = RegressionHead()
    expected = head(support.reshape(1, 3, 2, -1), query)
    np.testing.assert_allclose(
        head(tf.reshape(short[0], (1, 3, 2, 7)), short[1]), expected, rtol=1e-3
    )


def test_defaults_repeat_the_runs_own_test(evaluate, trained):
    result = evaluate()
    assert RunFolder(trained).result().keys() - result.keys() == {"val_accuracy"}
    assert all(
        result.get(key, value) == value for key, value in RunFolder(trained).result().items()
    )
    assert (result["head"], result["backbone"], result["transductive"]) == (
        "regression",
        "conv4",
        False,
    )
    assert result["classes"] == len(RunFolder(trained).record().classes["test"])


def test_the_seed_decides_the_episodes(trained):
    first, again, other = (hard_episodes(trained, shots=1, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_other_ways_shots_and_heads(evaluate):
    result = evaluate(
        "--dataset=glyphs", "--ways=20", "--shots=7", "--head=nulling", "--episodes=5"
    )
    assert (result["ways"], result["shots"], result["head"]) == (20, 7, "nulling")
    assert result["accuracy"] > 0.5


def test_classes_that_the_model_has_seen_are_never_test_classes(evaluate, drawings, tmp_path):
    grown = draw_folder(shutil.copytree(drawings, tmp_path / "grown"), range(20, 23), 8)
    assert evaluate(f"--dataset={grown}")["classes"] == evaluate()["classes"] + 3


def test_the_text_says_what_the_interval_is(fewshot, trained):
    out = fewshot("evaluate", f"--model={trained}", "--rotations").out
    assert "95% interval over 20 episodes of 4 test classes with rotations" in out


def test_support_scores_one_classifier_without_its_own_examples(evaluate, tmp_path):
    support = draw_folder(tmp_path / "support", range(30, 34), 3)
    labelled = draw_folder(tmp_path / "labelled", range(30, 35), 10)
    result = evaluate(f"--support={support}", f"--dataset={labelled}")
    assert (result["ways"], result["shots"], result["queries"]) == (4, 3, 4 * 7)
    assert result["accuracy"] > 0.6


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--ways=5"], "4 classes, too few for 5 ways"),
        (["--model=nowhere"], "nowhere does not exist"),
        (["--episodes=9000000"], "above the limit"),
        (["--head=nulling", "--rank=2"], "for the regression head"),
        (["--head=svm"], "Unknown head"),
        (["--support=x", "--dataset=y", "--ways=2"], "Leave out --ways"),
        (["--report=labels.csv"], ".html"),
    ],
)
def test_mistakes(fewshot, trained, flags, cause):
    done = fewshot("evaluate", f"--model={trained}", *flags)
    assert (done.status, done.out) == (1, "")
    assert cause in done.err


@pytest.mark.parametrize("episodes", [1, 2, 5, 600])
def test_episodes_that_agree_still_leave_doubt(episodes):
    all_right = np.broadcast_to(np.arange(5)[:, None], (episodes, 5, 15))
    wilson = scipy.stats.binomtest(5 * episodes, 5 * episodes).proportion_ci(method="wilson")
    assert Outcome(None, all_right).accuracy.ci95 == pytest.approx(1 - wilson.low, rel=1e-3)


def test_few_samples_get_students_interval():
    samples = np.array([0.5, 0.7, 0.8])
    expected = scipy.stats.ttest_1samp(samples, 0).confidence_interval()
    assert Accuracy.of(samples).ci95 == pytest.approx(expected.high - samples.mean())
