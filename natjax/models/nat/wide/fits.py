"""The two uses of wide families: a sparse start for the search, and the best predictors.

Both return a family for each variable, or None where it has no parent. Parents come earlier in `order`, by
default `frequency_order`, and respect `allowed[parent, child]` and `max_parents`. Time grows as distinct
rows times states squared.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from natjax.data import Dataset
from natjax.models.nat.wide.group import Group, WideFamily, groups
from natjax.models.nat.wide.kernels import Rows
from natjax.models.nat.wide.layout import Layout, frequency_order
from natjax.models.nat.wide.run import Run

MAX_WIDE_ARCS = 4_000_000
"""No family has more than an even share of these."""

_WEAK_PRIOR, _FIRM_PRIOR = 0.05, 0.25
"""Strengths of the prior, in imaginary events for each rate."""
_SPARED = 0.4
_POOLING = 5.0
"""The weight of the group's mean validation loss beside a family's own, which alone is noisy."""


def sparse_start(
    data: Dataset,
    parameter_price: float,
    arc_price: float,
    *,
    order: Sequence[int] | None = None,
    allowed: Bool[np.ndarray, "parents children"] | None = None,
    max_parents: int | None = None,
) -> list[WideFamily | None]:
    """The causes whose estimated gain is above their price, in nats. A family's loss is that on `data`."""

    def fit(group: Group) -> Iterator[WideFamily | None]:
        parameters = np.outer(group.sizes - 1, group.layout.sizes[group.children] - 1)
        run, turns = Run(group), math.ceil(math.log(len(group.sizes), 1 / _SPARED))
        run.advance(6, _WEAK_PRIOR)
        for turn, spared in enumerate([_SPARED] * turns + [0, 0]):
            worth = run.worth()
            run.settle(worth, turn, turns)
            run.prune(worth, arc_price + parameter_price * parameters, spared)
            run.advance(2, _WEAK_PRIOR)
        losses = run.losses(group.layout.rows)
        return (group.family(at, run.rates[..., at], run.mirrored, loss) for at, loss in enumerate(losses))

    return _fit_groups(fit, _layout(data, order), allowed, max_parents)


def best_predictors(
    data: Dataset,
    validation: Dataset,
    *,
    order: Sequence[int] | None = None,
    allowed: Bool[np.ndarray, "parents children"] | None = None,
    max_parents: int | None = None,
) -> list[WideFamily | None]:
    """Families fitted to `data`, with the tree, the prior's strength and the width that suit `validation`.

    A family's loss is that on `validation`.
    """
    layout = _layout(data, order)
    rows = layout.encode(validation)

    def fit(group: Group) -> Iterator[WideFamily | None]:
        lowest, best = np.full(len(group.children), np.inf), dict[int, Any]()
        for run, losses in _candidates(group, rows):
            scores = losses + _POOLING * losses.mean()
            for at in np.flatnonzero(scores < lowest).tolist():
                lowest[at], best[at] = scores[at], (run.rates[..., at].copy(), run.mirrored, losses[at])
        return (group.family(at, *best[at]) for at in range(len(lowest)))

    return _fit_groups(fit, layout, allowed, max_parents)


def _candidates(group: Group, rows: Rows) -> Iterator[tuple[Run, Float[np.ndarray, " children"]]]:
    """Fits with their losses on the rows: noisy-MAXes, then both gates either way up.

    Each goes on while the group's loss falls. Sparse data often wants a noisy-MAX stopped after a few steps.
    """

    def improving(run: Run, stages: Sequence[tuple[float, int, float]]) -> Iterator[tuple[Run, np.ndarray]]:
        """A fit after each stage of (price to prune at, steps, the prior's strength)."""
        previous = np.inf
        for price, steps, strength in stages:
            if price:
                run.prune(run.worth(), price, _SPARED**2)
            run.advance(steps, strength)
            while run.causes.sum(axis=0).max() > group.most:
                run.prune(run.worth(), 0, _SPARED)
                run.advance(2, strength)
            yield run, (losses := run.losses(rows))
            if losses.sum() > previous:
                return
            previous = losses.sum()

    for strength in _WEAK_PRIOR / 4, _WEAK_PRIOR:
        yield from improving(Run(group, plain=True), [(0, 1 + at // 6, strength) for at in range(12)])
    for mirrored in False, True:
        run, turns = Run(group, mirrored=mirrored), 6
        run.advance(12, _FIRM_PRIOR)
        for turn in range(turns):
            run.settle(run.worth(), turn, turns)
            run.advance(3, _FIRM_PRIOR)
        yield from improving(run, [(0, 5, _FIRM_PRIOR / 2**halvings) for halvings in range(6)])
        yield from improving(run, [(price, 4, _WEAK_PRIOR) for price in (0.5, 1.5, 3, 5)])


def _layout(data: Dataset, order: Sequence[int] | None) -> Layout:
    return Layout(data, frequency_order(data) if order is None else order)


def _fit_groups(
    fit: Callable[[Group], Iterator[WideFamily | None]],
    layout: Layout,
    allowed: Bool[np.ndarray, "parents children"] | None,
    max_parents: int | None,
) -> list[WideFamily | None]:
    most = MAX_WIDE_ARCS // max(len(layout), 1)
    most = most if max_parents is None else min(most, max_parents)
    arcs = ~np.tri(len(layout), dtype=bool) & (most > 0)
    if allowed is not None:
        arcs &= allowed[np.ix_(layout.variables, layout.variables)]
    families: list[WideFamily | None] = [None] * layout.all_variables
    for group in groups(layout, arcs, most):
        for child, family in zip(layout.variables[group.children], fit(group), strict=True):
            families[child] = family
    return families
