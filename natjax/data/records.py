"""A family's rows, reduced to the distinct configurations of its parents with counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import xlogy

from natjax.data.dataset import Dataset

_DENSE_KEYS = 1 << 16


class Records(NamedTuple):
    """The parent configurations that occur, and how often each state of the child follows each."""

    parents: Int[np.ndarray, "records parents"]
    counts: Float[np.ndarray, "records states"]

    def least_loss(self) -> float:
        """The log loss, in nats, of the best full table: no local model can do better."""
        totals = self.counts.sum(axis=1)
        return float(xlogy(totals, totals).sum() - xlogy(self.counts, self.counts).sum())


def configurations(data: Dataset, variables: Sequence[int]) -> tuple[Int[np.ndarray, " rows"], int]:
    """A key for each row, equal where the rows agree on `variables`, and a bound on the keys."""
    keys, bound = np.zeros(len(data), np.int64), 1
    for variable in variables:
        if bound * data.sizes[variable] >= 1 << 62:
            keys, bound = _renumber(keys)
        keys *= data.sizes[variable]
        keys += data.codes[:, variable]
        bound *= data.sizes[variable]
    return _renumber(keys) if bound > max(_DENSE_KEYS, len(data)) else (keys, bound)


def family_weights(data: Dataset, child: int) -> Float[np.ndarray, " rows"] | None:
    """The weight of each row in the family of `child`; None if all are 1."""
    if data.forced is None:
        return data.weights
    return ~data.forced[:, child] * (1.0 if data.weights is None else data.weights)


def tally(data: Dataset, child: int, parents: Sequence[int]) -> Records:
    """The records of one family, in time linear in rows times parents. Its columns must have no gaps."""
    keys, bound = configurations(data, parents)
    size = data.sizes[child]
    counts = np.bincount(keys * size + data.codes[:, child], family_weights(data, child), bound * size)
    counts = counts.reshape(bound, size).astype(float)
    seen = np.flatnonzero(counts @ np.ones(size))
    witness = np.empty(bound, np.intp)
    witness[keys] = np.arange(len(data))
    return Records(data.codes[witness[seen][:, None], list(parents)], counts[seen])


def _renumber(keys: np.ndarray) -> tuple[np.ndarray, int]:
    distinct, keys = np.unique(keys, return_inverse=True)
    return keys, len(distinct)
