"""Counting groups of rows against every state of every variable, on the device."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from natjax.data import Dataset
from natjax.data.records import family_weights
from natjax.solvers.batching import bucket, run_batched

_TILE = 128


class Counts(NamedTuple):
    by_column: Float[np.ndarray, "groups states columns"]
    """The rows in each group and state of the child that have each state of each variable."""
    totals: Float[np.ndarray, "groups states"]


class Counter:
    """Holds the data on the device as indicator columns, for all states but each variable's first.

    Counts are integers, so that they are the same on any device and in any order of addition.
    """

    def __init__(self, data: Dataset) -> None:
        self.data, sizes = data, np.array(data.sizes)
        # With the variables sorted by size, those that have a given state are a prefix.
        order = np.argsort(-sizes, kind="stable")
        self._widths = [int((sizes > state).sum()) for state in range(sizes.max())]
        self.variable = np.concatenate([order[:width] for width in self._widths])
        """The variable of each column of the counts."""
        state = np.repeat(np.arange(len(self._widths)), self._widths)
        stored = np.zeros((_room(len(data), _TILE), _room(len(state) - len(sizes), 32)), np.int8)
        for start in range(0, len(data), 1 << 14):
            block = data.codes[start : start + (1 << 14), self.variable[len(sizes) :]] == state[len(sizes) :]
            stored[start : start + len(block), : block.shape[1]] = block
        self._stored = jax.device_put(stored)
        whole = data.weights is None or (data.weights == np.round(data.weights)).all()
        self._scale = 1.0 if whole and data.total < 2**30 else 2**30 / (data.total + len(data))

    def count(self, groupings: Sequence[tuple[int, Int[np.ndarray, " rows"]]]) -> list[Counts]:
        """The counts for each child and grouping of the rows."""
        cases, totals = zip(*(self._case(child, groups) for child, groups in groupings), strict=True)
        found = run_batched(_count, cases, shared=(self._stored,))
        return [
            Counts(self._complete(counts, total.ravel()).reshape(*total.shape, -1), total / self._scale)
            for counts, total in zip(found, totals, strict=True)
        ]

    def _case(self, child: int, groups: np.ndarray) -> tuple[tuple, np.ndarray]:
        size, weights = self.data.sizes[child], family_weights(self.data, child)
        cells = groups * size + self.data.codes[:, child]
        weights = np.ones(len(cells)) if weights is None else np.round(weights * self._scale)
        totals = np.bincount(cells, weights, (groups.max() + 1) * size)
        work = np.zeros((3, len(self._stored)), np.int32)
        work[0, : len(cells)], work[1, : len(cells)], work[2, : len(cells)] = (
            np.arange(len(cells)),
            cells,
            weights,
        )
        return (
            work,
            np.int32(-(-len(cells) // _TILE)),
            np.zeros(bucket(len(totals), 16, 4), np.int8),
        ), totals.reshape(-1, size)

    def _complete(self, stored: np.ndarray, totals: np.ndarray) -> Float[np.ndarray, "cells columns"]:
        counts, start = np.empty((len(totals), len(self.variable))), self._widths[0]
        counts[:, :start], counts[:, start:] = (
            totals[:, None],
            stored[: len(totals), : counts.shape[1] - start],
        )
        for width in self._widths[1:]:
            counts[:, :width] -= counts[:, start : start + width]
            start += width
        return counts if self._scale == 1 else counts / self._scale


def _room(size: int, least: int) -> int:
    """A padded size, at most a quarter too large, so that like data sets share their compilations."""
    step = max(least, bucket(size) // 8)
    return max(1, -(-size // step)) * step


def _count(
    case: tuple[Array, Array, Array], stored: Int[Array, "rows columns"]
) -> Int[Array, "cells columns"]:
    work, tiles, cells = case

    def add(tile: Array, counts: Array) -> Array:
        rows, cell, weight = jax.lax.dynamic_slice_in_dim(work, tile * _TILE, _TILE, axis=1)
        return counts.at[cell].add(stored[rows] * weight[:, None], mode="promise_in_bounds")

    return jax.lax.fori_loop(0, tiles, add, jnp.zeros((len(cells), stored.shape[1]), jnp.int32))
