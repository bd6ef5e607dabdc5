"""Counting groups of rows against every state of every variable, on the device."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from natjax.arrays import AnyArray
from natjax.data import Dataset
from natjax.data.records import family_weights
from natjax.solvers import devices
from natjax.solvers.batching import bucket, run_batched

_ROWS_AT_ONCE = 1 << 14


class Counts(NamedTuple):
    by_column: Float[np.ndarray, "groups states columns"]
    """The rows in each group and state of the child that have each state of each variable."""
    totals: Float[np.ndarray, "groups states"]


class _Case(NamedTuple):
    work: Int[AnyArray, "3 rows"]
    """For each row to be counted: its position, its cell and its weight."""
    rows: Int[AnyArray, ""]
    cells: AnyArray
    """Only its length matters."""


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
        is_whole = data.weights is None or (data.weights == np.round(data.weights)).all()
        self._scale = 1.0 if is_whole and data.total < 2**30 else 2**30 / data.total
        self._tile = _ROWS_AT_ONCE if devices.is_accelerated() else 256
        self._room = _room(len(data), self._tile)

    def count(self, groupings: Sequence[tuple[int, Int[np.ndarray, " rows"]]]) -> list[Counts]:
        """The counts for each child and grouping of the rows. The fullest cell is found by subtraction."""
        cases, totals = [], []
        for child, groups in groupings:
            size, weights = self.data.sizes[child], self._whole(family_weights(self.data, child))
            cells = groups * size + self.data.codes[:, child]
            totals.append(np.bincount(cells, weights, (groups.max() + 1) * size).reshape(-1, size))
            cases.append(self._case(cells, weights, int(totals[-1].argmax()), totals[-1].size))
        found = run_batched(_count, cases, self._tile, shared=(self._indicators,))
        return [self._complete(*pair) for pair in zip(found, totals, strict=True)]

    @cached_property
    def _indicators(self) -> Int[Array, "rows columns"]:
        codes, first = self.data.codes, self._widths[0]
        state = np.repeat(np.arange(len(self._widths), dtype=codes.dtype), self._widths)[first:]
        stored = devices.aligned_bytes(self._room, _room(len(state), 32))
        for start in range(0, len(codes), _ROWS_AT_ONCE):
            block = codes[start : start + _ROWS_AT_ONCE, self.variable[first:]] == state
            stored[start : start + len(block), : len(state)] = block
        return devices.everywhere(stored)

    @cached_property
    def _column_totals(self) -> Int[np.ndarray, " columns"]:
        case = self._case(np.zeros(len(self.data), np.int32), self._whole(self.data.weights), 1, 1)
        return run_batched(_count, [case], self._tile, shared=(self._indicators,))[0][0]

    def _whole(self, weights: np.ndarray | None) -> np.ndarray | None:
        return weights if weights is None or self._scale == 1 else np.round(weights * self._scale)

    def _case(self, cells: np.ndarray, weights: np.ndarray | None, spared: int, count: int) -> _Case:
        # With interventions each family has its own rows, so no cell can be found by subtraction.
        rows = np.flatnonzero(cells != (spared if self.data.forced is None else -1))
        work = np.zeros((3, self._room), np.int32)
        work[0, : len(rows)], work[1, : len(rows)] = rows, cells[rows]
        work[2, : len(rows)] = 1 if weights is None else weights[rows]
        return _Case(work, np.int32(len(rows)), np.zeros(bucket(count, 16, 4), np.int8))

    def _complete(self, stored: np.ndarray, totals: np.ndarray) -> Counts:
        counts, start = np.empty((totals.size, len(self.variable))), self._widths[0]
        counts[:, :start], later = totals.reshape(-1, 1), counts[:, start:]
        later[:] = stored[: len(later), : later.shape[1]]
        if self.data.forced is None:
            later[totals.argmax()] = self._column_totals[: later.shape[1]] - later.sum(axis=0)
        for width in self._widths[1:]:
            counts[:, :width] -= counts[:, start : start + width]
            start += width
        counts /= self._scale
        return Counts(counts.reshape(*totals.shape, -1), totals / self._scale)


def _room(size: int, least: int) -> int:
    """A padded size, at most half too large, so that like data sets share their compilations."""
    step = max(least, bucket(size) // 4)
    return max(1, -(-size // step)) * step


def _count(case: _Case, indicators: Int[Array, "rows columns"], tile: int) -> Int[Array, "cells columns"]:
    def add(done: Array, counts: Array) -> Array:
        rows, cell, weight = jax.lax.dynamic_slice_in_dim(case.work, done * tile, tile, axis=1)
        return counts.at[cell].add(indicators[rows] * weight[:, None], mode="promise_in_bounds")

    counts = jnp.zeros((len(case.cells), indicators.shape[1]), jnp.int32)
    return jax.lax.fori_loop(0, (case.rows + tile - 1) // tile, add, counts)
