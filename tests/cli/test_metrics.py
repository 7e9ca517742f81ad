import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as reference

from spark_mlp.cli.metrics import Tally


@settings(max_examples=25)
@given(st.integers(2, 6), st.floats(0.05, 4), st.integers(1, 299), st.integers(0, 99))
def test_merged_tallies_agree_with_scikit_learn(classes, sharpness, cut, seed):
    rng = np.random.default_rng(seed)
    actual = np.arange(300) % classes
    logits = rng.normal(size=(300, classes)) + np.eye(classes)[actual]
    probabilities = softmax(sharpness * logits, axis=1)
    predicted, total = probabilities.argmax(axis=1), Tally(classes)
    for rows in (slice(cut), slice(cut, None)):
        (part := Tally(classes)).add(actual[rows], predicted[rows], probabilities[rows])
        total += part
    found = total.metrics(list("abcdef")[:classes], np.arange(1, classes + 1))

    scores = probabilities[:, 1] if classes == 2 else probabilities
    shares = np.tile(np.arange(1, classes + 1) / (classes * (classes + 1) / 2), (300, 1))
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(actual, predicted))
    assert found["logLoss"] == pytest.approx(reference.log_loss(actual, probabilities))
    assert found["auc"] == pytest.approx(
        reference.roc_auc_score(actual, scores, multi_class="ovr"), abs=1e-3
    )
    assert found["confusion"] == reference.confusion_matrix(actual, predicted).tolist()
    recalls = reference.recall_score(actual, predicted, average=None)
    assert [each["recall"] for each in found["classes"]] == pytest.approx(recalls)
    assert found["baseline"]["logLoss"] == pytest.approx(reference.log_loss(actual, shares))
    assert sum(each["rows"] for each in found["calibration"]) == 300
