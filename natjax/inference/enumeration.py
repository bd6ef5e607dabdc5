"""Exact answers for rows with few gaps, by trying every way to fill them."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from natjax.data import GAP
from natjax.inference.families import Codes, Families


def count_completions(sizes: Sequence[int], codes: Codes) -> Float[np.ndarray, " rows"]:
    """The number of ways to fill each row's gaps, up to 2**60."""
    bits = np.einsum("rv,v->r", codes == GAP, np.log2(sizes))
    return np.exp2(np.minimum(bits, 60)).round()


def completions(sizes: Sequence[int], codes: Codes) -> tuple[Int[np.ndarray, " filled"], Codes]:
    """The row that each completion comes from, and the completions, with the last gap varying fastest."""
    counts = count_completions(sizes, codes).astype(int)
    source = np.repeat(np.arange(len(codes)), counts)
    number = np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
    filled = np.repeat(codes.T, counts, axis=1).T
    for variable in np.flatnonzero((codes == GAP).any(axis=0))[::-1]:
        gaps = np.flatnonzero(filled[:, variable] == GAP)
        number[gaps], filled[gaps, variable] = np.divmod(number[gaps], sizes[variable])
    return source, filled


def enumerate_gaps(
    families: Families, codes: Codes, wanted: Sequence[int]
) -> Float[np.ndarray, "rows answers"]:
    """Each row's log-probability, then the posteriors of the wanted variables.

    Only a family that holds one of a row's gaps is evaluated more than once for that row.
    """
    sizes = families.graph.sizes
    source, filled = completions(sizes, codes)
    starts = np.flatnonzero(np.diff(source, prepend=-1))
    settled, logs = np.zeros(len(codes)), np.zeros(len(filled))
    for child in range(len(sizes)):
        members = families.members(child)
        family = codes[:, members]
        if not (open_rows := (family == GAP).any(axis=1)).any():
            settled += families.term(child, family)
            continue
        varying = open_rows[source]
        terms = families.term(child, np.vstack([family[~open_rows], filled[:, members][varying]]))
        closed = len(terms) - varying.sum()
        settled[~open_rows] += terms[:closed]
        logs[varying] += terms[closed:]
    totals = np.logaddexp.reduceat(logs, starts)
    weights = np.exp(logs - np.where(totals > -np.inf, totals, 0.0)[source])
    posteriors = [
        np.bincount(source * sizes[v] + filled[:, v], weights, len(codes) * sizes[v]).reshape(-1, sizes[v])
        for v in wanted
    ]
    return np.column_stack([settled + totals, *posteriors])
