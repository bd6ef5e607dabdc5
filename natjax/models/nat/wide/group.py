"""A group of wide families under fitting, and the NATs that its rates stand for."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from natjax.models.nat import trees
from natjax.models.nat.model import NAT
from natjax.models.nat.trees import DIRECT, DUAL, LEAK
from natjax.models.nat.wide.kernels import FIRST_STATE, INHIBIT, LATER_STATE, LEAK_ROW, PROMOTE, Block, Rates
from natjax.models.nat.wide.layout import Layout, round_up
from natjax.solvers.batching import bucket, pad

_GROUP_CUTS = 128
_AFFINITY = 5.0
"""The log of how much stronger a cause is expected to be if its profile is the effect's than if unrelated."""


class WideFamily(NamedTuple):
    parents: tuple[int, ...]
    model: NAT
    loss: float
    """In nats, summed by weight over the rows in which the child is neither forced nor a gap."""


class Group:
    """Children that share their matrix products, each with at most `most` parents in the end."""

    def __init__(
        self, layout: Layout, children: np.ndarray, allowed: np.ndarray, most: int, room: tuple[int, int]
    ) -> None:
        # Early children need only the first half of the causes; finer steps would cost more to compile.
        half = math.ceil(len(layout) / 2)
        causes = half if half > _GROUP_CUTS and children[-1] <= half else len(layout)
        self.layout, self.children, self.most = layout, children, most
        self.allowed = allowed[:causes, children]
        self.starts, self.sizes = layout.starts[:causes], layout.sizes[:causes]
        self.owners, self.levels, self.counts, self.profiles = (
            each[: layout.starts[causes]]
            for each in (layout.owners, layout.levels, layout.counts, layout.profiles)
        )
        self.kinds = np.append(LEAK_ROW, np.where(self.levels[1:] > 0, LATER_STATE, FIRST_STATE))
        self.shape = round_up(len(self.owners) + 1), 2, *room
        """That of the padded rates. Their last state is never a real one."""

    def start(self, mirrored: bool, plain: bool) -> tuple[Block, Rates]:
        """The block, and padded rates that about match each child's frequencies.

        A plain family is a noisy-MAX whose causes are inactive at level 0. In the others each cause starts
        in both gates and is active in every state.
        """
        layout, steps = self.layout, np.arange(self.shape[2] + 1)[:, None]
        tops = layout.sizes[self.children] - 1
        origins, real = tops * mirrored, steps <= tops
        states = layout.starts[self.children] + abs(origins - steps * real)
        shares = (layout.own_counts[states] + 0.5) * real
        shares /= shares.sum(axis=0)
        targets = layout.profiles[np.stack([states[1:], states[:-1]])]
        affinities = np.exp(_AFFINITY * np.tensordot(self.profiles, targets, (1, 3)))
        totals = np.stack([np.diff(np.log(shares.cumsum(axis=0)), axis=0), 0.3 * shares[:-1] * real[1:]])
        rates = self._scaled(affinities * self._open(plain)[:, :, None], totals / 2)
        block = self._block(origins, np.stack([shares[1:], shares[:-1]]) + ~real[1:], affinities)
        return jax.device_put(block), pad(rates, self.shape)

    def unpadded(self, rates: Rates) -> Rates:
        return np.asarray(rates)[: len(self.owners), ..., : len(self.children)]

    def by_cause(self, values: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
        """Values for each state, reduced to one for each cause."""
        return reduce.reduceat(values, self.starts)

    def family(
        self, at: int, rates: Float[np.ndarray, "states gates cuts"], mirrored: bool, loss: float
    ) -> WideFamily | None:
        """The NAT of one child's rates, in which each cause has one gate and one inactive state."""
        layout, child, live = self.layout, self.children[at], rates[..., 0] > 0
        gates = self.by_cause(live, np.logical_or)
        causes = gates[:, PROMOTE] | gates[:, INHIBIT]
        if not causes.any():
            return None
        codes, order = layout.codes[layout.states(child)][:: -1 if mirrored else 1], layout.orders[child]
        draws = _draws(rates[..., : len(codes) - 1].astype(float))[:, np.argsort(codes)]
        states = np.flatnonzero(causes[self.owners[1:]]) + 1
        states = states[np.lexsort((layout.codes[states], self.owners[states]))]
        active = live[states].any(axis=1)
        singles, ends = draws[states[active]], np.cumsum([0, *(self.sizes[causes] - 1).tolist()]).tolist()
        promoters, inhibitors = (np.flatnonzero(gate).tolist() for gate in gates[causes].T)
        tree = trees.join(DIRECT, trees.join(DUAL, LEAK, *promoters), *inhibitors)
        model = NAT(
            # With a leak, exchanging the gates is the same as reversing the levels.
            tree if codes[0] == order[0] else trees.mirror(tree),
            [singles[start:end] for start, end in pairwise(ends)],
            draws[0],
            inactive=layout.codes[states[~active]].tolist(),
            order=order,
        )
        return WideFamily(tuple(layout.variables[np.flatnonzero(causes)].tolist()), model, float(loss))

    def _open(self, plain: bool) -> Bool[np.ndarray, "states gates children"]:
        """Which states are active in which gates at the start."""
        active = (self.levels > 0) | ~(plain | self.layout.named[self.owners])
        found = (self.allowed[self.owners] & active[:, None])[:, None] & np.array([[True], [not plain]])
        found[0] = [[True], [False]]
        return found

    def _scaled(self, rates: Rates, totals: Float[np.ndarray, "gates cuts children"]) -> Rates:
        """The rates in proportion, such that each kind of state adds `totals` to the average row."""
        for kind in np.unique(self.kinds):
            shares = (self.counts + 0.5) / (self.counts[0] + 0.5) * (self.kinds == kind)
            rates[self.kinds == kind] *= totals / (np.tensordot(shares, rates, 1) + 1e-9)
        return np.minimum(rates, 1)

    def _block(self, origins: np.ndarray, shares: np.ndarray, affinities: Rates) -> Block:
        later = np.flatnonzero(self.kinds == LATER_STATE)
        states, columns, children = self.shape[:1], [round_up(len(later))], self.shape[-1:]
        return Block(
            children=pad(self.children, children, 0, np.int32),
            origins=pad(origins, children, 0, np.int32),
            shares=pad(shares, self.shape[1:], 1),
            affinities=pad(affinities, self.shape, 1),
            kinds=pad(self.kinds, states, LATER_STATE, np.int32),
            counts=pad(self.counts, states),
            owners=pad(self.owners[later], columns, 0, np.int32),
            levels=pad(self.levels[later], columns, 0, np.int8),
            states=pad(later, columns, self.shape[0] - 1, np.int32),
        )


def groups(layout: Layout, allowed: Bool[np.ndarray, "parents children"], most: int) -> Iterator[Group]:
    """The children that may have a parent, as neighbours in the order with about as many states."""
    cuts = np.array([bucket(size - 1) for size in layout.sizes.tolist()]) * allowed.any(axis=0)
    for count in sorted(set(cuts.tolist()) - {0}):
        children = np.flatnonzero(cuts == count)
        parts = np.array_split(children, math.ceil(len(children) * count / _GROUP_CUTS))
        room = count, round_up(len(parts[0]) * count) // count
        yield from (Group(layout, part, allowed, most, room) for part in parts)


def _draws(rates: Float[np.ndarray, "states gates cuts"]) -> Float[np.ndarray, "states levels"]:
    """The distribution of the level that each state draws in its gate."""
    lowest = _highest(rates[:, INHIBIT, ::-1])[:, ::-1]
    return np.where(rates[:, INHIBIT, :1] > 0, lowest, _highest(rates[:, PROMOTE]))


def _highest(rates: Float[np.ndarray, "states cuts"]) -> Float[np.ndarray, "states levels"]:
    """The distribution of the highest level to which some event lifts the child."""
    beyond = np.pad(rates[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
    return np.exp(-beyond) * np.pad(-np.expm1(-rates), ((0, 0), (1, 0)), constant_values=1)
