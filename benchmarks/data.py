"""The benchmarks' data: public sets from Debian packages, and seeded synthetic ones.

Fashion-MNIST is by Zalando Research. The others are from the UCI repository, through R's mlbench.
"""

import gzip
import subprocess
import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import rdata
from scipy import sparse

DOWNLOADS = Path(__file__).parents[1] / "build" / "debian"

# The label column, and how many of the first rows are the usual training set.
CLASSIC = {
    "letter": ("LetterRecognition", "lettr", 16_000),
    "satellite": ("Satellite", "classes", 4_435),
    "shuttle": ("Shuttle", "Class", 43_500),
}
# These played no part in choosing the defaults. Keep it so.
UNSEEN = {
    "BreastCancer": "Class", "DNA": "Class", "HouseVotes84": "Class", "Ionosphere": "Class",
    "PimaIndiansDiabetes": "diabetes", "Sonar": "Class", "Soybean": "Class", "Vehicle": "Class",
    "Vowel": "Class", "Zoo": "type",
}  # fmt: skip


class Split(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray


def debian(package):
    """The folder that holds the package's files. Nothing is installed."""
    folder = DOWNLOADS / package
    if not (folder / "usr").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", next(folder.glob("*.deb")), folder], check=True)
    return folder


def mlbench(name, label):
    """Features with categories one-hot and gaps filled by the mean, and labels from 0."""
    path = next(debian("r-cran-mlbench").rglob(f"{name}.rda"))
    with warnings.catch_warnings(action="ignore"):
        table = rdata.read_rda(path)[name].drop(columns="Id", errors="ignore")
    labels = pd.factorize(table.pop(label), sort=True)[0]
    features = pd.get_dummies(table).astype(float)
    return np.ascontiguousarray(features.fillna(features.mean())), labels


@cache
def load(name):
    if name == "fashion":
        parts = []
        for part in ("train", "t10k"):
            for kind, header in (("images", 16), ("labels", 8)):
                path = next(debian("dataset-fashion-mnist").rglob(f"{part}-{kind}*"))
                values = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)
                parts.append(
                    values.reshape(-1, 784) / 255 if kind == "images" else values.astype(int)
                )
        return Split(*parts)
    source, label, rows = CLASSIC[name]
    x, y = mlbench(source, label)
    return Split(x[:rows], y[:rows], x[rows:], y[rows:])


def blobs(rows, width, classes, seed=0):
    """Overlapping clusters, one for each class, with up to 10,000 further rows to test on."""
    rng = np.random.default_rng(seed)
    total = rows + min(rows, 10_000)
    y = rng.permutation(total) % classes
    x = rng.normal(size=(total, width))
    x += (rng.normal(size=(classes, width)) * 4 / np.sqrt(width))[y]
    return Split(x[:rows], y[:rows], x[rows:], y[rows:])


def words(rows, width, set_per_row, seed=0):
    """Sparse rows of ones. Common columns decide the label, as words do in a text."""
    rng = np.random.default_rng(seed)
    total, band = rows + min(rows, 5_000), width // set_per_row
    columns = (rng.random((total, set_per_row)) ** 4 * band).astype(np.int32)
    columns += np.arange(set_per_row, dtype=np.int32) * band
    starts = np.arange(total + 1, dtype=np.int32) * set_per_row
    x = sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (total, width))
    score = x @ rng.normal(size=width)
    y = (score > np.median(score)).astype(int)
    return Split(x[:rows], y[:rows], x[rows:], y[rows:])
