"""The one search loop: add, delete and reverse arcs for as long as the description gets shorter."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from natjax.search.constraints import Constraints
from natjax.search.dag import Dag
from natjax.search.families import Family, Request
from natjax.search.survey import Surveyor

LEAST_GAIN = 1e-4
"""Nats. A smaller gain is rounding, which differs between devices."""
BAND = 0.5
PATIENCE = 3
TRUST = 0.2

Toggle: TypeAlias = tuple[int, int]
"""A (child, parent) arc that appears or disappears."""


class Move(NamedTuple):
    gain: float
    toggles: tuple[Toggle, ...]
    """One, or for a reversal the removal and then the addition."""


class Climber:
    """Each round takes the moves whose expected gain is near the best, at most one for each child.

    It makes those whose families are fitted already, and fits the families of the others in one batch.
    """

    def __init__(self, surveyor: Surveyor, constraints: Constraints, on_round: Callable[[], None]) -> None:
        self.families, self.surveyor, self.constraints = surveyor.families, surveyor, constraints
        self.on_round, self.one_at_a_time = on_round, False
        count = len(constraints.allowed)
        self._gain = np.zeros((count, count))
        self._trust = np.ones((count, count), np.float32)
        self._shown: list[tuple[Family, float] | None] = [None] * count

    def climb(self, dag: Dag, reverse: bool = True) -> None:
        refused: set[tuple[Toggle, ...]] = set()
        while moves := self._best_moves(dag, reverse, refused):
            busy: set[int] = set()
            waiting: dict[frozenset, tuple[Toggle, float]] = {}
            for move in moves:
                children, link = {child for child, _ in move.toggles}, frozenset(move.toggles[0])
                if busy & children or link in waiting:
                    continue
                busy |= children
                if unsure := self._unsure(dag, move):
                    waiting[link] = unsure[-1], sum(self._gain[toggle] for toggle in move.toggles)
                elif not self._apply(dag, move):
                    refused.add(move.toggles)
            self._fit(dag, list(waiting.values()))
            self.on_round()

    def look_again(self, dag: Dag, optimism: float) -> None:
        self.surveyor.optimism = optimism
        for family in dag.families:
            if family.winner.compact:
                family.near, family.failures = None, 0

    def _best_moves(self, dag: Dag, reverse: bool, refused: set[tuple[Toggle, ...]]) -> list[Move]:
        stale = [
            f
            for f, shown in zip(dag.families, self._shown, strict=True)
            if shown != (f, f.length) or f.near is None
        ]
        fresh = [family for family in stale if family.near is None]
        self.surveyor.survey(fresh)
        for family in fresh:
            self._discount(family)
        for family in stale:
            assert family.near is not None
            may = self.constraints.may_toggle(family)
            self._gain[family.child] = np.where(may, family.length - family.near, -math.inf)
            self._shown[family.child] = family, family.length
        children, parents = np.divmod(np.flatnonzero(self._gain >= LEAST_GAIN), len(self._gain))
        gains = np.where(dag.ancestor[parents, children], 0, self._gain[children, parents])
        if refused:
            gains[
                [(toggle,) in refused for toggle in zip(children.tolist(), parents.tolist(), strict=True)]
            ] = 0
        # Estimates make many an arc look worth reversing, so those that need fits wait for the other moves.
        against = dag.arc[parents, children] & (reverse and not (self.surveyor.is_optimistic and gains.any()))
        moves = self._reversals(dag, parents[against], children[against], refused)
        least = max(BAND * max([gains.max(initial=0), *(move.gain for move in moves)]), LEAST_GAIN)
        best = (part[gains >= least].tolist() for part in (gains, children, parents))
        moves += [Move(gain, ((child, parent),)) for gain, child, parent in zip(*best, strict=True)]
        moves = sorted((m for m in moves if m.gain >= least), key=lambda move: -round(move.gain / LEAST_GAIN))
        return moves[:1] if self.one_at_a_time else moves

    def _discount(self, family: Family) -> None:
        """Scale each addition's estimate by how far the last one for that arc came true."""
        doubted = np.flatnonzero(self._trust[family.child] < 1)
        doubted = (
            doubted[np.isfinite(family.near[doubted]) & ~np.isin(doubted, family.parents)]
            if len(doubted)
            else doubted
        )
        price = self.families.code.graph(1)
        family.near[doubted] += (family.length - family.near[doubted] + price) * (
            1 - self._trust[family.child, doubted]
        )

    def _reversals(self, dag: Dag, children: np.ndarray, parents: np.ndarray, refused: set) -> list[Move]:
        gains = self._gain[children, parents] + self._gain[parents, children]
        moves = []
        for gain, child, parent in zip(
            *(a[gains >= LEAST_GAIN].tolist() for a in (gains, children, parents)), strict=True
        ):
            move = Move(gain, ((child, parent), (parent, child)))
            if move.toggles not in refused and dag.can_reverse(child, parent):
                moves.append(move)
        return moves

    def _unsure(self, dag: Dag, move: Move) -> list[Toggle]:
        """The toggles whose lengths are still estimates."""

        def is_sure(family: Family, parent: int) -> bool:
            assert family.near is not None
            found = self.families.known.get((family.child, family.toggled(parent)))
            return found is not None and found.bound == found.length == family.near[parent]

        return [(child, parent) for child, parent in move.toggles if not is_sure(dag.families[child], parent)]

    def _fit(self, dag: Dag, wanted: Sequence[tuple[Toggle, float]]) -> None:
        """Fit each toggle's family, unless it is sure to fall short of its estimate by the whole gain."""
        requests = []
        for (child, parent), gain in wanted:
            like = dag.families[child]
            requests.append(
                Request(child, like.toggled(parent), like, like.length - self._gain[child, parent] + gain)
            )
        for ((child, parent), _), found in zip(wanted, self.families.evaluate(requests), strict=True):
            family = dag.families[child]
            hoped, price = self._gain[child, parent], self.families.code.graph(1)
            family.near[parent] = found.bound
            self._gain[child, parent] = gain = family.length - found.bound
            if self.surveyor.is_optimistic and parent not in family.parents:
                if TRUST and hoped > 0:
                    self._trust[child, parent] = np.clip(
                        self._trust[child, parent] * (gain + price) / (hoped + price), TRUST, 1
                    )
                family.failures += gain < LEAST_GAIN and hoped > 0 and not dag.arc[parent, child]
                if family.failures >= PATIENCE * max(1, self.families.objective.effort):
                    for other in np.flatnonzero(self._gain[child] > 0).tolist():
                        if (
                            other not in family.parents
                            and not dag.arc[other, child]
                            and self._unsure(dag, Move(0, ((child, other),)))
                        ):
                            family.near[other] = math.inf
                    self._shown[child] = None

    def _apply(self, dag: Dag, move: Move) -> bool:
        """Make the move if the limits allow it. One that an earlier move has made cyclic is just dropped."""
        before = [dag.families[child] for child, _ in move.toggles]
        after = [
            self.families.known[old.child, old.toggled(p)]
            for old, (_, p) in zip(before, move.toggles, strict=True)
        ]
        if not dag.replace(after) or self.constraints.admits(dag):
            return True
        dag.replace(before)
        return False
