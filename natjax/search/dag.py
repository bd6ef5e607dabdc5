"""The graph that the search is editing."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from jaxtyping import Bool

from natjax.search.families import Family


class Dag:
    """A family for each variable, with the matrices that make checking a move cheap."""

    def __init__(self, families: Sequence[Family]) -> None:
        self.families = list(families)
        self.arc: Bool[np.ndarray, "child parent"] = np.zeros((len(families), len(families)), bool)
        self.ancestor: Bool[np.ndarray, "variable ancestor"] = np.eye(len(families), dtype=bool)
        """Each variable counts as its own ancestor."""
        for family in families:
            for parent in family.parents:
                self._link(family.child, parent)

    @property
    def length(self) -> float:
        return sum(family.length for family in self.families)

    def copy(self) -> Self:
        twin = copy(self)
        twin.families, twin.arc, twin.ancestor = list(self.families), self.arc.copy(), self.ancestor.copy()
        return twin

    def replace(self, families: Sequence[Family]) -> bool:
        """Put the families in, unless that would close a cycle."""
        before = [self.families[family.child] for family in families]
        if self._put(families):
            return True
        self._put(before)
        return False

    def can_reverse(self, child: int, parent: int) -> bool:
        """Whether the arc is the only path from the parent to the child."""
        return np.count_nonzero(self.ancestor[list(self.families[child].parents), parent]) == 1

    def _put(self, families: Sequence[Family]) -> bool:
        shrunk = []
        for family in families:
            self.families[family.child] = family
            kept = self.arc[family.child, list(family.parents)]
            if np.count_nonzero(kept) < np.count_nonzero(self.arc[family.child]):
                self.arc[family.child] = False
                self.arc[family.child, list(family.parents)] = kept
                shrunk.append(family.child)
        if shrunk:
            self._retrace(shrunk)
        for family in families:
            for parent in family.parents:
                if not self.arc[family.child, parent]:
                    if self.ancestor[parent, family.child]:
                        return False
                    self._link(family.child, parent)
        return True

    def _link(self, child: int, parent: int) -> None:
        self.arc[child, parent] = True
        if not self.ancestor[child, parent]:
            self.ancestor[np.flatnonzero(self.ancestor[:, child])] |= self.ancestor[parent]

    def _retrace(self, shrunk: list[int]) -> None:
        """Find again the ancestors of all that lies below, parents first: a parent has fewer of them."""
        below = np.flatnonzero(self.ancestor[:, shrunk].any(axis=1))
        for variable in below[np.argsort(self.ancestor[below].sum(axis=1), kind="stable")].tolist():
            self.ancestor[variable] = self.ancestor[self.arc[variable]].any(axis=0)
            self.ancestor[variable, variable] = True
