"""Fill gaps one variable at a time, each from its Markov blanket, in all rows at once."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool

from natjax.data import GAP
from natjax.graphs import Graph
from natjax.inference.families import Codes, Families, draw
from natjax.models import LocalModel

# A finite stand-in for log 0, under which a chain leaves an impossible row by the fewest conflicts.
_IMPOSSIBLE = -1e6
_MOST_CLIMBS = 20


def complete(
    graph: Graph,
    models: Sequence[LocalModel],
    codes: Codes,
    seed: int | np.random.Generator = 0,
    *,
    start: Codes | None = None,
    forced: Bool[np.ndarray, "rows variables"] | None = None,
    sweeps: int = 5,
) -> Codes:
    """A copy of `codes` with each row's gaps drawn from their posterior, by Gibbs sampling.

    The chains go on from `start`, an earlier completion, or else from a forward draw. Nothing is compiled,
    and mixing is not checked. A sweep calls `log_probs` once for each arc and each variable.
    A `forced` cell was set by an intervention, so it says nothing about its parents.
    """
    families, rng = Families(graph, models), np.random.default_rng(seed)
    gaps, forced = codes == GAP, np.broadcast_to(False if forced is None else forced, codes.shape)
    filled = np.array(codes if start is None else np.where(gaps, start, codes), codes.dtype, order="F")
    families.fill_forward(filled, rng)
    for batch in families.batches(np.ones(len(codes), int)):
        for _ in range(sweeps):
            _sweep(families, filled[batch], gaps[batch], forced[batch], lambda weights: draw(weights, rng))
    return filled


def climb(families: Families, filled: Codes, gaps: Bool[np.ndarray, "rows variables"]) -> None:
    """Set each gap to its likeliest state, in place, until none changes."""
    for _ in range(_MOST_CLIMBS):
        before = filled.copy()
        _sweep(families, filled, gaps, np.zeros_like(gaps), lambda weights: weights.argmax(axis=1))
        if (filled == before).all():
            return


def _sweep(
    families: Families,
    filled: Codes,
    gaps: np.ndarray,
    forced: np.ndarray,
    choose: Callable[[np.ndarray], np.ndarray],
) -> None:
    for variable in families.graph.order:
        if len(rows := np.flatnonzero(gaps[:, variable])):
            logs = _blanket_logs(families, variable, filled, forced, rows)
            filled[rows, variable] = choose(np.exp(logs - logs.max(axis=1, keepdims=True)))


def _blanket_logs(
    families: Families, variable: int, filled: Codes, forced: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    graph, size = families.graph, families.graph.sizes[variable]
    logs = np.maximum(families.log_probs(variable, filled[:, graph.parents[variable]][rows]), _IMPOSSIBLE)
    for child in graph.children[variable]:
        members = families.members(child)
        family = np.tile(filled.T[members][:, rows], size).T
        family[:, members.index(variable)] = np.repeat(np.arange(size), len(rows))
        logs += (
            np.maximum(families.term(child, family), _IMPOSSIBLE).reshape(size, -1).T
            * ~forced[rows, child, None]
        )
    return logs
