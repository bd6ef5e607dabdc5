"""What a tree of gates computes: its probabilities, and its equivalent in small tables.

`draws` holds a distribution over the effect's levels for each active state of each cause, and for
the leak last. A slot is a row of it, and slot -1 is an inactive cause.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jax.ops import segment_sum
from jaxtyping import Bool, Float, Int

from natjax.arrays import AnyArray, namespace, safe_log
from natjax.models.base import Factor, check_table_size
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
    root = _evaluate(tree if isinstance(tree, tuple) else (DUAL, tree), logs, chosen)
    sure, never = xp.zeros((rows, 1)), xp.full((rows, 1), -xp.inf)
    above = xp.hstack([sure, xp.where(root.active, root.above, -xp.inf), never])
    below = xp.hstack([never, root.below, sure])
    from_above = above[:, :-1] < below[:, 1:]
    larger = xp.where(from_above, above[:, :-1], below[:, 1:])
    smaller = xp.where(from_above, above[:, 1:], below[:, :-1])
    return larger + _log_complement(smaller - xp.where(larger > -xp.inf, larger, 0.0))


def _evaluate(tree: Tree, logs: dict[str, AnyArray], chosen: Int[AnyArray, "causes rows"]) -> _Event:
    gate, *inputs = tree
    slots = chosen[np.array([leaf for leaf in inputs if isinstance(leaf, int)], int)]
    total = logs[gate][slots].sum(axis=0) + (logs[gate][-2] if LEAK in inputs else 0.0)
    active = (slots >= 0).any(axis=0)[:, None] | (LEAK in inputs)
    for event in (_evaluate(child, logs, chosen) for child in inputs if isinstance(child, tuple)):
        total, active = total + (event.above if gate == DIRECT else event.below), active | event.active
    rest = namespace(total).where(active, _log_complement(total), 0.0)
    return _Event(total, rest, active) if gate == DIRECT else _Event(rest, total, active)


def _log_complement(log: AnyArray) -> AnyArray:
    """log(1 - p) from log p, precise whether p is near 0 or near 1."""
    xp = namespace(log)
    return xp.where(log < -1, xp.log1p(-xp.exp(xp.minimum(log, -0.5))), safe_log(-xp.expm1(log)))


class _Input(NamedTuple):
    """A gate's input, as the values that it can take in each state of the variable behind it, if any."""

    scope: tuple[int, ...]
    shape: tuple[int, ...]
    states: Int[np.ndarray, " entries"]
    values: Int[np.ndarray, " entries"]
    chances: Int[np.ndarray, " entries"]
    """Where each value's probability is in the raveled draws, or -1 if it is certain."""


class _Link(NamedTuple):
    """A two-input gate whose output has `size` values."""

    gate: str
    left: _Input
    right: _Input
    size: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.left.shape, *self.right.shape, self.size)


def two_input_factors(
    tree: Tree, draws: Float[AnyArray, "slots levels"], slots: Sequence[Int[np.ndarray, " states"]]
) -> list[Factor]:
    """The de-causalized family: a chain of two-input gates for each gate of the tree.

    A hidden variable holds a level, or one more value for "inactive". It has that value only beneath
    a direct gate, since elsewhere it acts as level 0; so a noisy-OR observed off fixes its whole chain.
    """
    links, child = _links(tree, slots, *draws.shape), len(slots)
    outputs = [*range(child + 1, child + len(links)), child]
    return [
        Factor((*link.left.scope, *link.right.scope, output), table.reshape(link.shape))
        for link, output, table in zip(links, outputs, _tables(links, draws), strict=True)
    ]


def _links(tree: Tree, slots: Sequence[np.ndarray], draws: int, levels: int) -> list[_Link]:
    links: list[_Link] = []

    def build(node: Tree, under_direct: bool) -> _Input:
        if not isinstance(node, tuple):
            return _drawn((), (draws - 1,), levels) if node == LEAK else _drawn((node,), slots[node], levels)
        gate, *inputs = node
        inner = under_direct or gate == DIRECT
        inputs.sort(key=lambda subtree: LEAK not in leaves(subtree))
        persistent = LEAK in leaves(inputs[0])
        left = build(inputs[0], inner)
        for position, subtree in enumerate(inputs[1:], 2):
            size = levels + ((under_direct if position == len(inputs) else inner) and not persistent)
            links.append(_Link(gate, left, build(subtree, inner), size))
            left = _Input(
                (len(slots) + len(links),), (size,), np.arange(size), np.arange(size), np.full(size, -1)
            )
        return left

    root = build(tree, under_direct=False)
    return links or [_Link(DUAL, root, _drawn((), (-1,), levels), levels)]


def _drawn(scope: tuple[int, ...], slots: Iterable[int], levels: int) -> _Input:
    entries = [
        (state, value, slot * levels + value if slot >= 0 else -1)
        for state, slot in enumerate(slots)
        for value in (range(levels) if slot >= 0 else [levels])
    ]
    return _Input(scope, (entries[-1][0] + 1,) * len(scope), *np.array(entries).T)


def _tables(links: Sequence[_Link], draws: Float[AnyArray, "slots levels"]) -> list[AnyArray]:
    """Each link's raveled table, from one sum of products, so that a wide family traces to few operations."""
    xp, levels = namespace(draws), draws.shape[1]
    starts = np.cumsum([0, *(math.prod(link.shape) for link in links)])
    terms = [_terms(link, start, levels) for link, start in zip(links, starts, strict=False)]
    cells, lefts, rights = np.hstack(terms)
    chances = xp.append(draws, 1.0)
    products = chances[lefts] * chances[rights]
    sums = np.bincount(cells, products, starts[-1]) if xp is np else segment_sum(products, cells, starts[-1])
    return xp.split(sums, starts[1:-1])


def _terms(link: _Link, start: int, levels: int) -> Int[np.ndarray, "3 terms"]:
    """For each pair of input values, the table's cell that it adds to, and the two chances."""
    left, right = link.left, link.right
    check_table_size((len(left.values), len(right.values)))
    check_table_size(link.shape)
    lowest, highest = np.minimum.outer(left.values, right.values), np.maximum.outer(left.values, right.values)
    # The value `levels` is inactive: it lets the other input through, and wraps to 0 where there is no room.
    output = (np.where(highest < levels, highest, lowest) if link.gate == DUAL else lowest) % link.size
    rows = np.add.outer(left.states * math.prod(right.shape), right.states)
    terms = np.empty((3, *rows.shape), int)
    terms[0], terms[1], terms[2] = start + rows * link.size + output, left.chances[:, None], right.chances
    return terms.reshape(3, -1)
