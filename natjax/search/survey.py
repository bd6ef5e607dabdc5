"""Estimates, without fitting, of what each single change of parents would do to a family's length.

They are exact for tables and mildly optimistic for compact models, so that the search need only fit
the changes that look best.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Float

from natjax.data.records import Records, locate
from natjax.search import statistics
from natjax.search.counting import Counter
from natjax.search.families import Families, Family

_CELLS_AT_ONCE = 1 << 22
_MOST_RECORDS = 36
"""With more records than this, a compact family's rows are grouped by what its model predicts."""
OPT = 1.5
DEL = 1.0


class Surveyor:
    def __init__(self, families: Families) -> None:
        self.families, self.data = families, families.data
        self.counter = Counter(self.data)
        self.bounds_only = False
        """Whether to give lengths that no model can beat, so that the best move is never missed."""
        self._sizes = np.array(self.data.sizes)
        self._distinct_sizes, self._size_class = np.unique(self._sizes, return_inverse=True)
        self._at_once = max(1, _CELLS_AT_ONCE // max(len(self.data), 64 * len(self.counter.variable)))

    @property
    def is_optimistic(self) -> bool:
        return not self.bounds_only and any(learner.compact for learner in self.families.learners)

    def survey(self, families: Sequence[Family]) -> None:
        """Fill in `near` for the families that lack it."""
        families = [family for family in families if family.near is None]
        for start in range(0, len(families), self._at_once):
            self._survey(families[start : start + self._at_once])

    @cached_property
    def information(self) -> Float[np.ndarray, "variables variables"]:
        """In nats, times the rows."""
        everyone = np.zeros(len(self.data), np.intp)
        counts = (self.counter.count([(child, everyone)])[0] for child in range(len(self._sizes)))
        return np.array([self._gains(*counted)[1] for counted in counts])

    def _survey(self, families: Sequence[Family]) -> None:
        groupings, removals, by_record, offsets = [], [], [], []
        for family in families:
            records, record = locate(self.data, family.child, family.parents)
            is_compact = family.winner is not None and family.winner.compact and not self.bounds_only
            probs = np.asarray(family.model.probs(records.parents)) if is_compact else None
            by_record.append(probs is None or len(probs) <= _MOST_RECORDS)
            groupings.append(
                (family.child, record if by_record[-1] else statistics.group_alike(probs, records)[record])
            )
            # Counts speak of the log loss, so under another loss they are moved to the family's own level.
            is_likelihood = self.families.objective.is_likelihood
            offsets.append(0.0 if is_likelihood else family.fit.loss - family.model.data_length(records))
            removals.append(self._removals(family, records, probs, offsets[-1]))
        counted = self.counter.count(groupings)
        for family, (counts, totals), removal, is_exact, offset in zip(
            families, counted, removals, by_record, offsets, strict=True
        ):
            family.near = self._additions(family, counts, totals, is_exact, offset)
            family.near[list(family.parents)] = removal

    def _gains(self, counts: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss of a full table over the groups and each variable, and how far it is below the groups' own."""
        loss = np.bincount(self.counter.variable, statistics.table_loss(counts))
        return loss, statistics.table_loss(totals) - loss

    def _additions(
        self, family: Family, counts: np.ndarray, totals: np.ndarray, is_exact: bool, offset: float
    ) -> np.ndarray:
        families, shape = self.families, self.families.shape(family)
        loss, gain = self._gains(counts, totals)
        loss, near, hope = loss + offset, np.full(len(loss), math.inf), None
        for learner in families.learners:
            prices = [families.least_price(learner, (size, *shape)) for size in self._distinct_sizes.tolist()]
            price = np.array(prices)[self._size_class]
            if not learner.compact or self.bounds_only:
                near = np.minimum(near, loss + price) if is_exact else near
            elif min(prices) < math.inf:
                hope = self._hopes(counts, totals, gain) if hope is None else hope
                own = families.least_price(learner, shape)
                if learner in family.fits:
                    base = families.length(family.fits[learner]) - own
                else:
                    base = family.length - (own if own < math.inf else sum(families.code.parts(family.model)))
                near = np.minimum(near, np.maximum(base - hope, loss if is_exact else -math.inf) + price)
        return near

    def _hopes(self, counts: np.ndarray, totals: np.ndarray, gain: np.ndarray) -> np.ndarray:
        """What a compact model might gain from each variable: its main effect, or its effects beyond chance."""
        main = np.maximum(np.bincount(self.counter.variable, statistics.main_effects(counts, totals)), 0)
        chance = (np.count_nonzero(totals.any(axis=1)) - 1) * (totals.shape[1] - 1) * (self._sizes - 1) / 2
        return np.maximum(main + OPT * np.sqrt(main), gain - chance)

    def _removals(
        self, family: Family, records: Records, probs: np.ndarray | None, offset: float
    ) -> list[float]:
        families, shape = self.families, self.families.shape(family)
        smaller = [shape[:i] + shape[i + 1 :] for i in range(len(family.parents))]
        if probs is None or len(smaller) < 3:
            return [
                loss + offset + min(families.least_price(learner, sizes) for learner in families.learners)
                for loss, sizes in zip(statistics.losses_without(records, shape), smaller, strict=True)
            ]
        assert family.winner is not None
        base = family.length - families.least_price(family.winner, shape)
        return [
            base + worth - DEL * math.sqrt(worth) + families.least_price(family.winner, sizes)
            for worth, sizes in zip(statistics.wald(records, probs, shape), smaller, strict=True)
        ]
