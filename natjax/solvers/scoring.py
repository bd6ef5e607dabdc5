"""Fisher scoring for parameters that are distributions over ordered levels.

The caller differentiates with respect to tails, P(level > cut). A Dirichlet prior acts as the
barrier that keeps every probability positive.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

ROUNDING = 1e-5
"""A smaller relative change in a float32 cost means nothing."""
_MOST_STEPS = 40
_LEAST_PROBABILITY = 1e-7


class Statistics(NamedTuple):
    """A loss with its gradient and its Fisher information in the tails."""

    loss: Float[Array, ""]
    gradient: Float[Array, "cuts slots"]
    same: Float[Array, "cuts slots slots"]
    """The information between tails at one cut."""
    beside: Float[Array, "cuts-1 slots slots"]
    """The information between tails at one cut and at the next; cuts further apart share none."""


class Point(NamedTuple):
    probs: Float[Array, "levels slots"]
    loss: Float[Array, ""]
    cost: Float[Array, ""]
    """The loss plus the prior's term."""


def tails(probs: Float[Array, "levels slots"]) -> Float[Array, "cuts slots"]:
    above = np.triu(np.ones((len(probs) - 1, len(probs)), bool), 1)
    return jnp.where(above[:, :, None], probs, 0).sum(axis=1)


def differences(tails: Float[Array, "cuts n"], whole: float = 1.0) -> Float[Array, "levels n"]:
    """The probabilities that have these tails."""
    return jnp.pad(tails, ((1, 0), (0, 0)), constant_values=whole) - jnp.pad(tails, ((0, 1), (0, 0)))


def normalise(probs: Float[Array, "levels slots"], live: Bool[Array, "levels slots"]) -> Array:
    probs = jnp.where(live, jnp.maximum(probs, _LEAST_PROBABILITY), 0)
    return probs / jnp.maximum(probs.sum(axis=0), _LEAST_PROBABILITY)


def fisher_scoring(
    statistics: Callable[[Float[Array, "cuts slots"]], Statistics],
    start: Float[Array, "levels slots"],
    live: Bool[Array, "levels slots"],
    prior: Float[Array, ""],
    tolerance: Float[Array, ""],
    ceiling: Float[Array, ""],
) -> Point:
    """Minimise the loss minus `prior` times the log of each live probability.

    It stops when a step promises less than `tolerance`, or when the cost has no prospect of passing
    under `ceiling`. A ceiling of minus infinity does no work.
    """

    def iterate(carry: tuple) -> tuple:
        count, best, step, promise = carry
        probs = normalise(jnp.maximum(best.probs + step, best.probs / 10), live)
        found = statistics(tails(probs))
        cost = found.loss - prior * jnp.log(jnp.where(live, probs, 1)).sum()
        onward = (Point(probs, found.loss, cost), *_newton_step(found, probs, live, prior))
        back = (best, step / 3, promise / 2)
        return count + 1, *jax.tree.map(lambda a, b: jnp.where(cost < best.cost, a, b), onward, back)

    def hopeful(carry: tuple) -> Array:
        count, best, _, promise = carry
        in_reach = jnp.where(count == 0, ceiling > -jnp.inf, best.cost - 3 * promise < ceiling)
        return (
            in_reach & ((count == 0) | (promise > tolerance + ROUNDING * best.cost)) & (count < _MOST_STEPS)
        )

    infinite = jnp.array(jnp.inf, start.dtype)
    carry = (0, Point(start, infinite, infinite), jnp.zeros_like(start), infinite)
    return jax.lax.while_loop(hopeful, iterate, carry)[1]


def _newton_step(found: Statistics, probs: Array, live: Array, prior: Array) -> tuple[Array, Array]:
    """The change in the probabilities, and the fall in cost that it promises."""
    cuts, slots = found.gradient.shape
    inverse = jnp.where(live, 1 / jnp.where(live, probs, 1), 0)
    by_level = jnp.where(np.tri(cuts + 1, cuts, -1, bool)[:, :, None], found.gradient, 0).sum(axis=1)
    # Where the data press a probability toward 0, that pressure is the barrier's true multiplier.
    # Using it for the curvature lands the step at the optimum, not beyond the boundary.
    curvature = jnp.maximum(by_level - (probs * by_level).sum(axis=0), prior * inverse) * inverse
    curvature = curvature[:, :, None] * np.eye(slots, dtype=np.float32)
    hessian = _tridiagonal(found.same + curvature[:-1] + curvature[1:], found.beside - curvature[1:-1])
    free = live[1:].ravel()
    gradient = jnp.where(free, (found.gradient + prior * (inverse[:-1] - inverse[1:])).ravel(), 0)
    hessian = jnp.where(free & free[:, None], hessian.reshape(len(free), len(free)), 0)
    hessian = jnp.where(np.eye(len(free), dtype=bool), hessian * (1 + 1e-5) + ~free, hessian)
    change = -cho_solve((jax.lax.linalg.cholesky(hessian, symmetrize_input=False), True), gradient)
    return differences(change.reshape(cuts, slots), 0.0), -(gradient * change).sum() / 2


def _tridiagonal(same: Float[Array, "cuts n n"], beside: Float[Array, "cuts-1 n n"]) -> Array:
    """The symmetric `[cuts, n, cuts, n]` matrix with these blocks on its diagonal and just above it."""
    cuts = len(same)
    above = jnp.pad(beside, ((0, 1), (0, 0), (0, 0)))
    offset = (np.arange(cuts) - np.arange(cuts)[:, None])[:, None, :, None]
    upper = jnp.where(offset == 0, same[:, :, None], jnp.where(offset == 1, above[:, :, None], 0))
    return jnp.where(offset == -1, above.transpose(2, 0, 1), upper)
