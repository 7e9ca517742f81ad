"""The estimator."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from pyspark.ml.classification import ProbabilisticClassifier
from pyspark.sql import DataFrame

from spark_mlp.engines.store import Store
from spark_mlp.ml.checking import source_for
from spark_mlp.ml.declaring import setter
from spark_mlp.ml.model import MultilayerPerceptronClassificationModel as Model
from spark_mlp.ml.params import PerceptronParams
from spark_mlp.ml.persistence import Persistent
from spark_mlp.ml.training import Training


class MultilayerPerceptronClassifier(PerceptronParams, ProbabilisticClassifier, Persistent):
    """A multilayer perceptron, in place of `pyspark.ml.classification`'s.

    It takes its params as keywords; `explainParams()` lists them. With `activation="relu",
    solver="adam"`, all else is chosen from the data.
    """

    setLayers = setter("layers")
    setHiddenLayers = setter("hiddenLayers")
    setActivation = setter("activation")
    setResidual = setter("residual")
    setDropout = setter("dropout")
    setTopology = setter("topology")
    setInitialWeights = setter("initialWeights")
    setSolver = setter("solver")
    setMaxIter = setter("maxIter")
    setTol = setter("tol")
    setStepSize = setter("stepSize")
    setBatchSize = setter("batchSize")
    setMomentum = setter("momentum")
    setRegParam = setter("regParam")
    setStandardization = setter("standardization")
    setWeightCol = setter("weightCol")
    setClassWeight = setter("classWeight")
    setSeed = setter("seed")
    setValidationFraction = setter("validationFraction")
    setValidationIndicatorCol = setter("validationIndicatorCol")
    setPatience = setter("patience")
    setEngine = setter("engine")
    setDtype = setter("dtype")
    setBlockSize = setter("blockSize")
    setCheckpointDir = setter("checkpointDir")

    def _fit(self, dataset: DataFrame) -> Model:
        with closing(source_for(self, dataset).load()) as store:
            return self._fit_loaded(store)

    def _fit_loaded(self, store: Store) -> Model:
        outcome = Training(self, store).run()
        model = Model(outcome.network)._resetUid(self.uid)
        self._copyValues(model)
        model._setDefault(**outcome.chosen)
        model._remember_training(store.source.df, outcome.monitor)
        return model

    def fitMultiple(
        self, dataset: DataFrame, paramMaps: Sequence[Any]
    ) -> Iterator[tuple[int, Model]]:
        """A model for each param map. Fits that read the rows alike share one reading."""
        return _Fits(dataset, [self.copy(params) for params in paramMaps])


class _Fits:
    """An iterator that several threads may draw from. Its rows are released with the last fit."""

    def __init__(self, df: DataFrame, estimators: list[MultilayerPerceptronClassifier]) -> None:
        fits = [(estimator, source_for(estimator, df)) for estimator in estimators]
        self._waiting, self._unfinished = iter(enumerate(fits)), len(fits)
        self._stores: dict[str, Store] = {}
        self._lock, self._open = threading.Lock(), ExitStack()
        self._release = weakref.finalize(self, self._open.close)  # also if the caller gives up
        self._release.atexit = False

    def __iter__(self) -> "_Fits":
        return self

    def __next__(self) -> tuple[int, Model]:
        with self._lock:
            index, (estimator, source) = next(self._waiting)
            key = repr(replace(source, df=None))  # type: ignore[arg-type]
            if key not in self._stores:
                self._stores[key] = self._open.enter_context(closing(source.load()))
        try:
            return index, estimator._fit_loaded(self._stores[key])
        finally:
            with self._lock:
                self._unfinished -= 1
                if not self._unfinished:
                    self._release()
