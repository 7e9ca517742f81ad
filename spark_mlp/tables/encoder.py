"""The pipeline stage that turns a table's raw columns into features and a label index."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType

from spark_mlp.engines.cluster import Cluster
from spark_mlp.engines.columns import quoted
from spark_mlp.engines.shipping import ship_package
from spark_mlp.engines.versions import arrow_udf
from spark_mlp.errors import InputError, suggestion
from spark_mlp.ml.declaring import COUNT, TEXT, Declared, Rule, Setting
from spark_mlp.ml.persistence import Persistent
from spark_mlp.tables.decoder import LabelDecoder
from spark_mlp.tables.encoding import Encoding
from spark_mlp.tables.labels import Labels
from spark_mlp.tables.profiling import Survey
from spark_mlp.tables.scanning import match_columns
from spark_mlp.tables.treatments import KINDS, Treatment


def _column_types(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise TypeError
    for column, kind in given.items():
        if not isinstance(kind, str) or kind not in KINDS:
            raise InputError(
                f"Column {column!r} cannot be a {kind!r}. {suggestion(str(kind), KINDS)}"
            )
    return dict(given)


class _TableParams(Declared, Persistent):
    labelCol = Setting("the raw label; unset, every column is a feature", TEXT)
    featuresCol = Setting("the output column of feature vectors", TEXT, "features")
    indexedLabelCol = Setting("the output column of class indices", TEXT, "label")
    columnTypes = Setting(
        f"treatments that replace the inferred ones, by column: {', '.join(KINDS)}",
        Rule("a dict from column names to treatments", _column_types),
    )
    maxCategories = Setting("the most values of a column to get a feature each", COUNT, 1000)
    numberBins = Setting("quantile bins for each number; unset, what suits the table", COUNT)


class TableEncoder(Estimator, _TableParams):
    """Learns what each column holds, in one pass for the label and one for all the others."""

    def _fit(self, dataset: DataFrame) -> TableEncoderModel:
        return self._models(dataset, None)[0]

    def fitWithHoldout(
        self, dataset: DataFrame, heldOutCol: str
    ) -> tuple[TableEncoderModel, TableEncoderModel]:
        """From the same passes, a model of all rows and one of those where `heldOutCol` is false.

        Both know all classes and give a column the same kind of treatment.
        """
        whole, kept = self._models(dataset, heldOutCol)
        return whole, kept

    def _models(self, df: DataFrame, held_out: str | None) -> list[TableEncoderModel]:
        columns = [name for name in df.columns if name != held_out]
        given = self._value("columnTypes") or {}
        kinds = dict(zip(match_columns(list(given), columns, "A setting names"), given.values()))
        labels, label = None, self._value("labelCol")
        if label is not None:
            (label,) = match_columns([label], columns, "The label is")
            if kinds.get(label, "category") != "category":
                raise InputError(f"{label!r} is the label, so it cannot be dropped or retyped.")
            labels = Labels.of(df, label, trusted=label in kinds)
            df = df.where(labelled(labels))
        names = [name for name in columns if name != label]
        survey = Survey(df, names, kinds, self._value("maxCategories"), self._value("numberBins"))
        models: list[TableEncoderModel] = []
        for treatments in survey.treatments(quoted(held_out) if held_out else None):
            if not any(treatment.width for treatment in treatments):
                if models:  # the few rows that are kept say nothing
                    return models * 2
                reasons = "; ".join(f"{t.column!r}: {t.note}" for t in treatments[:4])
                raise InputError(
                    f"No column can serve as a feature ({reasons or 'there is only the label'}). "
                    "To use one anyway, give its type under [columns] or in columnTypes."
                )
            model = TableEncoderModel()._resetUid(self.uid)
            model.treatments, model._labels, model.inputColumns = treatments, labels, columns
            models.append(self._copyValues(model))
        return models


def labelled(labels: Labels) -> Column:
    """Whether a row of the table that gave `labels` has one."""
    text = quoted(labels.column).cast("string")
    return ~F.coalesce(text, F.lit("")).isin(["", *labels.unlabelled])


class TableEncoderModel(Model, _TableParams):
    """Adds the features and, if the table has the label, its index: null if missing or unknown.

    An output column replaces an input column of the same name.
    """

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self.treatments: list[Treatment] = []
        """For each column but the label: its `column`, `kind`, `note` and `width` in features."""
        self.inputColumns: list[str] = []
        self._labels: Labels | None = None

    @property
    def labels(self) -> Labels:
        """The classes' `names` and `counts`, and the rows that were `unlabelled`."""
        if self._labels is None:
            raise InputError("The encoder was fitted without a labelCol, so it has no labels.")
        return self._labels

    @property
    def featureGroups(self) -> dict[str, list[int]]:
        """The indices of each column's features, for those that have any."""
        ends = np.cumsum([treatment.width for treatment in self.treatments]).tolist()
        pairs = zip(self.treatments, ends)
        return {t.column: list(range(end - t.width, end)) for t, end in pairs if t.width}

    def decoder(self, **params: Any) -> LabelDecoder:
        """The stage that turns a classifier's outputs back into this table's labels."""
        return LabelDecoder(labels=self.labels.names, labelType=self.labels.sql_type, **params)

    def findLabel(self, df: DataFrame) -> str | None:
        """The table's name for the label column, if it has one."""
        try:
            return match_columns([self.labels.column], df.columns, "")[0]
        except InputError:
            return None

    def _transform(self, dataset: DataFrame) -> DataFrame:
        encoding, inputs = Encoding.bind(self.treatments, dataset)
        ship_package(Cluster(dataset.sparkSession))
        width = sum(treatment.width for treatment in self.treatments)
        features = arrow_udf(encoding.features, VectorUDT())(*inputs)
        added: dict[str, Any] = {self._value("featuresCol"): (features, {"num_attrs": width})}
        if (label := self.findLabel(dataset)) and self._value("indexedLabelCol"):
            labels = self.labels

            def indices(text: pa.Array) -> pa.Array:
                places = labels.indices(text)
                return pa.array(places.astype(float), mask=places < 0)

            index = arrow_udf(indices, DoubleType())(quoted(label).cast("string"))
            classes = {"type": "nominal", "num_vals": len(labels.names)}
            added[self._value("indexedLabelCol")] = index, classes
        return dataset.withColumns(
            {
                name: column.alias(name, metadata={"ml_attr": attributes})
                for name, (column, attributes) in added.items()
            }
        )

    def _contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        details = {
            "columns": self.inputColumns,
            "treatments": [[treatment.kind, asdict(treatment)] for treatment in self.treatments],
            "labels": self._labels and asdict(self._labels),
        }
        return details, {}

    def _restore(self, details: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.inputColumns = details["columns"]
        self.treatments = [KINDS[kind](**fields) for kind, fields in details["treatments"]]
        self._labels = details["labels"] and Labels(**details["labels"])
