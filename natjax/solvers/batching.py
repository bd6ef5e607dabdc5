"""Run a function written for one case over many, with few compilations."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, TypeVar

import jax
import numpy as np

Case = TypeVar("Case", bound=tuple)

_BATCH_BYTES = 1 << 16
_LARGEST_BATCH = 64


def bucket(size: int, least: int = 1, ratio: int = 2) -> int:
    """The first of `least`, `least * ratio`, ... that holds `size`."""
    while least < size:
        least *= ratio
    return least


def pad(array: np.ndarray, shape: Sequence[int], fill: float = 0, dtype: Any = np.float32) -> np.ndarray:
    """`array` in the leading corner of a larger one."""
    padded = np.full(shape, fill, dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def run_batched(kernel: Callable[..., Any], cases: Sequence[Case], *static: Hashable) -> list[Any]:
    """`kernel(case, *static)` for each case, as NumPy arrays.

    A case is a tuple of NumPy arrays, and so is a result. Cases of one shape are stacked into `vmap`
    batches of a fixed size, so each shape compiles once: pad them to a few shapes with `bucket`.
    """
    groups = defaultdict(list)
    for position, case in enumerate(cases):
        groups[tuple(np.shape(part) for part in case)].append(position)
    pending = []
    for positions in groups.values():
        first = cases[positions[0]]
        size = min(_LARGEST_BATCH, max(1, _BATCH_BYTES // sum(np.asarray(part).nbytes for part in first)))
        for start in range(0, len(positions), size):
            chunk = positions[start : start + size]
            filled = [cases[position] for position in chunk] + [first] * (size - len(chunk))
            batch = jax.tree.map(lambda *parts: np.stack(parts), *filled)
            pending.append((chunk, _compiled(kernel, static)(batch)))
    results: list[Any] = [None] * len(cases)
    for chunk, outputs in pending:
        arrays = [np.asarray(output) for output in outputs]
        for row, position in enumerate(chunk):
            results[position] = tuple(array[row] for array in arrays)
    return results


@cache
def _compiled(kernel: Callable[..., Any], static: tuple[Hashable, ...]) -> Callable[..., Any]:
    return jax.jit(jax.vmap(lambda case: kernel(case, *static)))
