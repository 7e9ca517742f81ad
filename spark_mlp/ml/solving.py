"""Running the solver that the params name, on any source of sums."""

import math
from collections.abc import Callable

import numpy as np

from spark_mlp.engines.work import ALL_ROWS
from spark_mlp.errors import InputError
from spark_mlp.ml.params import PerceptronParams
from spark_mlp.ml.recipe import Recipe
from spark_mlp.network.blocks import Sums
from spark_mlp.network.limits import MAX_CLASSES, MAX_FEATURES, MAX_WEIGHTS
from spark_mlp.network.topology import FeedForwardTopology
from spark_mlp.solvers import full_batch, mini_batch
from spark_mlp.solvers.batches import Batches
from spark_mlp.solvers.monitor import Monitor


def topology_for(
    params: PerceptronParams, layers: list[int] | None, dropout: float | None
) -> FeedForwardTopology:
    """The network to train. One past the limits is refused before any array is made for it."""
    topology = params.getTopology() or FeedForwardTopology.multiLayerPerceptron(
        layers or [], True, params.getActivation(), dropout or 0.0, params.getResidual()
    )
    for what, count, limit in (
        ("features", topology.numFeatures, MAX_FEATURES),
        ("classes", topology.numClasses, MAX_CLASSES),
        ("weights", topology.numWeights, MAX_WEIGHTS[params.getSolver()]),
    ):
        if count > limit:
            raise InputError(
                f"The network has {count:,} {what}, but the limit for solver "
                f"{params.getSolver()!r} is {limit:,}. Make it smaller."
            )
    return topology


def batches_for(params: PerceptronParams, recipe: Recipe, rows: int) -> Batches | None:
    if recipe.batchSize is None:
        return None
    return Batches(rows, recipe.epoch_steps(rows), params.getSeed() % 2**64)


def solve(
    sums: Callable[[np.ndarray, int], Sums],
    params: PerceptronParams,
    recipe: Recipe,
    topology: FeedForwardTopology,
    batches: Batches | None,
    monitor: Monitor,
) -> np.ndarray:
    """The trained weights. `sums` takes weights and a step, and the mean row must weigh 1."""
    solver, penalized = params.getSolver(), topology.penalized()
    if batches is None:
        objective = full_batch.with_penalty(
            lambda w: sums(w, ALL_ROWS).means(), recipe.regParam, penalized
        )
        if solver == "gd":
            full_batch.gradient_descent(objective, monitor, recipe.stepSize, params.getTol())
        else:
            full_batch.lbfgs(objective, monitor, params.getTol())
    else:
        # Dividing by a batch's own row weight would cancel the weights of a batch of light rows.
        share = batches.steps / batches.rows

        def batch_mean(weights: np.ndarray, step: int) -> tuple[float, np.ndarray]:
            loss, _, gradient, _ = sums(weights, step)
            return loss * share, np.zeros_like(weights) if gradient is None else gradient * share

        decay = (recipe.regParam * penalized).astype(params.getDtype())
        rule = mini_batch.RULES[solver](params.getMomentum(), decay)
        mini_batch.descend(batch_mean, monitor, rule, recipe.stepSize, batches.steps)
    return monitor.result(chance=math.log(topology.numClasses))
