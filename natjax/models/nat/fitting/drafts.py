"""A NAT in the making, on the host."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from natjax.models.nat import trees
from natjax.models.nat.model import NAT
from natjax.models.nat.trees import DUAL, LEAK, Leaf, Tree


class Draft(NamedTuple):
    """Causes that have no entry in `draws` are yet to be placed in the tree."""

    tree: Tree
    order: tuple[int, ...]
    inactive: tuple[int, ...]
    draws: dict[Leaf, Float[np.ndarray, "active_states levels"]]
    """The single-causals of each leaf, by level."""

    @classmethod
    def inherit(cls, model: NAT, kept: Sequence[int | None]) -> "Draft":
        """From a fitted NAT, where `kept` gives each cause's position in it, or None for a new cause."""
        renamed: dict[Leaf, Leaf] = {old: new for new, old in enumerate(kept) if old is not None}
        singles = model.single_causals
        draws = {new: np.asarray(singles[int(old)])[:, model.order] for old, new in renamed.items()}
        if model.has_leak:
            draws[LEAK] = np.asarray(model.leak)[None, model.order]
        tree = trees.substitute(model.causal_tree, (renamed | {LEAK: LEAK}).get)
        return cls(tree, model.order, tuple(0 if old is None else model.inactive[old] for old in kept), draws)

    @property
    def leaky(self) -> bool:
        return LEAK in self.draws

    def mirrored(self) -> "Draft":
        """With the levels reversed and the gates exchanged, which is the same model if it has a leak."""
        return self.reordered(range(len(self.order))[::-1])._replace(tree=trees.mirror(self.tree))

    def reordered(self, levels: Sequence[int]) -> "Draft":
        draws = {leaf: rows[:, levels] for leaf, rows in self.draws.items()}
        return self._replace(order=tuple(self.order[level] for level in levels), draws=draws)

    def without(self, leaf: Leaf) -> "Draft":
        tree = trees.substitute(self.tree, lambda other: None if other == leaf else other)
        return self._replace(
            tree=tree, draws={other: rows for other, rows in self.draws.items() if other != leaf}
        )

    def with_leak(self, leak: Float[np.ndarray, "1 levels"]) -> "Draft":
        """With this leak at the root, unless it has one."""
        if self.leaky:
            return self
        return self._replace(tree=trees.join(DUAL, LEAK, self.tree), draws=self.draws | {LEAK: leak})

    def finished(self, floor: Float[np.ndarray, "1 levels"] | None) -> NAT:
        """The model, with `floor` in place of a leak if it has none."""
        whole, by_state = self if floor is None else self.with_leak(floor), np.argsort(self.order)
        singles = [self.draws[cause][:, by_state] for cause in range(len(self.inactive))]
        leak = whole.draws[LEAK][0, by_state] if whole.leaky else None
        return NAT(
            whole.tree, singles, leak, inactive=self.inactive, order=self.order, floor=whole is not self
        )
