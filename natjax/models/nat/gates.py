"""What a tree of gates computes: its probabilities, and its equivalent in small tables.

`draws` holds a distribution over the effect's levels for each active state of each cause, and for
the leak last. A slot is a row of it, and slot -1 is an inactive cause.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from natjax.arrays import AnyArray, namespace, safe_log
from natjax.models.base import Factor
from natjax.models.nat.trees import DIRECT, DUAL, LEAK, Tree, leaves


class _Event(NamedTuple):
    """A subtree's level, as log P(level >= k) and log P(level < k) for k = 1, 2, ...

    Keeping both holds its precision at either end. Where the subtree is inactive both are 0, which
    is neutral in either gate.
    """

    above: Float[AnyArray, "rows cuts"]
    below: Float[AnyArray, "rows cuts"]
    active: Bool[AnyArray, "rows 1"]


def level_log_probs(
    tree: Tree, draws: Float[AnyArray, "slots levels"], chosen: Int[AnyArray, "causes rows"]
) -> Float[AnyArray, "rows levels"]:
    """The log-probability of each level, given the slot that each cause has chosen in each row."""
    xp = namespace(draws, chosen)
    rows = chosen.shape[1]
    logs = {
        DIRECT: safe_log(xp.cumsum(draws[:, ::-1], axis=1)[:, ::-1][:, 1:]),
        DUAL: safe_log(xp.cumsum(draws, axis=1)[:, :-1]),
    }
    logs = {gate: xp.pad(xp.minimum(log, 0.0), ((0, 1), (0, 0))) for gate, log in logs.items()}

    def evaluate(gate: str, inputs: Sequence[Tree]) -> _Event:
        slots = chosen[np.array([leaf for leaf in inputs if isinstance(leaf, int)], int)]
        total = logs[gate][slots].sum(axis=0) + (logs[gate][-2] if LEAK in inputs else 0.0)
        active = (slots >= 0).any(axis=0)[:, None] | (LEAK in inputs)
        for event in (evaluate(child[0], child[1:]) for child in inputs if isinstance(child, tuple)):
            total, active = total + (event.above if gate == DIRECT else event.below), active | event.active
        rest = xp.where(active, _log_complement(total), 0.0)
        return _Event(total, rest, active) if gate == DIRECT else _Event(rest, total, active)

    root = evaluate(tree[0], tree[1:]) if isinstance(tree, tuple) else evaluate(DUAL, [tree])
    sure, never = xp.zeros((rows, 1)), xp.full((rows, 1), -xp.inf)
    above = xp.hstack([sure, xp.where(root.active, root.above, -xp.inf), never])
    below = xp.hstack([never, root.below, sure])
    from_above = above[:, :-1] < below[:, 1:]
    larger = xp.where(from_above, above[:, :-1], below[:, 1:])
    smaller = xp.where(from_above, above[:, 1:], below[:, :-1])
    return larger + _log_complement(smaller - xp.where(larger > -xp.inf, larger, 0.0))


def _log_complement(log: AnyArray) -> AnyArray:
    """log(1 - p) from log p, precise whether p is near 0 or near 1."""
    xp = namespace(log)
    return xp.where(log < -1, xp.log1p(-xp.exp(xp.minimum(log, -0.5))), safe_log(-xp.expm1(log)))


class _Input(NamedTuple):
    """The distribution of a gate's input given one variable, or given none for the leak."""

    scope: tuple[int, ...]
    table: Float[AnyArray, "*given values"]


def two_input_factors(
    tree: Tree, draws: Float[AnyArray, "slots levels"], slots: Sequence[Int[np.ndarray, " states"]]
) -> list[Factor]:
    """The de-causalized family: a chain of two-input gates for each gate of the tree.

    A hidden variable holds a level, or one more value for "inactive". It has that value only beneath
    a direct gate, since elsewhere it acts as level 0; so a noisy-OR observed off fixes its whole chain.
    """
    xp, levels, child = namespace(draws), draws.shape[1], len(slots)
    inactive = np.eye(levels + 1)[-1:]
    values = xp.vstack([xp.pad(draws, ((0, 0), (0, 1))), inactive])
    factors: list[Factor] = []

    def emit(scope: tuple[int, ...], table: AnyArray, may_be_inactive: bool) -> _Input:
        if not may_be_inactive:
            table = table @ np.vstack([np.eye(levels), np.eye(levels)[:1]])
        factors.append(Factor((*scope, child + 1 + len(factors)), table))
        return _Input(factors[-1].scope[-1:], np.eye(table.shape[-1], levels + 1))

    def build(node: Tree, under_direct: bool) -> _Input:
        if not isinstance(node, tuple):
            return _Input((), values[-2]) if node == LEAK else _Input((node,), values[slots[node]])
        gate, *inputs = node
        inner = under_direct or gate == DIRECT
        inputs.sort(key=lambda subtree: LEAK not in leaves(subtree))
        persistent = LEAK in leaves(inputs[0])
        left = build(inputs[0], inner)
        for position, subtree in enumerate(inputs[1:], 2):
            right = build(subtree, inner)
            table = right.table @ xp.tensordot(left.table, _gate(gate, levels), 1)
            needed = under_direct if position == len(inputs) else inner
            left = emit(left.scope + right.scope, table, needed and not persistent)
        return left

    root = build(tree, under_direct=False)
    if not factors:
        emit(root.scope, root.table, may_be_inactive=False)
    return [*factors[:-1], Factor((*factors[-1].scope[:-1], child), factors[-1].table)]


@cache
def _gate(gate: str, levels: int) -> Float[np.ndarray, "left right output"]:
    """The deterministic table of MIN or MAX, in which the value `levels` is inactive."""
    left, right = np.indices((levels + 1, levels + 1))
    both_active = np.maximum(left, right) < levels
    output = np.where(both_active & (gate == DUAL), np.maximum(left, right), np.minimum(left, right))
    return np.eye(levels + 1)[output]
