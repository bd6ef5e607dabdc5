"""Many distinct numbers become a few ordered states."""

from itertools import pairwise

import numpy as np
from jaxtyping import Float

from natjax.data.labels import Name, plain
from natjax.data.variables import Variable

BINS = 4


def binned(
    name: Name, values: Float[np.ndarray, " values"], weights: Float[np.ndarray, " values"]
) -> Variable:
    """Up to `BINS` bins of about equal weight, none of them empty."""
    values, merged = np.unique(values, return_inverse=True)
    shares = np.cumsum(np.bincount(merged, weights)) / weights.sum()
    # The allowance keeps rounding from moving a cut that falls exactly between two values.
    tops = np.searchsorted(shares, np.arange(1, BINS) / BINS - 1e-9).clip(max=len(values) - 2)
    cuts = [_roundest(float(values[top]), float(values[top + 1])) for top in np.unique(tops[tops >= 0])]
    edges = tuple(cut for cut in cuts if np.isfinite(cut))
    ends = pairwise(["-inf", *map(plain, edges), "inf"])
    states = tuple(f"({low}, {high}{')' if high == 'inf' else ']'}" for low, high in ends)
    return Variable(name, states, edges, ordered=True)


def _roundest(low: float, high: float) -> float:
    """A number with few digits, from `low` up to but not including `high`."""
    candidates = (float(f"{near:.{digits}g}") for digits in range(1, 17) for near in (low, (low + high) / 2))
    return next((cut for cut in candidates if low <= cut < high), low)
