"""Fit the masses of a low-rank sum: its weights times its tables, with all their rows stacked.

The probabilities are `design @ masses`, which is linear, so the log loss is convex in the masses.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from natjax.arrays import AnyArray, namespace
from natjax.solvers.descent import descend
from natjax.solvers.losses import Loss

_MOST_STEPS = 50
_BARRIER_DECAY = 0.05
_TO_BOUNDARY = 0.99
_RIDGE = 1e-5  # Mass can pass between terms and change nothing, so the Hessians are nearly singular.


class Problem(NamedTuple):
    """One family, as arrays."""

    design: Float[AnyArray, "records rows"]
    """1 at the row of each term's table that a record reads."""
    counts: Float[AnyArray, "records states"]
    terms: Float[AnyArray, "rows terms"]
    """1 at the term to which a row belongs."""
    tolerance: Float[AnyArray, ""]
    """How far above the least log loss a fit may stop, in nats per row of data."""


class _Point(NamedTuple):
    masses: Float[AnyArray, "rows states"]
    duals: Float[AnyArray, "records+rows states"]
    steps: Int[AnyArray, ""]


def is_hopeless(design: np.ndarray, counts: np.ndarray, allowed: float) -> bool:
    """Whether every sum loses more than `allowed` nats to the full table, judged by least squares.

    The first verdict is a bound (Pinsker's inequality). The second, from one reweighted fit, is a dual
    estimate that ignores validity, so it nearly always errs on the hopeful side.
    """
    totals = counts.sum(axis=1)
    seen = counts / np.maximum(totals, 1e-300)[:, None]
    first = _least_squares(design, seen, totals)
    if totals @ ((seen - first) ** 2).sum(axis=1) > allowed:
        return True
    variance = np.maximum(first, 0.3 * counts.sum(axis=0) / totals.sum() + 1e-9)
    second = [_least_squares(design, f, totals / v) for f, v in zip(seen.T, variance.T, strict=True)]
    estimate = np.vdot(counts, np.log(np.maximum(1 + (seen - np.transpose(second)) / variance, 0.01)))
    return 0.98 * estimate - 1 > allowed


def _least_squares(design: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = design.T * weights
    gram = weighted @ design
    gram.flat[:: len(gram) + 1] += 1e-10 * gram.max()
    return design @ np.linalg.solve(gram, weighted @ targets)


def most_likely(problem: Problem) -> tuple[Float[AnyArray, "rows states"]]:
    """The masses of least log loss, by a primal-dual interior-point method, on NumPy or on JAX.

    It takes 5 to 15 steps, on the boundary too, each costing states x records x rows^2. Needs float64.
    """
    xp = namespace(problem)
    design, counts, terms, tolerance = problem
    (rows, count), states, shares = terms.shape, counts.shape[1], counts / counts.sum()
    # Each mass is one more record, whose count is the weight of the barrier that keeps it above 0.
    system = xp.concatenate([design, xp.eye(rows)])

    def unfinished(point: _Point) -> AnyArray:
        # No move gains more than the best one-term table would, were the loss linear.
        pull = design.T @ (shares / (design @ scaled(point)))
        return ((pull.max(axis=1) @ terms).max() > 1 + tolerance) & (point.steps < _MOST_STEPS)

    def scaled(point: _Point) -> AnyArray:
        return point.masses / (design[0] @ point.masses).sum()

    def targets(barrier: AnyArray) -> AnyArray:
        return xp.concatenate([shares, xp.full((rows, states), barrier)])

    def step(point: _Point) -> _Point:
        barrier = _BARRIER_DECAY * (point.masses * point.duals[-rows:]).mean()
        return _newton(point, system, targets(xp.maximum(barrier, 0.1 * tolerance / masses.size)), terms)

    masses = xp.ones((rows, 1)) * (0.9 * shares.sum(axis=0) + 0.1 / states) / count
    point = _Point(masses, targets(0.1 / masses.size) / (system @ masses), xp.asarray(0))
    if xp is jnp:
        return (scaled(jax.lax.while_loop(unfinished, step, point)),)
    while unfinished(point):
        point = step(point)
    return (scaled(point),)


def _newton(point: _Point, system: AnyArray, targets: AnyArray, terms: AnyArray) -> _Point:
    """A step towards duals * values = targets.

    The states meet only in that each row must total its term's weight, which a price per row enforces.
    Each term's prices add up to 1, which draws the sum of the weights to 1.
    """
    xp, (rows, count) = namespace(terms), terms.shape
    values = system @ point.masses
    curvature, wanted = point.duals / values, targets / values
    hessians = ((system.T * column) @ system + _RIDGE * xp.eye(rows) for column in curvature.T)
    inverses = xp.stack([xp.linalg.inv(hessian) for hessian in hessians])
    pull = (wanted.T @ system)[..., None]
    coupling = xp.block([[inverses.sum(axis=0), terms], [terms.T, xp.zeros((count, count))]])
    totals = point.masses.sum(axis=1) + (inverses @ pull).sum(axis=0)[:, 0]
    prices = xp.linalg.solve(coupling, xp.concatenate([totals, xp.ones(count)]))[:rows]
    move = (inverses @ (pull - prices[:, None]))[..., 0].T
    change = wanted - point.duals - curvature * (system @ move)
    return _Point(_advance(point.masses, move), _advance(point.duals, change), point.steps + 1)


def _advance(values: AnyArray, move: AnyArray) -> AnyArray:
    """As much of the move as leaves every value above 0."""
    return values + move / namespace(values).maximum(1, (-move / (values + 1e-300)).max() / _TO_BOUNDARY)


class Descent(NamedTuple):
    """One family for a loss other than the likelihood. Padding is 0 in every array."""

    design: Float[AnyArray, "records rows"]
    counts: Float[AnyArray, "records states"]
    imagined: Float[AnyArray, "records states"]
    terms: Float[AnyArray, "rows terms"]
    start: Float[AnyArray, "rows states"]
    floor: Float[AnyArray, ""]


def least_loss(
    case: Descent, loss: Loss, optimizer: optax.GradientTransformation | None
) -> tuple[Float[Array, "rows states"], Float[Array, ""]]:
    """The masses of least loss on the real and the imagined counts, and their loss on the real ones."""
    real, used = case.start > 0, case.terms.any(axis=0)

    def masses(logits: tuple[Array, Array]) -> Array:
        tables, weights = jax.nn.softmax(logits[0], where=real), jax.nn.softmax(logits[1], where=used)
        return with_floor(tables * (case.terms @ weights)[:, None], case.floor, real)

    def cost(logits: tuple[Array, Array], counts: Array) -> Array:
        # A padded record repeats the first, so that the loss meets only distributions.
        probs = jnp.matmul(case.design, masses(logits), precision="highest")
        return loss(jnp.where(case.design.any(axis=1, keepdims=True), probs, probs[0]), counts)

    weights = case.start.sum(axis=1) @ case.terms / jnp.maximum(case.terms.sum(axis=0), 1)
    start = jnp.log(jnp.where(real, case.start, 1)), jnp.log(jnp.where(used, weights, 1))
    best = descend(lambda logits: cost(logits, case.counts + case.imagined), start, optimizer)
    return masses(best), cost(best, case.counts)


def with_floor(masses: AnyArray, floor: AnyArray, real: AnyArray) -> AnyArray:
    """The masses with the share `floor` of each row spread evenly over its `real` states."""
    uniform = real / namespace(real).maximum(real.sum(axis=1, keepdims=True), 1)
    return (1 - floor) * masses + floor * masses.sum(axis=1, keepdims=True) * uniform
