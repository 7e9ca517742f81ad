"""The settings that a fit chooses from the data's shape, where the user has set none.

The constants were tuned on the training rows of public sets; docs/benchmarks.md names them.
"""

import math
from dataclasses import dataclass
from typing import Any

from spark_mlp.ml.params import PerceptronParams
from spark_mlp.solvers.mini_batch import RULES

_FIRST_LAYER_WEIGHTS = 2**22
_MANY_ROWS = 60_000
_FORGETTING = 1.2  # over a whole run, decay alone would shrink a weight by e to this power


@dataclass(frozen=True)
class Facts:
    """What the choices depend on. `energy` is a scaled row's mean squared length."""

    rows: int
    row_weight: float
    features: int
    classes: int
    energy: float


@dataclass(frozen=True)
class Recipe:
    """Fields are named for the params that they fill. The last two are None for full batches."""

    layers: list[int] | None
    maxIter: int
    stepSize: float
    regParam: float
    patience: int
    batchSize: int | None = None
    dropout: float | None = None

    def epoch_steps(self, rows: int) -> int:
        return math.ceil(rows / (self.batchSize or rows))


def _either(given: Any, chosen: Any) -> Any:
    return chosen if given is None else given


def _power_of_two(value: float, least: float, most: float) -> int:
    return 2 ** round(math.log2(min(max(value, least), most)))


def _layers(params: PerceptronParams, facts: Facts) -> list[int] | None:
    if params.getTopology() or params.getLayers():
        return params.getLayers()
    most = max(_FIRST_LAYER_WEIGHTS // facts.features, 8)
    if params.getSolver() in RULES:
        first = _power_of_two(most, 8, 256)
        hidden = [first, first if params.getResidual() else max(first // 2, 8)]
    else:
        width = _power_of_two(
            min(4 * math.sqrt(facts.features * facts.classes), most), min(32, most), 128
        )
        hidden = [width] * (2 if params.getResidual() else 1)
    return [facts.features, *_either(params.getHiddenLayers(), hidden), facts.classes]


def _batch_and_steps(rows: int) -> tuple[int, float]:
    """Large data gets larger batches and fewer epochs, so that the rounds stay under 12,000."""
    if rows <= _MANY_ROWS:
        return _power_of_two(2 * math.sqrt(rows), 32, 256), min(
            max(50 * math.sqrt(rows), 500), 6000
        )
    visits = rows * max(2, round(25 * (_MANY_ROWS / rows) ** 0.4))
    batch = _power_of_two(visits / 8000, 256, math.inf)
    return batch, visits / batch


def choose(
    params: PerceptronParams, facts: Facts, length: float = 1, dropout: float = 0.2
) -> Recipe:
    """The user's settings, completed. A pilot may ask for a shorter `length` and more dropout."""
    layers, given = _layers(params, facts), params._given
    if params.getSolver() not in RULES:
        iterations = params.getMaxIter()
        penalty = _either(given("regParam"), min(1 / facts.row_weight, 0.002))
        return Recipe(
            layers, iterations, params.getStepSize(), penalty, _patience(params, iterations)
        )

    usual_batch, steps = _batch_and_steps(facts.rows)
    batch = min(_either(given("batchSize"), usual_batch), facts.rows)
    usual_epochs = length * steps / math.ceil(facts.rows / usual_batch)
    epoch_steps = math.ceil(facts.rows / batch)
    epochs = _either(
        given("maxIter"), math.ceil(min(length * steps / epoch_steps, 8 * usual_epochs))
    )

    widest = max(layers[1:]) if layers else params.getTopology().widest
    caution = min(1, math.sqrt(64 / max(facts.energy, 1e-9)), 256 / widest)
    # Momentum multiplies sgd's step, but Adam averages it away.
    boost = 1 / (1 - params.getMomentum()) if params.getSolver() == "sgd" else 1
    rate = _either(
        given("stepSize"), caution * (1.5 / boost if params.getSolver() == "sgd" else 0.006)
    )
    decay = min(2 * _FORGETTING / (length * steps), 0.05) / (rate * boost)
    if not layers or epochs < min(10, usual_epochs / 2):  # too short a run to overfit
        dropout = 0.0
    return Recipe(
        layers, epochs, rate, _either(given("regParam"), decay), _patience(params, epochs), batch,
        _either(given("dropout"), dropout),
    )  # fmt: skip


def _patience(params: PerceptronParams, iterations: int) -> int:
    return _either(params.getPatience(), max(10, iterations // 5))
