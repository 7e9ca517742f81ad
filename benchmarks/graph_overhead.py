"""What the planned graph costs against the same gradient written straight in numpy.

Both sides run a sigmoid network in float32 on one BLAS thread, over the same blocks, with reused
buffers and the same arithmetic, and add the blocks' gradients in float64.
"""

import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from spark_mlp.network import FeedForwardTopology
from spark_mlp.network.blocks import Block
from spark_mlp.network.evaluation import LossEvaluator, _spans

# Layer sizes, rows, repeats, and the largest allowed ratio of our time to numpy's.
CASES = [((784, 128, 10), 15_000, 60, 1.03), ((16, 64, 26), 16_000, 400, 1.10)]


class StraightLine:
    """The summed loss and gradient of one hidden layer, with no graph."""

    def __init__(self, sizes: tuple[int, int, int], rows: Block, spans: list[slice]) -> None:
        inputs, width, classes = sizes
        self.shapes = [(inputs, width), (width,), (width, classes), (classes,)]
        ends = np.cumsum([0, *map(np.prod, self.shapes)]).tolist()
        self.stretches = list(map(slice, ends, ends[1:]))
        self.rows, self.spans = rows, spans
        self.part = np.zeros(ends[-1], np.float32)
        longest = max(span.stop - span.start for span in spans)
        wide = np.zeros((3, longest * width), np.float32)
        narrow, ones = np.zeros(longest * classes, np.float32), np.ones(longest, np.float32)
        self.buffers = {
            n: (
                *(buffer[: n * width].reshape(n, width) for buffer in wide),
                narrow[: n * classes],
                ones[:n],
                np.arange(n),
            )
            for n in {span.stop - span.start for span in spans}
        }

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        return [flat[stretch].reshape(shape) for stretch, shape in zip(self.stretches, self.shapes)]

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        w1, b1, w2, b2 = self.split(weights.astype(np.float32))
        dw1, db1, dw2, db2 = self.split(self.part)
        loss, total = 0.0, np.zeros(len(weights))
        for span in self.spans:
            x, labels = self.rows.features[span], self.rows.labels[span]
            hidden, back, slope, flat, ones, numbers = self.buffers[len(x)]
            logits = flat.reshape((len(x), -1), order="F")  # short rows reduce faster strided

            np.matmul(x, w1, out=hidden)
            hidden += b1
            hidden *= 0.5
            np.tanh(hidden, out=hidden)
            hidden *= 0.5
            hidden += 0.5
            np.matmul(hidden, w2, out=logits)
            logits += b2

            logits -= logits.max(1, keepdims=True)
            places = labels * len(x) + numbers
            labelled = flat[places]
            np.exp(logits, out=logits)
            totals = logits.sum(1)
            flat[places] -= totals
            loss += float((np.log(totals) - labelled).sum(dtype=np.float64))
            logits *= (1 / totals)[:, None]

            np.matmul(hidden.T, logits, out=dw2)
            np.matmul(ones, logits, out=db2)
            np.matmul(logits, w2.T, out=back)
            np.subtract(1, hidden, out=slope)
            slope *= hidden
            back *= slope
            np.matmul(x.T, back, out=dw1)
            np.matmul(ones, back, out=db1)
            total += self.part
        return loss, total


def _best_times(calls: list[Callable[[], object]], repeats: int) -> list[float]:
    """Each call's best time. They take turns, so that a busy spell reaches them all."""
    best = [np.inf] * len(calls)
    for _ in range(repeats):
        for index, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def _compare(sizes: tuple[int, int, int], count: int, repeats: int, target: float) -> dict:
    rng = np.random.default_rng(0)
    features = rng.standard_normal((count, sizes[0]), np.float32)
    rows = Block(features, rng.integers(sizes[-1], size=count))
    topology = FeedForwardTopology.multiLayerPerceptron(sizes)
    weights, evaluator = topology.initialWeights(), LossEvaluator(topology, np.float32)
    straight = StraightLine(sizes, rows, list(_spans(features, topology.widest, training=True)))

    sums, (loss, gradient) = evaluator.sums(weights, [rows]), straight(weights)
    np.testing.assert_allclose(sums.loss, loss, rtol=1e-6)
    np.testing.assert_allclose(sums.gradient, gradient, atol=1e-5 * np.abs(gradient).max())

    calls = [lambda: evaluator.sums(weights, [rows]), lambda: straight(weights)]
    ours, peer = _best_times(calls, repeats)
    work = f"Gradient of {'-'.join(map(str, sizes))} on {count:,} rows"
    return {"work": work, "ours": ours, "peer": peer, "target": target}


def measure() -> list[dict]:
    """For each network: seconds a gradient for us and numpy, and the largest allowed ratio."""
    with threadpool_limits(1):
        return [_compare(*case) for case in CASES]


if __name__ == "__main__":
    for result in measure():
        ratio = result["ours"] / result["peer"]
        print(
            f"{result['work']}: graph {result['ours'] * 1e3:.2f} ms, "
            f"numpy {result['peer'] * 1e3:.2f} ms, ratio {ratio:.3f}, "
            f"target {result['target']:.2f} {'met' if ratio <= result['target'] else 'MISSED'}"
        )
