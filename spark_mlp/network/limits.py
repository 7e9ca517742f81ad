"""The sizes past which input is refused before anything is allocated for it, and other bounds."""

MAX_FEATURES = 2**25
MAX_CLASSES = 100_000
MAX_MAGNITUDE = 1e100  # of a feature or a row weight: sums of squares must not overflow

# L-BFGS keeps about 35 float64 copies of the weights on the driver (14 GB at its limit). For the
# others, the float64 weights must stay under the 2 GB that one Spark or Flight message holds.
MAX_WEIGHTS = {"l-bfgs": 50_000_000, "gd": 250_000_000, "sgd": 250_000_000, "adam": 250_000_000}

LEAST_PROBABILITY = 1e-15  # that a log loss counts, as in Spark's evaluator
