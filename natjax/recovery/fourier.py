"""The Fourier transform of a set function: f(A) is the sum over B of coefficient(B) * (-1)^|A & B|."""

from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float

from natjax.arrays import AnyArray, as_floats, namespace
from natjax.errors import DataError, LimitError
from natjax.limits import MAX_TABLE_ENTRIES
from natjax.models import LocalModel


def walsh_hadamard(values: Any, *, inverse: bool = False) -> AnyArray:
    """The coefficients of a set function of n elements, or with `inverse` its values, in n 2^n steps.

    `values` has an axis of length 2 for each element, or is that array flattened; the result has its shape.
    """
    values = as_floats(values, "A set function")
    if values.size.bit_count() != 1 or (values.ndim > 1 and set(values.shape) != {2}):
        raise DataError(f"A set function has shape (2, ..., 2) or (2^n,), but this has {values.shape}.")
    result = values
    for _ in range(values.size.bit_length() - 1):
        without, within = result.reshape(2, -1)
        result = namespace(values).stack([without + within, without - within], axis=1)
    return result.reshape(values.shape) / (1 if inverse else values.size)


def table_rank(table: Any, *, tolerance: float = 1e-9) -> int:
    """The least k for which a table, or a local model, is a sum of terms over the child and k - 1 parents.

    It is 1 plus the degree of the highest Fourier coefficient above `tolerance`, for any numbers of states.
    """
    values = np.asarray(table.table() if isinstance(table, LocalModel) else as_floats(table, "A table"))
    if not values.ndim or not values.size or not np.isfinite(values).all():
        raise DataError("A table needs finite numbers, in the shape (*parent sizes, own size).")
    parents = values.shape[:-1]
    if not parents:
        return 1
    coefficients = np.fft.fftn(values, axes=range(len(parents)), norm="forward")
    degree = sum(map(np.sign, np.indices(parents, sparse=True)))
    return 1 + int(np.max(degree * (abs(coefficients).max(axis=-1) > tolerance)))


def degree_two_terms(elements: int) -> list[tuple[int, ...]]:
    """The sets of at most two elements, in the order of the design's columns."""
    return [term for degree in range(3) for term in combinations(range(elements), degree)]


def degree_two_count(elements: int) -> int:
    return 1 + elements * (elements + 1) // 2


def degree_two_design(sets: Any) -> Float[np.ndarray, "sets terms"]:
    """The matrix (-1)^|A & B|, with a row for each 0/1 row A of `sets`, and a column for each term B."""
    signs = signs_of(sets)
    if signs.shape[0] * degree_two_count(signs.shape[1] - 1) > MAX_TABLE_ENTRIES:
        raise LimitError(f"The design has over {MAX_TABLE_ENTRIES:,} entries. solve_l1 does without it.")
    left, right = np.nonzero(term_mask(signs.shape[1]))
    return (signs[:, left] * signs[:, right]).astype(float)


def signs_of(sets: Any) -> Float[np.ndarray, "sets 1+elements"]:
    """A column of ones, then -1 where an element is in a set and 1 where it is not."""
    sets = np.asarray(sets)
    if sets.ndim != 2 or not ((sets == 0) | (sets == 1)).all():
        raise DataError("Give the sets as a matrix of 0s and 1s, with a row for each set.")
    return np.insert(1 - 2 * sets.astype(np.int8), 0, 1, axis=1)


def term_mask(width: int) -> np.ndarray:
    """Where the terms lie in a square array whose (i, j) is the product of columns i and j of the signs."""
    mask = ~np.tri(width, dtype=bool)
    mask[0, 0] = True
    return mask
