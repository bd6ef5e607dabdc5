"""Guesses, straight from the counts, at the inactive states and at the order of the effect.

Given these, moving one leaf at a time nearly always finds the best tree; it seldom finds them.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import permutations

import numpy as np
from jaxtyping import Bool, Float

from natjax.data import Variable
from natjax.models.learning import Task


class Hunches:
    def __init__(self, task: Task) -> None:
        self.task, self.effect = task, task.variables[-1]
        self.parents, self.counts = task.records
        self.totals, self.sizes = self.counts.sum(axis=1), task.shape[:-1]
        self.starts = np.cumsum([0, *self.sizes[:-1]])
        self.is_order_free = not self.effect.ordered and self.effect.inactive is None
        self.told = [_told_inactive(cause) for cause in task.variables[:-1]]

    @cached_property
    def design(self) -> Bool[np.ndarray, "cause_states records"]:
        states = np.arange(sum(self.sizes)) - self.starts.repeat(self.sizes)
        return self.parents.T.repeat(self.sizes, axis=0) == states[:, None]

    @cached_property
    def seen(self) -> Float[np.ndarray, "cause_states states"]:
        return self.design @ self.counts

    @cached_property
    def residuals(self) -> Float[np.ndarray, "cause_states states"]:
        """Each cause's counts with the effect, standardised against independence."""
        expected = (
            self.seen.sum(axis=1, keepdims=True) * self.counts.sum(axis=0) / max(self.totals.sum(), 1e-300)
        )
        return (self.seen - expected) / np.sqrt(expected + 1e-9)

    @cached_property
    def strengths(self) -> Float[np.ndarray, " causes"]:
        return np.add.reduceat(np.square(self.residuals).sum(axis=1), self.starts)

    def orders(self, reversible: bool) -> list[tuple[int, ...]]:
        """First the order along which the causes move the effect; then, up to three states, the others.

        If `reversible`, an order stands for its reverse too.
        """
        effect, seen = self.effect, self.counts.sum(axis=0)
        orders = [tuple(range(effect.size))]
        if not effect.ordered:
            axis = (
                seen
                if effect.size == 2
                else np.linalg.svd(self.residuals, False)[2][0] / np.sqrt(seen + 1e-9)
            )
            order = tuple(np.argsort(axis, kind="stable").tolist())
            orders = sorted([order, order[::-1]], key=lambda order: -seen[order[0]])
            orders += permutations(orders[0]) if effect.size == 3 else []
        if effect.inactive is not None:
            orders = [lowest_first(order, effect.inactive) for order in orders]
        orders = list(dict.fromkeys(orders))
        return [order for i, order in enumerate(orders) if not reversible or order[::-1] not in orders[:i]]

    def inactive_states(self, order: tuple[int, ...], odd: int) -> Iterator[tuple[int, ...]]:
        """Guesses, the likeliest first. Above 1, `odd` adds that many more, which are long shots;
        for up to three causes, it adds every record.
        """
        yield from (self.oddest[0], self.purest()[0], self.commonest(), self.mildest(order))
        if odd > 1:
            yield from (self.mildest(order[::-1]), *self.oddest[1 : None if len(self.sizes) <= 3 else odd])

    @cached_property
    def oddest(self) -> list[tuple[int, ...]]:
        """The records that an additive model fits worst: direct gates jump where no cause is active."""
        weighted = self.design * self.totals
        ridge = 1e-9 * self.totals.sum() * np.eye(len(weighted))
        effects = np.linalg.solve(weighted @ self.design.T + ridge, self.seen)
        misfit = (
            np.square(self.counts / self.totals[:, None] - self.design.T @ effects).sum(axis=1) * self.totals
        )
        return [self._as_told(self.parents[record]) for record in np.argsort(-misfit, kind="stable")[:27]]

    def purest(self) -> tuple[tuple[int, ...], int, bool]:
        """The record whose outcome is surest, that outcome, and whether it has no exception."""
        sureness = (self.counts + 0.5) / (self.totals[:, None] + 0.5 * self.effect.size)
        record, state = divmod(int(sureness.argmax()), self.effect.size)
        return self._as_told(self.parents[record]), state, self.counts[record, state] == self.totals[record]

    def commonest(self) -> tuple[int, ...]:
        return self._best_states(self.seen.sum(axis=1))

    def mildest(self, order: tuple[int, ...]) -> tuple[int, ...]:
        """Each cause's state with the lowest mean level, which is its inactive one under dual gates."""
        return self._best_states(
            -(self.seen[:, order] @ np.arange(len(order)) + len(order)) / (self.seen.sum(axis=1) + 1)
        )

    def _best_states(self, merit: np.ndarray) -> tuple[int, ...]:
        return self._as_told(np.array([part.argmax() for part in np.split(merit, self.starts[1:])]))

    def _as_told(self, states: np.ndarray) -> tuple[int, ...]:
        return tuple(
            state if named is None else named for state, named in zip(states.tolist(), self.told, strict=True)
        )


def _told_inactive(cause: Variable) -> int | None:
    """The state that the user named, or else the lowest of an order that the user gave; bins are not one."""
    return 0 if cause.inactive is None and cause.ordered and cause.edges is None else cause.inactive


def lowest_first(order: tuple[int, ...], state: int) -> tuple[int, ...]:
    """The order, either way up, with `state` moved to its start."""
    order = order[::-1] if order[-1] == state else order
    return (state, *(other for other in order if other != state))
