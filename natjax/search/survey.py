"""Estimates, without fitting, of what each single change of parents would do to a family's length.

They are exact for tables and mildly optimistic for compact models, so that the search need only fit
the changes that look best.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from natjax.data.records import Records, locate
from natjax.search import statistics
from natjax.search.counting import Counter, Counts
from natjax.search.families import Families, Family

_CELLS_AT_ONCE = 1 << 22
_MOST_RECORDS = 36
"""With more records than this, a compact family's rows are grouped by what its model predicts."""
OPT = 0
TREE = 1
LEAK = 1
NOISE = 0.5
DEL = 1.0


class _View(NamedTuple):
    """A family's rows, in the groups that are to be counted against every variable."""

    family: Family
    records: Records
    probs: Float[np.ndarray, "records states"] | None
    """What a compact model predicts."""
    groups: Int[np.ndarray, " rows"]
    is_by_record: bool
    offset: float
    """Counts speak of the log loss; this brings them to the level of any other."""


class Surveyor:
    def __init__(self, families: Families, counter: Counter) -> None:
        self.families, self.data, self.counter = families, families.data, counter
        self.optimism = 0.0
        self.bounds_only = False
        """Whether to give lengths that no model can beat, so that the best move is never missed."""
        self._sizes = np.array(self.data.sizes)
        self._distinct_sizes, self._size_class = np.unique(self._sizes, return_inverse=True)
        self._at_once = max(1, _CELLS_AT_ONCE // max(len(self.data), 64 * len(counter.variable)))
        self._surveyed: list[Family] = []

    @property
    def is_optimistic(self) -> bool:
        return not self.bounds_only and any(learner.compact for learner in self.families.learners)

    @cached_property
    def information(self) -> Float[np.ndarray, "variables variables"]:
        """The mutual information of each pair, in nats, times the rows."""
        everyone, children = np.zeros(len(self.data), np.intp), range(len(self._sizes))
        batches = (
            [(child, everyone) for child in children[i : i + self._at_once]]
            for i in children[:: self._at_once]
        )
        return np.array(
            [self._losses(counts)[1] for batch in batches for counts in self.counter.count(batch)]
        )

    def survey(self, families: Sequence[Family]) -> None:
        """Fill in `near` for the families that lack it."""
        families = [family for family in families if family.near is None]
        self._surveyed += families
        for start in range(0, len(families), self._at_once):
            batch = families[start : start + self._at_once]
            found = self.families.journal.remember(partial(self._prospects, batch))
            for family, (variables, lengths) in zip(batch, found, strict=True):
                family.near = np.full(len(self._sizes), math.inf)
                family.near[np.asarray(variables, np.intp)] = lengths

    def forget_all_but(self, current: Sequence[Family]) -> None:
        """Free the estimates of the families that the search has left behind."""
        for family in self._surveyed:
            if current[family.child] is not family:
                family.near = None
        self._surveyed = [family for family in self._surveyed if family.near is not None]

    def _prospects(self, families: Sequence[Family]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each family, its parents and the variables worth adding, with the lengths expected."""
        views, found = [self._view(family) for family in families], []
        for view, counts in zip(
            views, self.counter.count([(v.family.child, v.groups) for v in views]), strict=True
        ):
            near, parents = self._additions(view, counts), list(view.family.parents)
            near[near > view.family.length + 1] = math.inf
            near[parents] = self._removals(view)
            found.append((variables := np.flatnonzero(near < math.inf), near[variables]))
        return found

    def _view(self, family: Family) -> _View:
        records, record = locate(self.data, family.child, family.parents)
        is_compact = family.winner is not None and family.winner.compact and not self.bounds_only
        probs = np.asarray(family.model.probs(records.parents)) if is_compact else None
        offset = (
            0.0
            if self.families.objective.is_likelihood
            else family.fit.loss - family.model.data_length(records)
        )
        if probs is None or len(probs) <= _MOST_RECORDS:
            return _View(family, records, probs, record, True, offset)
        return _View(family, records, probs, statistics.group_alike(probs, records)[record], False, offset)

    def _losses(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        """The loss of a full table over the groups and each variable, and how far it is below the groups' own."""
        loss = np.bincount(self.counter.variable, statistics.table_loss(counts.by_column))
        return loss, statistics.table_loss(counts.totals) - loss

    def _additions(self, view: _View, counts: Counts) -> np.ndarray:
        families, family, shape = self.families, view.family, self.families.shape(view.family)
        loss, gain = self._losses(counts)
        least = loss + view.offset if view.is_by_record else None
        near, hope = np.full(len(loss), math.inf), None
        for learner in families.contenders(family, (2, *shape)):
            prices = [families.least_price(learner, (size, *shape)) for size in self._distinct_sizes.tolist()]
            if min(prices) == math.inf:
                continue
            expected = least
            if learner.compact and not self.bounds_only:
                hope = self._hopes(counts, gain) if hope is None else hope
                own = families.least_price(learner, shape)
                length = families.length(family.fits[learner]) if learner in family.fits else family.length
                baseline = families.code.price(shape[-1] - 1, 0)
                expected = (length - own if own < math.inf else family.fit.loss + baseline) - hope
                if least is not None:
                    spare = np.count_nonzero(counts.totals) * (1 - 1 / shape[-1]) * self._sizes - (
                        sum(shape[:-1]) - len(shape) + 1 + self._sizes
                    ) * (shape[-1] - 1)
                    expected = np.maximum(
                        expected, least + LEAK * baseline + NOISE * np.maximum(spare, 0) / 2
                    )
                expected = expected + TREE
            if expected is not None:
                near = np.minimum(near, expected + np.array(prices)[self._size_class])
        return near

    def _hopes(self, counts: Counts, gain: np.ndarray) -> np.ndarray:
        """What a compact model might gain from each variable: its main effect, or its effects beyond chance."""
        main = np.maximum(np.bincount(self.counter.variable, statistics.main_effects(*counts)), 0)
        groups, states = np.count_nonzero(counts.totals.any(axis=1)), counts.totals.shape[1]
        return np.maximum(
            main + self.optimism * np.sqrt(main), gain - (groups - 1) * (states - 1) * (self._sizes - 1) / 2
        )

    def _removals(self, view: _View) -> list[float]:
        families, family, shape = self.families, view.family, self.families.shape(view.family)
        smaller = [shape[:i] + shape[i + 1 :] for i in range(len(family.parents))]
        if view.probs is None or family.winner is None or len(smaller) < 3:
            return [
                loss
                + view.offset
                + min(families.least_price(learner, sizes) for learner in families.learners)
                for loss, sizes in zip(statistics.losses_without(view.records, shape), smaller, strict=True)
            ]
        base = family.length - families.least_price(family.winner, shape)
        return [
            base + worth - DEL * math.sqrt(worth) + families.least_price(family.winner, sizes)
            for worth, sizes in zip(statistics.wald(view.records, view.probs, shape), smaller, strict=True)
        ]
