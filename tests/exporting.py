"""Checks that an export of a run answers as the run does."""

import numpy as np

from fewshot_tf import FewShotClassifier
from tests.conftest import draw_folder


def assert_export_answers_alike(run, export):
    """The images to fit and to label are drawn beside the export."""
    support, queries = export.parent / "support", export.parent / "queries"
    draw_folder(support, range(30, 33), 2)
    draw_folder(queries, range(30, 33), [20])
    classifier = FewShotClassifier(run, precision="float32").fit(support)
    classifier.export(export)
    expected = classifier.predict_proba(queries)
    found = FewShotClassifier.load(export).predict_proba(queries)
    np.testing.assert_allclose(found, expected, atol=0.02)
