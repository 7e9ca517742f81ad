"""One fit, from loaded rows to a trained network."""

import logging
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from spark_mlp.engines import columns
from spark_mlp.engines.driver import one_blas_thread
from spark_mlp.engines.store import Store
from spark_mlp.engines.supervisor import Supervisor
from spark_mlp.engines.work import VALIDATION, Work
from spark_mlp.errors import InputError
from spark_mlp.ml import pilot
from spark_mlp.ml import recipe as recipes
from spark_mlp.ml.checking import check_fits_network
from spark_mlp.ml.checkpoints import Checkpoints
from spark_mlp.ml.params import PerceptronParams
from spark_mlp.ml.recipe import Facts, Recipe
from spark_mlp.ml.solving import batches_for, solve, topology_for
from spark_mlp.network import folding
from spark_mlp.network.scaling import Scaling
from spark_mlp.network.topology import FeedForwardTopology
from spark_mlp.network.trained import Network
from spark_mlp.solvers.monitor import Monitor, State, log


@dataclass(frozen=True)
class Outcome:
    network: Network
    chosen: dict[str, Any]
    """The value in use for each param that a fit may choose."""
    monitor: Monitor


class Training:
    def __init__(self, params: PerceptronParams, store: Store) -> None:
        self._params, self._store, census = params, store, store.census
        assert census.moments is not None
        self._moments, self._loader = census.moments, store.source.loader
        total, mean, squares, _ = census.moments
        scaling = (
            Scaling.of(census.moments) if self._loader.standardize else Scaling.identity(len(mean))
        )
        self._scaling = scaling
        energy = float(np.sum(((mean - scaling.shift) ** 2 + squares / total) / scaling.scale**2))
        declared = columns.declared(store.source.df, self._loader.label_column, "labelCol")
        classes = self._loader.classes or max(census.classes, declared or 0, 2)
        self._facts = Facts(census.rows, total, len(mean), classes, energy)
        self._class_totals = np.pad(census.class_weights, (0, classes - len(census.class_weights)))

    def run(self) -> Outcome:
        params, store = self._params, self._store
        with ExitStack() as stack:
            stack.enter_context(one_blas_thread())
            usual = self._work(recipes.choose(params, self._facts))
            checkpoints = (
                stack.enter_context(Checkpoints(params, store))
                if params.getCheckpointDir()
                else None
            )
            state, verdict = None, pilot.Verdict()
            if resumed := checkpoints and checkpoints.resume():
                state, self._scaling, notes = resumed
                verdict = pilot.Verdict(**notes)
            elif pilot.is_wanted(params, store):
                verdict = pilot.run(params, self._facts, store, usual, self._shares(), self._start)
            recipe = recipes.choose(params, self._facts, verdict.length, verdict.dropout)
            work = self._work(recipe)
            chosen = {name: value for name, value in asdict(recipe).items() if value is not None}
            if log.isEnabledFor(logging.INFO):
                listed = (
                    f"{k}={v:.3g}" if type(v) is float else f"{k}={v}" for k, v in chosen.items()
                )
                log.info("Training on %s rows with %s.", f"{self._facts.rows:,}", ", ".join(listed))

            rounds = recipe.maxIter * recipe.epoch_steps(self._facts.rows)
            engine = stack.enter_context(
                closing(Supervisor(store, work, params.getEngine(), rounds))
            )
            monitor = Monitor(
                state or State(self._start(work.topology)), recipe.maxIter, patience=recipe.patience
            )
            if store.census.validation_rows:
                monitor.validate = lambda weights: _mean_loss(engine, weights)
            elif params.getValidationFraction() or params.getValidationIndicatorCol():
                log.warning("No row was held out for validation, so the fit cannot stop early.")
            if checkpoints:
                monitor.checkpoint = lambda now: checkpoints.save_if_due(
                    now, self._scaling, vars(verdict)
                )
            weights = solve(engine.sums, params, recipe, work.topology, work.batches, monitor)
            verdict.calibrate(work.topology, weights, self._shares())
            network = Network(work.topology, weights, self._scaling)
            return Outcome(network, chosen | {"engine": engine.name}, monitor)

    def _work(self, recipe: Recipe) -> Work:
        params, census = self._params, self._store.census
        topology = topology_for(params, recipe.layers, recipe.dropout)
        check_fits_network(params, topology)
        weighted = self._loader.weight_column or params.getClassWeight()
        factors = census.class_factors(self._class_weights()) if weighted else None
        batches = batches_for(params, recipe, census.rows)
        return Work(topology, self._loader.dtype, self._scaling, factors, batches)

    def _class_weights(self) -> np.ndarray:
        given, totals = self._params.getClassWeight(), self._class_totals
        if given == "balanced":
            return 1 / np.where(totals > 0, totals, totals.sum())
        weights = np.ones(len(totals)) if given is None else np.array(given)
        if not weights @ totals:
            raise InputError(f"classWeight is {given}, which leaves no row with any weight.")
        return weights

    def _shares(self) -> np.ndarray:
        """Each class's share of the weight. One without rows counts as half a row."""
        totals = self._class_totals * self._class_weights()
        return np.maximum(totals / totals.sum(), 0.5 / self._facts.rows)

    def _start(self, topology: FeedForwardTopology) -> np.ndarray:
        if (given := self._params.getInitialWeights()) is not None:
            return folding.unfold(topology, given.toArray(), self._scaling)
        weights = topology.initialWeights(self._params.getSeed())
        folding.mute(topology, weights, self._moments.constant)
        return weights


def _mean_loss(engine: Supervisor, weights: np.ndarray) -> float:
    sums = engine.sums(weights, VALIDATION)
    if not sums.row_weight:
        raise InputError("classWeight leaves no validation row with any weight.")
    return float(sums.loss / sums.row_weight)
