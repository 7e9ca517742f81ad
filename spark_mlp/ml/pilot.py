"""Trial fits on the driver that tell how long small data can be trained on before it overfits.

Its shape cannot tell that: 1,000 clean rows want a long run, and 1,000 noisy ones a short one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from spark_mlp.engines import choice
from spark_mlp.engines.driver import DriverEngine
from spark_mlp.engines.store import Store
from spark_mlp.engines.supervisor import collect_shards, demand_of
from spark_mlp.engines.work import Shard, Work
from spark_mlp.ml import recipe as recipes
from spark_mlp.ml.params import PerceptronParams
from spark_mlp.ml.recipe import Facts
from spark_mlp.ml.solving import batches_for, solve, topology_for
from spark_mlp.network.blocks import Block, stack_blocks
from spark_mlp.network.evaluation import OutputEvaluator
from spark_mlp.network.topology import FeedForwardTopology
from spark_mlp.solvers.mini_batch import RULES
from spark_mlp.solvers.monitor import Monitor, State, log

_TRIALS = [(0.06, 0.4), (0.25, 0.3), (1.0, 0.2)]  # a share of the usual length, and dropout
_FOLDS = 5
_HELD_OUT_ROWS = 1500  # folds are run until about this many rows have been held out
_TRIAL_SECONDS = 8  # of arithmetic on one core, by the cost model: no clock changes a result
_CLEAR_GAIN = 0.95


@dataclass(frozen=True)
class Verdict:
    """`trust` is how far the logits may stray from the class shares: 1 leaves them as trained."""

    length: float = 1.0
    dropout: float = 0.2
    trust: float = 1.0

    def calibrate(
        self, topology: FeedForwardTopology, weights: np.ndarray, shares: np.ndarray
    ) -> None:
        """Change the last layer of a perceptron in place."""
        if self.trust < 1:
            *_, matrix, biases = topology.split(weights)
            matrix *= self.trust
            biases[...] = _blend(biases, shares, self.trust)


def _blend(logits: np.ndarray, shares: np.ndarray, trust: float) -> np.ndarray:
    return trust * logits + (1 - trust) * np.log(shares)


def is_wanted(params: PerceptronParams, store: Store) -> bool:
    """Whether the fit has the length to choose, and nothing else guards against overfitting."""
    census = store.census
    return (
        params.getSolver() in RULES
        and not any(map(params.isSet, ("maxIter", "regParam", "initialWeights")))
        and not census.validation_rows
        and 30 <= census.rows <= 200_000
        and choice.fits_on_driver(census.bytes)
    )


def run(
    params: PerceptronParams,
    facts: Facts,
    store: Store,
    work: Work,
    shares: np.ndarray,
    start: Callable[[FeedForwardTopology], np.ndarray],
) -> Verdict:
    """Try ever longer runs on four fifths of the rows, while the other fifth's loss falls."""
    block = stack_blocks([shard.block for shard in collect_shards(store, work)])
    rng = np.random.default_rng(params.getSeed() % 2**64)
    fold_of = np.empty(block.rows, int)
    fold_of[np.lexsort((rng.random(block.rows), block.labels))] = np.arange(block.rows) % _FOLDS
    folds = range(min(max(round(_HELD_OUT_ROWS * _FOLDS / block.rows), 1), _FOLDS))
    held = block.take(np.concatenate([np.flatnonzero(fold_of == fold) for fold in folds]))

    best, best_loss, gained = Verdict(), math.inf, True
    for length, dropout in _TRIALS:
        recipe = recipes.choose(params, facts, length, dropout)
        topology = topology_for(params, recipe.layers, recipe.dropout)
        trial = replace(work, topology=topology, batches=batches_for(params, recipe, block.rows))
        demand = demand_of(trial, store.census, recipe.maxIter * recipe.epoch_steps(block.rows))
        if demand.rounds * demand.round_seconds * len(folds) > _TRIAL_SECONDS:
            return Verdict() if gained else best
        logits = []
        for fold in folds:
            rows = block.take(np.flatnonzero(fold_of != fold))
            trial = replace(trial, batches=batches_for(params, recipe, rows.rows))
            threads = choice.workers("driver", store.cluster, demand)
            engine = DriverEngine(trial, [Shard(0, 0, rows)], threads)
            try:
                monitor = Monitor(State(start(topology)), recipe.maxIter)
                weights = solve(engine.sums, params, recipe, topology, trial.batches, monitor)
            finally:
                engine.close()
            others = block.features[np.flatnonzero(fold_of == fold)].astype(float)
            logits += OutputEvaluator(topology, [topology.logits]).values(weights, others)
        loss, trust = _calibrated_loss(np.concatenate(logits), held, shares, bool(recipe.layers))
        log.info("Trial of %d epochs: held-out loss %.4f.", recipe.maxIter, loss)
        if loss >= best_loss:
            break
        best, best_loss, gained = (
            Verdict(length, dropout, trust),
            loss,
            loss < _CLEAR_GAIN * best_loss,
        )
    return best


def _calibrated_loss(
    logits: np.ndarray, held: Block, shares: np.ndarray, may_blend: bool
) -> tuple[float, float]:
    """The least held-out loss that any trust gives, and that trust."""
    from scipy.optimize import minimize_scalar  # slow to import

    def loss(trust: float) -> float:
        labelled = log_softmax(_blend(logits, shares, trust), 1)[np.arange(held.rows), held.labels]
        return -float(np.mean(labelled * (1 if held.row_weights is None else held.row_weights)))

    if not may_blend:
        return loss(1), 1.0
    found = minimize_scalar(loss, bounds=(0, 1), options={"xatol": 0.01})
    return min((float(found.fun), float(found.x)), (loss(1), 1.0))
