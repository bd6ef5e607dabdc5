"""A score test of every place at which a leaf could join a tree.

Joined beside any node, the leaf changes the effect's tail by `shift + scale * t` in the rows where it is
active with tail t. Weighted least squares, one cut at a time, then fits t for every node, gate and
inactive state at once, while the other single-causals move along their Jacobian.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from natjax.models.nat.fitting.circuit import Circuit, backward, forward
from natjax.models.nat.fitting.likelihood import (
    Family,
    Guess,
    jacobian,
    lay_out,
    leaf_values,
    predict,
    products,
    state_tails,
    sum_tiles,
)
from natjax.solvers.scoring import tails

_SWEEPS = 4


class Places(NamedTuple):
    """A place is a gate's kind and a node, flattened in that order."""

    loss: Float[Array, "inactive places"]
    """The change in loss that is expected, in nats."""
    tails: Float[Array, "states inactive cuts places"]
    """The leaf's tail in each of its states."""
    drift: Float[Array, "cuts slots"]
    """How the other tails would move if the leaf stayed out."""
    response: Float[Array, "cuts slots states 2 places"]
    """How far they move back for each unit of shift and of scale."""


def assess(family: Family, guess: Guess, rest: Circuit, leaf: Int[Array, ""]) -> Places:
    """Test `leaf` in every place of `rest`, which is the circuit of `guess` without it."""
    current = tails(guess.probs)
    known, cross, own = _moments(family, guess, rest, leaf)
    (cuts, slots), states = current.shape, own.shape[1]
    # The ridge stands in for the bounds on a tail, which least squares does not know.
    ridge = 2 / jnp.maximum(current * (1 - current), 1e-4)
    inverse = jax.lax.map(_inverse, known[:, :, :-1] + ridge[:, :, None] * np.eye(slots, dtype=np.float32))
    drift = (inverse * known[:, None, :, -1]).sum(axis=-1)
    by_slot = cross[:, :-1].reshape(cuts, slots, -1)
    response = jnp.matmul(inverse, by_slot, precision="highest").reshape(cross[:, :-1].shape)

    def allow_for(slot: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        part = cross[:, slot]
        return sums[0] - part[:, :, :, None, None] * response[:, slot, None, None], sums[1] - part * drift[
            :, slot, None, None, None
        ]

    gram = jnp.where(np.eye(states, dtype=bool)[:, None, :, None, None], own[:, :, :, None], 0)
    gram, aim = jax.lax.fori_loop(0, (family.slot_leaf >= 0).sum(), allow_for, (gram, cross[:, -1]))
    loss, fitted = _bounded_least_squares(gram.transpose(2, 1, 4, 3, 0, 5), aim.transpose(2, 1, 0, 3))
    real = np.arange(1, cuts + 1)[:, None] < family.levels
    return Places(jnp.where(real, loss, 0).sum(axis=1), fitted, drift, response)


def _inverse(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    return cho_solve((factor, True), np.eye(len(matrix), dtype=np.float32))


def _moments(family: Family, guess: Guess, rest: Circuit, leaf: Array) -> tuple[Array, Array, Array]:
    """Weighted products of the basis, which is the Jacobian and then the residual, and of the places' terms.

    They are the basis with itself, `[cuts, slots, basis]`; with shift and scale in each of the leaf's states,
    `[cuts, basis, states, 2, places]`; and those with each other, `[cuts, states, 2, 2, places]`.
    """
    whole, part = lay_out(family, guess.circuit, guess.inactive), lay_out(family, rest, guess.inactive)
    by_state = state_tails(family, whole, tails(guess.probs))
    nodes, (_, states, cuts) = np.arange(len(rest.above), dtype=np.int32), by_state.shape

    def term(codes: Array, counts: Array) -> tuple[Array, ...]:
        leaves, total = leaf_values(by_state, codes), counts.sum(axis=0)
        reference = predict(family, whole.wiring, forward(whole.wiring, leaves))
        weight = total / (reference * (1 - reference) + 2e-3)
        values = forward(part.wiring, leaves)
        base = predict(family, part.wiring, values)
        residual = (tails(counts) / jnp.maximum(total, 1e-30) - base)[:, None]
        offsets, slopes = backward(part.wiring, values, nodes)
        known = jacobian(family, part, slopes[family.slot_leaf], codes)
        lift, slopes = family.floor + (1 - family.floor) * offsets - base, slopes * (1 - family.floor)
        lift, slopes, values = (each.transpose(1, 0, 2)[:, None] for each in (lift, slopes, values))
        is_direct = np.array([False, True])[:, None, None]
        shift = jnp.where((values < 0) | is_direct, lift, 0).reshape(cuts, 1, -1, len(total))
        scale = (jnp.where(values < 0, 1, jnp.where(is_direct, values, 1 - values)) * slopes).reshape(
            shift.shape
        )
        terms = jnp.where(is_direct, scale, shift)
        split = jnp.where(codes[leaf] == np.arange(states)[:, None], weight[:, None], 0)
        basis = jnp.concatenate([known, residual], axis=1)
        by_state_and_basis = (basis[:, :, None] * split[:, None]).reshape(cuts, -1, len(total))
        squares = (terms[:, :, None] * terms[:, None]).reshape(cuts, -1, len(total))
        return (
            products(known * weight[:, None], basis),
            products(by_state_and_basis, terms.reshape(cuts, -1, len(total))),
            products(squares, split),
        )

    known, cross, own = sum_tiles(family, term)
    return (
        known,
        cross.reshape(cuts, -1, states, 2, 2 * len(nodes)),
        own.transpose(0, 2, 1).reshape(cuts, states, 2, 2, -1),
    )


def _bounded_least_squares(
    gram: Float[Array, "2 states 2 states cuts places"], aim: Float[Array, "2 states cuts places"]
) -> tuple[Float[Array, "inactive cuts places"], Float[Array, "states inactive cuts places"]]:
    """Coordinate descent on the tails in [0, 1]. An active state's shift has coefficient 1."""
    states = aim.shape[1]
    active = ~np.eye(states, dtype=bool)[:, :, None, None]
    pair = active[:, None] & active[None]
    fixed = jnp.where(pair, gram[0, :, 0, :, None], 0).sum(axis=(0, 1)) / 2
    fixed -= jnp.where(active, aim[0, :, None], 0).sum(axis=0)
    linear = jnp.where(active[None], gram[1, :, 0, :, None], 0).sum(axis=1) - aim[1, :, None]
    square = gram[1, :, 1, :, None]

    def relax(step: Array, fitted: Array) -> Array:
        state = step % states
        slope = linear[state] + (square[state] * fitted).sum(axis=0) + (fitted[state] - 0.5)
        moved = jnp.clip(fitted[state] - slope / (jnp.maximum(square[state, state], 0) + 1), 0.005, 0.995)
        return jnp.where(active & (np.arange(states) == state)[:, None, None, None], moved, fitted)

    start = jnp.where(active, jnp.full_like(linear, 0.5), 0)
    fitted = jax.lax.fori_loop(0, _SWEEPS * states, relax, start)
    return fixed + (fitted * (linear + (square * fitted).sum(axis=1) / 2)).sum(axis=0), fitted
