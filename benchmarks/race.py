"""Time to an accuracy on Fashion-MNIST, 784-128-10, from a cached DataFrame to a model.

Each side runs with 1, 2, 3, … epochs until it gets there, and that last run is the one timed.
"""

import time
import warnings

import numpy as np
from pyspark.ml.classification import MultilayerPerceptronClassifier as MLlib
from pyspark.ml.functions import vector_to_array
from pyspark.ml.torch.distributor import TorchDistributor
from sklearn.neural_network import MLPClassifier

from benchmarks import data
from benchmarks.harness import accuracy, frame, report, session, timed, verdict
from spark_mlp import MultilayerPerceptronClassifier as Ours

LAYERS = [784, 128, 10]
EPOCHS = [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40]
BATCH = 512  # DDP's, over both ranks


def as_arrays(df):
    return df.select(vector_to_array("features", "float32").alias("features"), "label")


def train_ddp(path, epochs):
    """Runs in each of two ranks. Returns the weights and the seconds of one step."""
    import pyarrow.parquet as pq
    import torch
    import torch.distributed as distributed

    torch.set_num_threads(1)
    torch.manual_seed(0)
    distributed.init_process_group("gloo")
    table = pq.read_table(pq.ParquetDataset(path).files[distributed.get_rank()])
    x = torch.tensor(table["features"].combine_chunks().values.to_numpy()).reshape(-1, 784)
    y = torch.tensor(table["label"].to_numpy()).long()
    network = torch.nn.Sequential(
        torch.nn.Linear(784, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
    )
    parallel = torch.nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.AdamW(parallel.parameters(), fused=True)
    steps = epochs * -(-len(y) // (BATCH // 2))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    started = time.perf_counter()
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(BATCH // 2):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(parallel(x[rows]), y[rows]).backward()
            optimizer.step()
            schedule.step()
    seconds = (time.perf_counter() - started) / steps
    distributed.destroy_process_group()
    return [parameter.detach().numpy() for parameter in network.parameters()], seconds


def first_to(goal, fit, score):
    for epochs in EPOCHS:
        seconds, model = timed(lambda n=epochs: fit(n), most=1)
        if (share := score(model)) >= goal:
            return epochs, min(seconds, timed(lambda n=epochs: fit(n)).seconds), share, model
    raise RuntimeError(f"{goal} was not reached.")


def race(spark, folder):
    split = data.load("fashion")
    train, test = frame(spark, split.x, split.y), frame(spark, split.test_x, split.test_y)

    def ours(epochs, **params):
        return Ours(layers=LAYERS, activation="relu", solver="adam", maxIter=epochs, **params).fit(
            train
        )

    def scikit_learn(epochs):
        table = as_arrays(train).toArrow()
        x = table["features"].combine_chunks().values.to_numpy().reshape(-1, 784)
        with warnings.catch_warnings(action="ignore"):
            return MLPClassifier((128,), max_iter=epochs, random_state=0).fit(
                x, table["label"].to_numpy()
            )

    def ddp(epochs):
        as_arrays(train).write.mode("overwrite").option("compression", "none").parquet(folder)
        return TorchDistributor(2, local_mode=True, use_gpu=False).run(train_ddp, folder, epochs)

    def ddp_score(result):
        w1, b1, w2, b2 = result[0]
        return np.mean(
            (np.maximum(split.test_x @ w1.T + b1, 0) @ w2.T + b2).argmax(1) == split.test_y
        )

    def row(peer, goal, theirs, target):
        epochs, seconds, share, _ = first_to(goal, ours, lambda model: accuracy(model, test))
        ratio = theirs[1] / seconds
        return {
            "peer": peer, "goal": goal, "ours s": seconds, "epochs": epochs, "accuracy": share,
            "peer s": theirs[1], "peer epochs": theirs[0], "peer accuracy": float(theirs[2]),
            "ratio": ratio, "target": f"{target}x {verdict(ratio >= target)}",
        }  # fmt: skip

    ours(1)
    MLlib(layers=LAYERS, maxIter=3).fit(test)
    seconds, model = timed(lambda: MLlib(layers=LAYERS, seed=0).fit(train))
    yield row("MLlib", 0.87, (100, seconds, accuracy(model, test)), 15)
    yield row(
        "scikit-learn",
        0.885,
        first_to(0.885, scikit_learn, lambda m: m.score(split.test_x, split.test_y)),
        2,
    )
    yield (last := row("PyTorch DDP", 0.885, theirs := first_to(0.885, ddp, ddp_score), 2))

    for engine in ("auto", "resident"):
        short, long = (
            timed(lambda n=n, e=engine: ours(n, batchSize=BATCH, engine=e, dropout=0)).seconds
            for n in (1, 11)
        )
        step, peer_step = (long - short) / (10 * -(-len(split.y) // BATCH)), theirs[3][1]
        yield dict.fromkeys(last) | {
            "peer": f"one DDP step, against {engine}", "ours s": step, "peer s": peer_step,
            "ratio": peer_step / step, "target": f"1.5x {verdict(peer_step / step >= 1.5)}",
        }  # fmt: skip


if __name__ == "__main__":
    report("race", race(session(), str(data.DOWNLOADS.parent / "bench" / "ddp")))
