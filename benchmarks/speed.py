"""Fitting and scoring beside MLlib with native OpenBLAS: equal networks and equal iterations."""

import sys
from functools import partial

from pyspark.ml.classification import MultilayerPerceptronClassifier as MLlib

from benchmarks import data
from benchmarks.harness import PeakMemory, accuracy, drain, frame, report, session, timed, verdict
from spark_mlp import MultilayerPerceptronClassifier as Ours

# The data, the network, the iterations and the least speed-up.
FITS = {
    "satellite": (lambda: data.load("satellite"), [36, 32, 6], 100, 10),
    "letter": (lambda: data.load("letter"), [16, 64, 26], 100, 6),
    "shuttle": (lambda: data.load("shuttle"), [9, 32, 7], 100, 6),
    "sparse": (lambda: data.words(20_000, 32_768, 50), [32_768, 32, 2], 10, 10),
    "fashion": (lambda: data.load("fashion"), [784, 128, 10], 100, 2.5),
    "2M rows": (lambda: data.blobs(2_000_000, 16, 26), [16, 64, 26], 50, 4),
}
SCORES = [
    ("fashion", [784, 128, 10], 2),
    ("2M rows", [16, 256, 128, 26], 4),
    ("2M rows", [16, 64, 26], 1.5),
]


def _name(name, layers):
    return f"{name} {'-'.join(map(str, layers))}"


def _fit(spark, estimator, train, test):
    with PeakMemory(spark) as memory:
        seconds, model = timed(lambda: estimator.fit(train))
    return seconds, accuracy(model, test), round(memory.megabytes)


def fits(spark, names):
    for name in names:
        load, layers, iterations, target = FITS[name]
        split = load()
        train, test = frame(spark, split.x, split.y), frame(spark, split.test_x, split.test_y)
        shared = {"layers": layers, "maxIter": iterations, "seed": 0}
        for warm_up in (MLlib(**shared), Ours(**shared), Ours(**shared, engine="resident")):
            warm_up.setMaxIter(10).fit(test if name != "sparse" else test.limit(100))
        theirs = _fit(spark, MLlib(**shared), train, test)
        variants = {engine: {"engine": engine} for engine in ("auto", "driver", "resident", "tree")}
        if name == "fashion":
            variants["auto, float64"] = {"dtype": "float64"}
        ours = {key: _fit(spark, Ours(**shared, **v), train, test) for key, v in variants.items()}
        best = min(ours[engine][0] for engine in ("driver", "resident", "tree"))
        for key, (seconds, share, megabytes) in ours.items():
            least = target if key == "auto" else 1.5 if (name, key) == ("fashion", "tree") else None
            met = least and theirs[0] / seconds >= least and share >= theirs[1]
            yield {
                "fit": _name(name, layers), "engine": key, "ours s": seconds, "MLlib s": theirs[0],
                "ratio": theirs[0] / seconds, "target": least and f"{least}x {verdict(met)}",
                "over best engine": seconds / best if key == "auto" else None,
                "accuracy": share, "MLlib accuracy": theirs[1],
                "MB": megabytes, "MLlib MB": theirs[2],
            }  # fmt: skip
        spark.catalog.clearCache()


def _score(model, df, columns):
    drain(model.transform(df).select(columns))


def scores(spark):
    for name, layers, target in SCORES:
        split = FITS[name][0]()
        df = frame(spark, split.x, split.y)
        ours = Ours(layers=layers, maxIter=1).fit(df.limit(1000))
        for what, columns in (("all columns", "*"), ("prediction", "prediction")):
            models = (ours, ours.toMLlib())
            actions = [partial(_score, model, df, columns) for model in models]
            # Untimed first: whichever side ran first would pay for compiling and for a fresh heap.
            warm = [timed(action, 4).seconds for action in actions]
            seconds = [
                s if s > 20 else timed(action, 8).seconds for s, action in zip(warm, actions)
            ]
            ratio = seconds[1] / seconds[0]
            yield {
                "score": _name(name, layers), "output": what, "ours s": seconds[0],
                "MLlib s": seconds[1], "ratio": ratio,
                "target": f"{target}x {verdict(ratio >= target)}" if columns == "*" else None,
            }  # fmt: skip
        spark.catalog.clearCache()


if __name__ == "__main__":
    chosen, spark = sys.argv[1:] or [*FITS, "scores"], session()
    if names := [name for name in chosen if name != "scores"]:
        report("fits", fits(spark, names))
    if "scores" in chosen:
        report("scores", scores(spark))
