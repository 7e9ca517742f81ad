"""What `activation="relu", solver="adam"` reaches with nothing else set."""

import sys
import warnings

import numpy as np
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from benchmarks import data
from benchmarks.harness import accuracy, frame, report, session, timed, verdict
from spark_mlp import MultilayerPerceptronClassifier

TARGETS = {"fashion": 0.895, "letter": 0.97, "satellite": 0.91, "shuttle": 0.999}


def fit(df, **params):
    return MultilayerPerceptronClassifier(activation="relu", solver="adam", **params).fit(df)


def classic(spark):
    for name, target in TARGETS.items():
        split = data.load(name)
        train = frame(spark, split.x, split.y)
        seconds, model = timed(lambda df=train: fit(df), most=1)
        share = accuracy(model, frame(spark, split.test_x, split.test_y))
        yield {
            "data": name, "accuracy": share, "target": f"{target} {verdict(share >= target)}",
            "seconds": seconds, "epochs": model.getMaxIter(),
        }  # fmt: skip
        spark.catalog.clearCache()


def _peers(spark):
    def ours(x, y, test_x):
        model = fit(frame(spark, x, y, cached=False))
        return np.array([model.predictProbability(row) for row in test_x])

    def peer(model):
        return lambda x, y, test_x: model.fit(x, y).predict_proba(test_x)

    return {
        "ours": ours,
        "scikit-learn": peer(make_pipeline(StandardScaler(), MLPClassifier(random_state=0))),
        "xgboost": lambda *rows: peer(XGBClassifier())(*rows),
        "class shares": lambda x, y, test_x: np.tile(np.bincount(y) / len(y), (len(test_x), 1)),
    }


def unseen(spark):
    """Five-fold cross-validation, on sets that played no part in choosing the defaults."""
    table = []
    for name, label in data.UNSEEN.items():
        (x, y), row = data.mlbench(name, label), {"data": name}
        for peer, predict in _peers(spark).items():
            found = np.zeros((len(y), y.max() + 1))
            with warnings.catch_warnings(action="ignore"):
                for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, y):
                    found[test] = predict(x[train], y[train], x[test])
                row[peer] = float(np.mean(found.argmax(1) == y))
                row[f"{peer} log loss"] = log_loss(y, found)
        table.append(
            row | {"target": verdict(row["ours log loss"] <= row["class shares log loss"])}
        )
        yield table[-1]
    means = {key: float(np.mean([row[key] for row in table])) for key in list(table[0])[1:-1]}
    ahead = means["ours"] > max(means["scikit-learn"], means["xgboost"])
    yield {"data": "mean", **means, "target": verdict(ahead)}


def partitions(spark):
    """On the resident engine, so that the rows really are in different processes."""
    split = data.load("letter")
    test, shares = frame(spark, split.test_x, split.test_y), []
    spark.conf.set("spark.mlp.tasks", "2")
    for order, rows in ("shuffled", slice(None)), ("sorted", np.argsort(split.y, kind="stable")):
        row = {}
        for count in (1, 2, 8, 32):
            train = frame(spark, split.x[rows], split.y[rows], count, cached=False)
            row[f"{count} partitions"] = accuracy(fit(train, engine="resident"), test)
        shares += row.values()
        spread = max(shares) - min(shares)
        yield {"letter": order, **row, "spread so far": f"{spread:.4f} {verdict(spread <= 0.005)}"}
    spark.conf.unset("spark.mlp.tasks")


if __name__ == "__main__":
    spark = session()
    for part in (classic, unseen, partitions):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            report(part.__name__, part(spark))
