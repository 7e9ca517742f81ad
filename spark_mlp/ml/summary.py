"""Metrics, under MLlib's names. Spark computes them when the first is read."""

import uuid
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_mlp.engines import columns
from spark_mlp.engines.watchdog import unwrapped
from spark_mlp.errors import InputError
from spark_mlp.network.limits import LEAST_PROBABILITY
from spark_mlp.solvers.monitor import Monitor


class _Tallies(NamedTuple):
    """For each label in the data: the weight that has it, that is given it, and both."""

    labels: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    correct: np.ndarray


def _ratio(top: np.ndarray, bottom: np.ndarray) -> list[float]:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0).tolist()


class MultilayerPerceptronClassificationSummary:
    """Rows count by their weight, where the data has the model's weight column.

    Rows that `handleInvalid="keep"` left without outputs do not count.
    """

    def __init__(self, model: Any, df: DataFrame) -> None:
        self._model, self._df = model, df
        for role in ("predictionCol", "probabilityCol"):
            if not model._value(role):
                model._set(**{role: f"{role[:-3]}_{uuid.uuid4().hex[:8]}"})
        self.labelCol, self.predictionCol = model.getLabelCol(), model.getPredictionCol()
        self.weightCol = model._value("weightCol") or ""

    @cached_property
    def _label(self) -> Column:
        return columns.numeric(self._df, self.labelCol, "labelCol")

    @cached_property
    def predictions(self) -> DataFrame:
        return self._model.transform(self._df)

    def _grouped(self, key: Column, value: Column) -> np.ndarray:
        """Rows of (label, key, summed weight, summed weight × value), without null keys."""
        weight = columns.row_weight(self._df, self.weightCol)
        rows = self.predictions.select(
            self._label.alias("label"), key.alias("key"), weight.alias("w"), value.alias("v")
        )
        sums = F.sum("w"), F.sum(F.col("w") * F.col("v")), F.min(F.coalesce("w", F.lit(-1)))
        with unwrapped():
            table = np.array(rows.groupBy("label", "key").agg(*sums).collect(), float).reshape(
                -1, 5
            )
        labels, keys, weights, _, lightest = table.T
        if (wrong := labels[~(labels >= 0) | (labels % 1 != 0)]).size:
            shown = "null or NaN" if np.isnan(wrong[0]) else f"{wrong[0]:g}"
            raise InputError(
                f"Column {self.labelCol!r} holds the value {shown}, but labels must be whole "
                "numbers from 0 up. Drop such rows."
            )
        if not ((lightest >= 0) & np.isfinite(weights)).all():
            raise InputError(f"Column {self.weightCol!r} has null, negative or infinite weights.")
        if not (table := table[~np.isnan(keys)])[:, 2].sum():
            raise InputError("There are no rows to evaluate: none has outputs and a weight.")
        return table[:, :4]

    @cached_property
    def _tallies(self) -> _Tallies:
        actual, predicted, weights, _ = self._grouped(
            columns.quoted(self.predictionCol), F.lit(0)
        ).T
        labels, places = np.unique(np.concatenate([actual, predicted]), return_inverse=True)
        has, given = np.split(places, 2)
        counts = [(has, weights), (given, weights), (has, weights * (actual == predicted))]
        present = np.unique(has)
        return _Tallies(
            labels[present], *(np.bincount(i, w, len(labels))[present] for i, w in counts)
        )

    @cached_property
    def logLoss(self) -> float:
        """The mean of `-log` of the label's probability."""
        values = F.unwrap_udt(columns.quoted(self._model.getProbabilityCol()))["values"]
        place = F.when(self._label.between(0, self._model.numClasses - 1), self._label.cast("int"))
        loss = -F.log(F.greatest(F.get(values, place), F.lit(LEAST_PROBABILITY)))
        *_, weights, losses = self._grouped(F.when(values.isNotNull(), 0), loss).T
        return float(losses.sum() / weights.sum())

    @property
    def labels(self) -> list[float]:
        """The labels in the data, ascending: the order of each list below."""
        return self._tallies.labels.tolist()

    @property
    def accuracy(self) -> float:
        return float(self._tallies.correct.sum() / self._tallies.actual.sum())

    @property
    def recallByLabel(self) -> list[float]:
        return _ratio(self._tallies.correct, self._tallies.actual)

    truePositiveRateByLabel = recallByLabel

    @property
    def precisionByLabel(self) -> list[float]:
        return _ratio(self._tallies.correct, self._tallies.predicted)

    @property
    def falsePositiveRateByLabel(self) -> list[float]:
        _, actual, predicted, correct = self._tallies
        return _ratio(predicted - correct, actual.sum() - actual)

    def fMeasureByLabel(self, beta: float = 1.0) -> list[float]:
        _, actual, predicted, correct = self._tallies
        return _ratio((1 + beta**2) * correct, beta**2 * actual + predicted)

    def _weighted(self, by_label: list[float]) -> float:
        return float(np.average(by_label, weights=self._tallies.actual))

    @property
    def weightedRecall(self) -> float:
        return self._weighted(self.recallByLabel)

    weightedTruePositiveRate = weightedRecall

    @property
    def weightedPrecision(self) -> float:
        return self._weighted(self.precisionByLabel)

    @property
    def weightedFalsePositiveRate(self) -> float:
        return self._weighted(self.falsePositiveRateByLabel)

    def weightedFMeasure(self, beta: float = 1.0) -> float:
        return self._weighted(self.fMeasureByLabel(beta))


class MultilayerPerceptronClassificationTrainingSummary(MultilayerPerceptronClassificationSummary):
    """Adds the record of the fit.

    `objectiveHistory` is the first loss, then one for each iteration; `validationHistory` has one
    for each iteration. `stopReason` is "maxIter", "converged" or "earlyStopping". The model holds
    the weights of `bestIteration`.
    """

    def __init__(self, model: Any, df: DataFrame, monitor: Monitor) -> None:
        super().__init__(model, df)
        state = monitor.state
        self.objectiveHistory = list(map(float, state.history))
        self.validationHistory = list(state.validation)
        self.totalIterations, self.bestIteration = state.iterations, state.best_iteration
        self.stopReason = monitor.reason
