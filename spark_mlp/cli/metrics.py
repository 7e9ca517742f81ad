"""Metrics from counts that add across partitions, so that one pass gives them all."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from spark_mlp.network.limits import LEAST_PROBABILITY
from spark_mlp.tables.vocabulary import Vocabulary

Metrics = dict[str, Any]
"""JSON values."""

_CALIBRATION_BINS = 10


class Tally:
    """What is known of some scored rows. Its size depends on the classes alone."""

    def __init__(self, classes: int) -> None:
        self.rows = self.unknown_labels = 0
        self.loss = 0.0
        self.surprises: Counter[tuple[str, str]] = Counter()
        self.confusion = np.zeros((classes, classes), np.int64)
        self.ranks = np.zeros((classes, 2, min(2**18 // classes, 2**14)), np.int64)
        """For each class, histograms of its log odds in the other rows and in its own."""
        self.calibration = np.zeros((3, _CALIBRATION_BINS))
        """Rows, summed probability and hits: of the second class of two, else of the likeliest."""

    def __iadd__(self, other: Tally) -> Tally:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)
        return self

    def add(self, actual: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray) -> None:
        self.rows += len(actual)
        self.unknown_labels += int((actual == Vocabulary.UNKNOWN).sum())
        known = actual >= 0
        actual, predicted, probabilities = actual[known], predicted[known], probabilities[known]
        rows, (classes, _, bins) = np.arange(len(actual)), self.ranks.shape
        self.loss -= float(np.log(np.maximum(probabilities[rows, actual], LEAST_PROBABILITY)).sum())
        np.add.at(self.confusion, (actual, predicted), 1)

        # The bins are finest near even odds, where a weak model puts all of its rows.
        bounded = np.clip(probabilities, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        odds = np.arcsinh(4 * np.log(bounded / (1 - bounded))) / 5.7  # within ±1
        places = ((odds + 1) / 2 * bins).astype(int)
        own = (actual[:, None] == np.arange(classes)).astype(int)
        np.add.at(self.ranks, (np.arange(classes), own, places), 1)

        watched = np.ones_like(actual) if classes == 2 else probabilities.argmax(axis=1)
        stated = probabilities[rows, watched]
        groups = np.minimum((stated * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        for total, weights in zip(self.calibration, (None, stated, watched == actual)):
            total += np.bincount(groups, weights, _CALIBRATION_BINS)

    @property
    def class_rows(self) -> np.ndarray:
        return self.confusion.sum(axis=1)

    def _auc(self) -> float | None:
        """The mean over the classes of each against the rest."""
        others, own = self.ranks[:, 0].astype(float), self.ranks[:, 1].astype(float)
        pairs = others.sum(axis=1) * own.sum(axis=1)
        ordered = (own * (others.cumsum(axis=1) - others / 2)).sum(axis=1)
        return float(np.mean(ordered[pairs > 0] / pairs[pairs > 0])) if pairs.any() else None

    def metrics(self, names: list[str], training_rows: np.ndarray) -> Metrics | None:
        """The baseline knows only each class's `training_rows`. None if no row had a label."""
        if not (rows := int(self.class_rows.sum())):
            return None
        shares = np.maximum(training_rows, 0.5) / training_rows.sum()
        majority, auc = int(shares.argmax()), self._auc()
        by_class = zip(names, self.class_rows.tolist(), self.confusion.diagonal().tolist())
        return {
            "rows": rows,
            "accuracy": int(self.confusion.trace()) / rows,
            "logLoss": self.loss / rows,
            "auc": auc,
            "baseline": {
                "label": names[majority],
                "accuracy": int(self.class_rows[majority]) / rows,
                "logLoss": -float(self.class_rows @ np.log(shares)) / rows,
                "auc": None if auc is None else 0.5,
            },
            "classes": [
                {"label": name, "rows": count, "recall": hits / count if count else None}
                for name, count, hits in by_class
            ],
            "confusion": self.confusion.tolist(),
            "calibration": [
                {"rows": int(count), "predicted": stated / count, "observed": hits / count}
                for count, stated, hits in self.calibration.T.tolist()
                if count
            ],
        }
