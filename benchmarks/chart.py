"""Draws docs/speed.svg from the last run of the speed benchmarks."""

import json
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.harness import RESULTS


def bars():
    fits, scores, race = (
        json.loads((RESULTS / f"{name}.json").read_text()) for name in ("fits", "scores", "race")
    )
    yield "Reach 87% on Fashion-MNIST", race[0]["ratio"]
    yield from ((f"Fit {row['fit']}", row["ratio"]) for row in fits if row["engine"] == "auto")
    yield from ((f"Score {row['score']}", row["ratio"]) for row in scores if row["target"])


if __name__ == "__main__":
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    figure, axes = plt.subplots(figsize=(8, 3.8), layout="constrained")
    axes.bar_label(axes.barh(*zip(*bars()), color="#2b6cb0"), fmt="{:.1f}×", padding=3)
    axes.axvline(1, color="#555555", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Times faster than MLlib with native OpenBLAS, on two cores")
    metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    figure.savefig(Path(__file__).parents[1] / "docs" / "speed.svg", metadata=metadata)
