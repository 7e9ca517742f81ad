"""The training report: one HTML page with no scripts and nothing to fetch."""

from dataclasses import dataclass
from importlib import resources

import numpy as np
from jinja2 import Environment, StrictUndefined

from spark_mlp.cli.console import figure
from spark_mlp.cli.metrics import Metrics

_MOST_CLASSES, _MOST_IMPORTANCES, _MOST_POINTS = 30, 20, 400


@dataclass
class _Axes:
    """Maps values from 0 up to a drawing of 420 by 280, and leaves room for the ticks."""

    x_ticks: list[float]
    y_ticks: list[float]

    def x(self, value: float) -> float:
        return round(52 + 352 * value / self.x_ticks[-1], 1)

    def y(self, value: float) -> float:
        return round(236 - 224 * value / self.y_ticks[-1], 1)

    def line(self, values: list[float], first: int) -> str:
        places = np.unique(np.linspace(0, len(values) - 1, _MOST_POINTS).astype(int))
        return " ".join(f"{self.x(place + first)},{self.y(values[place])}" for place in places)


def _ticks(largest: float, least_step: float) -> list[float]:
    rough = max(largest / 5, least_step)
    power = 10 ** np.floor(np.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    return (step * np.arange(max(np.ceil(largest / step), 1) + 1)).tolist()


def _confusion(results: Metrics) -> list[tuple[Metrics, list[int]]]:
    """The largest classes, each with its row of the matrix."""
    classes = results.get("classes", [])
    shown = sorted(np.argsort([-c["rows"] for c in classes], kind="stable")[:_MOST_CLASSES])
    return [
        (classes[row], [results["confusion"][row][column] for column in shown]) for row in shown
    ]


def render(results: Metrics) -> str:
    """`results` is what the train job writes to --metrics."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"figure": figure, "count": "{:,}".format}
    source = resources.files("spark_mlp.cli").joinpath("report.html").read_text("utf-8")
    curves, shares = results["learningCurves"], _ticks(1, 0.2)
    losses = curves["training"] + curves["validation"]
    importances = sorted(results.get("importances", {}).items(), key=lambda item: -item[1])
    return environment.from_string(source).render(
        r=results,
        learning=_Axes(
            _ticks(len(curves["training"]) - 1, 1), _ticks(max(losses, default=1), 1e-6)
        ),
        calibration=_Axes(shares, shares),
        confusion=_confusion(results),
        importances=importances[:_MOST_IMPORTANCES],
    )
