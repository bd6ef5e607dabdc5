"""A NAT's likelihood on padded records, with its derivatives in the single-causals."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from natjax.arrays import AnyArray
from natjax.models.nat.fitting.circuit import (
    ABSENT,
    INACTIVE,
    Circuit,
    Wiring,
    backward,
    forward,
    output,
    wire,
)
from natjax.solvers.scoring import Statistics, differences

Sum = TypeVar("Sum")

LEAST_PROBABILITY = 1e-7


class Family(NamedTuple):
    """The records of one family in tiles, and where its parameters lie.

    A slot is one active state of one leaf. The leak is a leaf that is always in state 1 of 2.
    """

    codes: Int[AnyArray, "tiles leaves rows"]
    counts: Float[AnyArray, "tiles levels rows"]
    tiles: Int[AnyArray, ""]
    """How many tiles hold records."""
    levels: Int[AnyArray, ""]
    slot_leaf: Int[AnyArray, " slots"]
    """The slots of a leaf are adjacent. Padding has ABSENT."""
    inactive_price: Float[AnyArray, "leaves states"]
    """The nats charged for each choice of inactive state, infinite where it is not allowed."""
    floor: Float[AnyArray, "cuts 1"]
    """Tails that are joined to the root by a dual gate, and are not fitted."""


class Guess(NamedTuple):
    """One NAT for a family."""

    circuit: Circuit
    inactive: Int[AnyArray, " leaves"]
    probs: Float[AnyArray, "levels slots"]


class Layout(NamedTuple):
    """A guess without its numbers, ready for passes over the rows."""

    wiring: Wiring
    slot_state: Int[Array, " slots"]
    """ABSENT for a slot that is not in the tree."""
    live: Bool[Array, "levels slots"]


def lay_out(family: Family, circuit: Circuit, inactive: Int[Array, " leaves"]) -> Layout:
    leaf = family.slot_leaf
    placed = (leaf != ABSENT) & (circuit.above[leaf] != ABSENT)
    rank = ((leaf == leaf[:, None]) & np.tri(len(leaf), k=-1, dtype=bool)).sum(axis=1, dtype=leaf.dtype)
    state = jnp.where(placed, rank + (rank >= inactive[leaf]), ABSENT)
    return Layout(wire(circuit), state, placed & (np.arange(family.counts.shape[1])[:, None] < family.levels))


def state_tails(family: Family, layout: Layout, tails: Float[Array, "cuts slots"]) -> Array:
    """The value `[leaves, states, cuts]` that each state gives its leaf."""
    leaf, state = np.indices(family.inactive_price.shape)[..., None, None]
    return jnp.where((family.slot_leaf == leaf) & (layout.slot_state == state), tails, INACTIVE).max(axis=-1)


def leaf_values(by_state: Float[Array, "leaves states cuts"], codes: Int[Array, "leaves rows"]) -> Array:
    values = by_state[:, 0, :, None]
    for state in range(1, by_state.shape[1]):
        values = jnp.where(codes[:, None] == state, by_state[:, state, :, None], values)
    return values


def predict(family: Family, wiring: Wiring, values: Array) -> Float[Array, "cuts rows"]:
    """The tails of the effect."""
    return family.floor + (1 - family.floor) * output(wiring, values)


def jacobian(family: Family, layout: Layout, slopes: Float[Array, "slots cuts rows"], codes: Array) -> Array:
    """The derivative `[cuts, slots, rows]` of the effect's tail in each slot's tail at the same cut."""
    chosen = codes[family.slot_leaf] == layout.slot_state[:, None]
    return jnp.where(chosen, slopes.transpose(1, 0, 2) * (1 - family.floor[:, None]), 0)


def sum_tiles(family: Family, term: Callable[[Array, Array], Sum]) -> Sum:
    """The sum of `term(codes, counts)` over the tiles in use, so that padding costs no time."""
    if len(family.codes) == 1:
        return term(family.codes[0], family.counts[0])
    term = jax.jit(term)
    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, family.codes[0], family.counts[0]))
    return jax.lax.fori_loop(
        0,
        family.tiles,
        lambda i, total: jax.tree.map(jnp.add, total, term(family.codes[i], family.counts[i])),
        zero,
    )


def products(left: Float[Array, "cuts m rows"], right: Float[Array, "cuts n rows"]) -> Array:
    return jnp.einsum("cmr,cnr->cmn", left, right, precision="highest")


def statistics(family: Family, layout: Layout, tails: Float[Array, "cuts slots"]) -> Statistics:
    """The loss is in nats above that of the best full table, which keeps it small enough for float32."""
    by_state = state_tails(family, layout, tails)
    real = np.arange(len(tails) + 1)[:, None] < family.levels

    def term(codes: Array, counts: Array) -> Statistics:
        values = forward(layout.wiring, leaf_values(by_state, codes))
        probs = jnp.maximum(differences(predict(family, layout.wiring, values)), LEAST_PROBABILITY)
        slopes = jacobian(family, layout, backward(layout.wiring, values, family.slot_leaf)[1], codes)
        total = jnp.where(real, counts.sum(axis=0), 0)
        ratio, weight = (counts / probs)[:, None], (total / probs)[:, None]
        return Statistics(
            _deviance(counts, total * probs),
            (slopes * (ratio[:-1] - ratio[1:])).sum(axis=-1),
            products(slopes * (weight[:-1] + weight[1:]), slopes),
            products(-slopes[:-1] * weight[1:-1], slopes[1:]),
        )

    return sum_tiles(family, term)


def _deviance(counts: Array, expected: Array) -> Array:
    """The sum of n log(n / e), written so that rounding cancels near a perfect fit."""
    ratio = expected / jnp.where(counts > 0, counts, 1)
    return jnp.where(counts > 0, counts * (ratio - 1 - jnp.log(ratio)), expected).sum()
