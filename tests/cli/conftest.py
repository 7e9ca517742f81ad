import csv
import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import pytest

from spark_mlp.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def job(spark):
    """Runs a command line on the tests' session."""

    def run(*argv):
        with redirect_stdout(out := io.StringIO()), redirect_stderr(err := io.StringIO()):
            status = main([str(arg) for arg in argv])
        return Outcome(status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def write_csv():
    def write(path, rows):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return path

    return write


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """A recipe for tests that do not look at how well the model does."""
    path = tmp_path_factory.mktemp("recipes") / "quick.toml"
    path.write_text("[job]\nrefit = false\n[model]\nhiddenLayers = [16]\nmaxIter = 60\n")
    return path


@pytest.fixture(scope="session")
def customers():
    """Big spenders and people in the north mostly buy."""
    rng, rows = np.random.default_rng(0), [["customer id", "spend.eur", "region", "bought"]]
    for n in range(400):
        spend, region = rng.normal(100, 30), rng.choice(["north", "south", "west"])
        bought = spend + 40 * (region == "north") + rng.normal(0, 8) > 120
        rows.append([f"{n:05}", f"{spend:.2f}", str(region), "yes" if bought else "no"])
    return rows


@pytest.fixture(scope="session")
def trained(job, write_csv, customers, tmp_path_factory):
    """The folder and the outcome of a run with default settings."""
    folder = tmp_path_factory.mktemp("trained")
    table = write_csv(folder / "train.csv", [*customers, ["99999", "5", "west", ""]])
    outcome = job(
        "train", "--input", table, "--label", "Bought", "--model", folder / "model",
        "--metrics", folder / "metrics.json", "--report", folder / "report.html",
    )  # fmt: skip
    assert outcome.status == 0, outcome.err
    return folder, outcome
