"""The one search loop: add, delete and reverse arcs for as long as the description gets shorter."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from natjax.search.constraints import Constraints
from natjax.search.dag import Dag
from natjax.search.families import Families, Family, Request
from natjax.search.survey import Surveyor

LEAST_GAIN = 1e-4
"""Nats. A smaller gain is rounding, which differs between devices."""
BAND = 0.5
LATE = 1


class Move(NamedTuple):
    gain: float
    toggles: tuple[tuple[int, int], ...]
    """The (child, parent) arcs that appear or disappear: one, or two for a reversal."""


class Climber:
    """Each round takes the moves whose expected gain is within `band` of the best, at most one for a child.

    It applies those whose families are fitted already, and fits the families of the others in one batch.
    """

    def __init__(
        self,
        families: Families,
        surveyor: Surveyor,
        constraints: Constraints,
        on_round: Callable[[Dag], None],
    ) -> None:
        self.families, self.surveyor, self.constraints = families, surveyor, constraints
        self.on_round, self.one_at_a_time = on_round, False
        count = len(families.data.variables)
        self._gain = np.zeros((count, count))
        self._shown: list[tuple[Family, float] | None] = [None] * count

    def climb(self, dag: Dag) -> None:
        refused: set[tuple] = set()
        while moves := self._best_moves(dag, refused):
            busy: set[int] = set()
            waiting: set[frozenset] = set()
            wanted: list[tuple[Family, int, float]] = []
            for move in moves:
                children, link = {child for child, _ in move.toggles}, frozenset(move.toggles[0])
                if busy & children or link in waiting:
                    continue
                busy |= children
                if needs := self._needs(dag, move):
                    wanted += needs
                    waiting.add(link)
                elif not self._apply(dag, move):
                    refused.add(move.toggles)
            self._fit(wanted)
            self.on_round(dag)

    def _best_moves(self, dag: Dag, refused: set[tuple]) -> list[Move]:
        self.surveyor.survey(dag.families)
        for child, family in enumerate(dag.families):
            if self._shown[child] != (family, family.length):
                self._show(family)
        single = np.where(dag.ancestor.T, 0, self._gain)
        for (child, parent), *rest in refused:
            if not rest:
                single[child, parent] = 0
        reversals = [move for move in self._reversals(dag) if move.toggles not in refused]
        least = max(BAND * max([single.max(), *(move.gain for move in reversals)]), LEAST_GAIN)
        children, parents = np.nonzero(single >= least)
        moves = [
            Move(gain, ((child, parent),))
            for gain, child, parent in zip(
                single[children, parents].tolist(), children.tolist(), parents.tolist()
            )
        ]
        moves += [move for move in reversals if move.gain >= least]
        moves.sort(key=lambda move: -round(move.gain / LEAST_GAIN))
        return moves[:1] if self.one_at_a_time else moves

    def _reversals(self, dag: Dag) -> Iterator[Move]:
        children, parents = np.nonzero(dag.arc)
        gains = self._gain[children, parents] + self._gain[parents, children]
        for i in np.flatnonzero(gains >= LEAST_GAIN).tolist():
            child, parent = int(children[i]), int(parents[i])
            if dag.can_reverse(child, parent):
                move = Move(float(gains[i]), ((child, parent), (parent, child)))
                guessed = any(
                    dag.families[v].winner.compact or len(dag.families[v].parents) > 1
                    for v in (child, parent)
                )
                yield (
                    move._replace(gain=min(move.gain, 1.0))
                    if LATE
                    and not self.one_at_a_time
                    and guessed
                    and len(self.families.learners) > 1
                    and self._needs(dag, move)
                    else move
                )

    def _show(self, family: Family) -> None:
        assert family.near is not None
        self._gain[family.child] = np.where(
            self.constraints.may_toggle(family), family.length - family.near, -math.inf
        )
        self._shown[family.child] = family, family.length

    def _neighbour(self, dag: Dag, child: int, parent: int) -> Family | None:
        return self.families.known.get((child, dag.families[child].toggled(parent)))

    def _needs(self, dag: Dag, move: Move) -> list[tuple[Family, int, float]]:
        """The toggles whose lengths are still estimates, each with the length at which the move gains nothing."""
        total = sum(self._gain[toggle] for toggle in move.toggles)
        needs = []
        for child, parent in move.toggles:
            family, found = dag.families[child], self._neighbour(dag, child, parent)
            assert family.near is not None
            if found is None or found.bound < found.length or found.length != family.near[parent]:
                needs.append((family, parent, family.near[parent] + total))
        return needs[-1:]

    def _fit(self, wanted: Sequence[tuple[Family, int, float]]) -> None:
        requests = [
            Request(like.child, like.toggled(parent), like, ceiling) for like, parent, ceiling in wanted
        ]
        for (like, parent, _), found in zip(wanted, self.families.evaluate(requests), strict=True):
            assert like.near is not None
            like.near[parent] = found.bound
            self._shown[like.child] = None

    def _apply(self, dag: Dag, move: Move) -> bool:
        """Make the move if the limits allow it. One that an earlier move has made cyclic is just dropped."""
        before = [dag.families[child] for child, _ in move.toggles]
        after = [
            self.families.known[child, dag.families[child].toggled(parent)] for child, parent in move.toggles
        ]
        if not dag.replace(after) or self.constraints.admits(dag):
            return True
        dag.replace(before)
        return False
