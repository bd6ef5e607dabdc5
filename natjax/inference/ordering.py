"""The order in which to sum variables out, and what it costs."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

Scope: TypeAlias = tuple[int, ...]
_Score: TypeAlias = Callable[[int, Mapping[int, set[int]], Sequence[int]], float]

MAX_COUNTED_COST = 10**12
"""Counting stops here, since no order this costly will be run."""

_HOPELESS_DEGREE = 48
# Another attempt takes about as long, for each factor, as computing this many entries.
_WORTH_RETRYING = 5_000


class Order(NamedTuple):
    variables: tuple[int, ...]
    cost: int
    """The entries of the tables met on the way, one table for each variable."""


def entries(sizes: Sequence[int], scope: Iterable[int]) -> int:
    return math.prod([sizes[variable] for variable in scope])


def best_order(
    sizes: Sequence[int], scopes: Sequence[Scope], *, last: Collection[int] = (), hint: Sequence[int] = ()
) -> Order:
    """The cheapest of a few greedy orders, which end with the variables in `last`.

    `hint` is an order of these variables and perhaps others, and is tried first.
    """
    scores: list[_Score] = [partial(_fill, *powers) for powers in ((0, 1), (1, 1), (1, 0))]
    if hint:
        rank = {variable: position for position, variable in enumerate(hint)}
        scores.insert(0, lambda variable, *_: rank[variable])
    best = _greedy(sizes, scopes, scores[0], last)
    for score in scores[1:]:
        if _WORTH_RETRYING * len(scopes) < best.cost < MAX_COUNTED_COST:
            best = min(best, _greedy(sizes, scopes, score, last), key=lambda order: order.cost)
    return best


def _greedy(sizes: Sequence[int], scopes: Sequence[Scope], score: _Score, last: Collection[int]) -> Order:
    # A variable counts among its own neighbours, which are thus the scope of its table.
    near: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        for variable in scope:
            near[variable].update(scope)

    def rank(variable: int) -> tuple[bool, float, int, int]:
        if len(near[variable]) > _HOPELESS_DEGREE:
            return variable in last, math.inf, len(near[variable]), variable
        return variable in last, score(variable, near, sizes), entries(sizes, near[variable]), variable

    ranks = {variable: rank(variable) for variable in near}
    queue, order, cost = sorted(ranks.values()), [], 0
    while ranks and cost < MAX_COUNTED_COST:
        first = heapq.heappop(queue)
        if ranks.get(variable := first[-1]) != first:
            continue
        del ranks[variable]
        order.append(variable)
        cost += entries(sizes, near[variable])
        others = near.pop(variable) - {variable}
        for other in others:
            near[other].remove(variable)
        links = [(a, b) for a in others for b in others - near[a] if a < b]
        for other in others:
            near[other] |= others
        # A new link also lowers the fill of each variable that is next to both its ends.
        for other in others.union(*(near[a] & near[b] for a, b in links)):
            ranks[other] = rank(other)
            heapq.heappush(queue, ranks[other])
    return Order(tuple(order), min(cost, MAX_COUNTED_COST))


def _fill(own: int, others: int, variable: int, near: Mapping[int, set[int]], sizes: Sequence[int]) -> float:
    """The links that summing a variable out would add, weighted by states, relative to what it removes.

    No one choice of the powers is best: their costs differ by up to a hundredfold either way.
    """
    size, scope = sizes.__getitem__, near[variable]
    added = sum([size(other) * sum(map(size, scope - near[other])) for other in scope])
    return added and added / (size(variable) ** own * (sum(map(size, scope)) - size(variable)) ** others)
