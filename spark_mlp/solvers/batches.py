"""Which rows make up each step's batch. Any worker can compute it from the step's number."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np


@dataclass(frozen=True)
class Batches:
    """An epoch of `steps` batches over `rows` rows, numbered across all partitions.

    The rows are cut into runs of `steps`, and a batch takes one random row from each run. So an
    epoch uses each row once, and each batch draws evenly from the whole input, however sorted.
    """

    rows: int
    steps: int
    seed: int

    def positions(self, step: int) -> np.ndarray:
        """The ascending row numbers of this step's batch."""
        epoch, index = divmod(step, self.steps)
        starts, turns, order = _draw(self, epoch)
        positions = starts + (turns + order[index]) % self.steps
        return positions if positions[-1] < self.rows else positions[:-1]


@lru_cache(maxsize=8)
def _draw(batches: Batches, epoch: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng([batches.seed % 2**64, epoch])
    starts = np.arange(0, batches.rows, batches.steps)
    return starts, rng.integers(batches.steps, size=len(starts)), rng.permutation(batches.steps)
