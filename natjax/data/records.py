"""A family's rows, reduced to the distinct configurations of its parents with counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import xlogy

from natjax.data.dataset import Dataset


class Records(NamedTuple):
    """The parent configurations that occur, and how often each state of the child follows each."""

    parents: Int[np.ndarray, "records parents"]
    counts: Float[np.ndarray, "records states"]

    def least_loss(self) -> float:
        """The log loss, in nats, of the best full table: no local model can do better."""
        totals = self.counts.sum(axis=1)
        return float(xlogy(totals, totals).sum() - xlogy(self.counts, self.counts).sum())


def _configurations(data: Dataset, variables: Sequence[int]) -> tuple[Int[np.ndarray, " rows"], int]:
    """A key for each row, equal where the rows agree on `variables`, and a bound on the keys."""
    keys, bound = np.zeros(len(data), np.int64), 1
    for variable in variables:
        if bound * data.sizes[variable] >= 1 << 62:
            keys, bound = _renumber(keys)
        keys *= data.sizes[variable]
        keys += data.codes[:, variable]
        bound *= data.sizes[variable]
    return _renumber(keys) if bound > 4 * len(data) else (keys, bound)


def family_weights(data: Dataset, child: int) -> Float[np.ndarray, " rows"] | None:
    """The weight of each row in the family of `child`; None if all are 1."""
    if data.forced is None:
        return data.weights
    return ~data.forced[:, child] * (1.0 if data.weights is None else data.weights)


def tally(data: Dataset, child: int, parents: Sequence[int]) -> Records:
    """The records of one family, in time linear in rows times parents. Its columns must have no gaps."""
    return locate(data, child, parents)[0]


def locate(data: Dataset, child: int, parents: Sequence[int]) -> tuple[Records, Int[np.ndarray, " rows"]]:
    """The records of one family, and each row's record."""
    keys, bound = _configurations(data, parents)
    size = data.sizes[child]
    counts = np.bincount(keys * size + data.codes[:, child], family_weights(data, child), bound * size)
    counts = counts.reshape(bound, size).astype(float, copy=False)
    seen = np.flatnonzero(counts @ np.ones(size))
    witness, record = np.zeros((2, bound), np.intp)
    witness[keys], record[seen] = np.arange(len(data)), np.arange(len(seen))
    configurations = data.codes.T[np.array(parents, np.intp)[:, None], witness[seen]].T
    return Records(configurations, counts[seen]), record[keys]


def distinct(data: Dataset) -> Dataset:
    """The data with equal rows merged into one of their total weight, if that saves a tenth of them."""
    if data.forced is not None or data.codes.min(initial=0) < 0:
        return data
    keys, bound = _configurations(data, range(len(data.variables)))
    weights = np.bincount(keys, data.weights, bound)
    if np.count_nonzero(weights) > 0.9 * len(data):
        return data
    witness = np.zeros(bound, np.intp)
    witness[keys] = np.arange(len(data))
    return replace(data.take(witness[weights > 0]), weights=weights[weights > 0].astype(float))


def _renumber(keys: np.ndarray) -> tuple[np.ndarray, int]:
    keys, found = pd.factorize(keys)
    return keys, len(found)
