"""Inference as a list of steps, each of which multiplies two tables and sums variables out.

The steps up to the total give the probability of the evidence. Its derivative by any table comes
from more steps of the same kind, run in reverse, and a variable's posterior is the derivative by
a table of ones over it.

Every table and every derivative is a probability, so an underflow changes the total by less than
1e-307. Plain products are therefore exact unless the total is tiny, and only then are logs needed.
"""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from natjax.inference.ordering import Scope, entries

LEAST_PLAIN_TOTAL = 1e-250

_PARTNERS_TRIED = 16


class Program:
    """Numbered tables: the factors, tables of ones, and then the result of each step.

    Args:
        marked: variables that each get a table of ones, listed in `marks`.
    """

    def __init__(
        self, sizes: Sequence[int], factors: Sequence[Scope], order: Iterable[int], marked: Sequence[int]
    ) -> None:
        uses = Counter([*marked, *(variable for scope in factors for variable in scope)])
        # A variable is summed out where its last two tables meet, so each needs two.
        lone = [variable for variable, count in uses.items() if count == 1]
        self.sizes = sizes
        self.scopes = [*factors, *((variable,) for variable in (*marked, *lone)), ()]
        self.marks = range(len(factors), len(factors) + len(marked))
        self.leaves = len(self.scopes)
        self.steps: list[tuple[int, int]] = []
        self.depths = [0] * self.leaves
        self._holders: dict[int, set[int]] = defaultdict(set)
        for table, scope in enumerate(self.scopes):
            for variable in scope:
                self._holders[variable].add(table)
        for variable in order:
            if self._holders[variable]:
                self._merge(self._holders[variable])
        self.total = self._merge([table for table, scope in enumerate(self.scopes) if not scope])

    def differentiate(self, wanted: Sequence[int]) -> list[int]:
        """Add the steps for the total's derivatives by the wanted tables, and return their numbers."""
        needed, steps = set(wanted), list(enumerate(self.steps, self.leaves))
        for result, inputs in steps:
            if not needed.isdisjoint(inputs):
                needed.add(result)
        slopes = {self.total: self.leaves - 1}
        for result, (left, right) in reversed(steps):
            for table, other in (left, right), (right, left):
                if table in needed:
                    scope = self.scopes[table]
                    if table >= self.leaves:
                        scope = self._arranged(slopes[result], other, set(scope))
                    slopes[table] = self._add(slopes[result], other, scope)
        return [slopes[table] for table in wanted]

    def shape(self, table: int) -> list[int]:
        return [self.sizes[variable] for variable in self.scopes[table]]

    def run(self, factors: Sequence[np.ndarray], outputs: Sequence[int]) -> list[np.ndarray]:
        """The logs of the total and of the outputs, from the logs of the factors."""
        logs = [*factors, *(np.zeros(self.shape(table)) for table in range(len(factors), self.leaves))]
        plain = self._run([np.exp(table) for table in logs], [self.total, *outputs], in_logs=False)
        if plain[0] < LEAST_PLAIN_TOTAL:
            return self._run(logs, [self.total, *outputs], in_logs=True)
        with np.errstate(divide="ignore"):
            return [np.log(table) for table in plain]

    def _run(self, leaves: list[np.ndarray], outputs: list[int], in_logs: bool) -> list[np.ndarray]:
        tables = dict(enumerate(leaves))
        uses = Counter([*outputs, *(table for inputs in self.steps for table in inputs)])
        for result, inputs in enumerate(self.steps, self.leaves):
            left, right = ((tables[table], self.scopes[table]) for table in inputs)
            tables[result] = _contract(self.sizes, *left, *right, self.scopes[result], in_logs)
            for table in inputs:
                uses[table] -= 1
                if not uses[table]:
                    del tables[table]
        return [tables[table] for table in outputs]

    def _merge(self, tables: Iterable[int]) -> int:
        """Multiply tables two at a time, the smallest first and the shallowest among equals."""
        queue = sorted(map(self._rank, tables))
        while len(queue) > 1:
            left = queue.pop(0)[-1]
            joint = [
                entries(self.sizes, {*self.scopes[left], *self.scopes[other]})
                for *_, other in queue[:_PARTNERS_TRIED]
            ]
            insort(queue, self._rank(self._multiply(left, queue.pop(joint.index(min(joint)))[-1])))
        return queue[0][-1]

    def _rank(self, table: int) -> tuple[int, int, int]:
        return entries(self.sizes, self.scopes[table]), self.depths[table], table

    def _multiply(self, left: int, right: int) -> int:
        kept = set()
        for variable in {*self.scopes[left], *self.scopes[right]}:
            holders = self._holders[variable]
            holders -= {left, right}
            if holders:
                holders.add(len(self.scopes))
                kept.add(variable)
        return self._add(left, right, self._arranged(left, right, kept))

    def _arranged(self, left: int, right: int, kept: set[int]) -> Scope:
        shared, _, rows, columns = _roles(self.scopes[left], self.scopes[right], kept)
        return (*shared, *rows, *columns)

    def _add(self, left: int, right: int, scope: Scope) -> int:
        self.steps.append((left, right))
        self.scopes.append(scope)
        self.depths.append(1 + max(self.depths[left], self.depths[right]))
        return len(self.scopes) - 1


def aligned(table: np.ndarray, scope: Scope, axes: Sequence[int]) -> np.ndarray:
    """A view of the table that broadcasts over the variables in `axes`."""
    moved = table.transpose([scope.index(variable) for variable in axes if variable in scope])
    return moved[tuple(slice(None) if variable in scope else None for variable in axes)]


def _roles(left: Scope, right: Scope, kept: Iterable[int]) -> tuple[list[int], ...]:
    """The variables of a step as a stack of matrix products: the stack, the sum, the rows and the columns."""
    shared: list[int] = []
    summed: list[int] = []
    rows: list[int] = []
    for variable in left:
        (rows if variable not in right else shared if variable in kept else summed).append(variable)
    return shared, summed, rows, [variable for variable in right if variable not in left]


def _contract(
    sizes: Sequence[int], a: np.ndarray, left: Scope, b: np.ndarray, right: Scope, scope: Scope, in_logs: bool
) -> np.ndarray:
    shared, summed, rows, columns = _roles(left, right, scope)
    stack, inner = entries(sizes, shared), entries(sizes, summed)
    a = a.transpose([left.index(variable) for variable in shared + rows + summed]).reshape(stack, -1, inner)
    b = b.transpose([right.index(v) for v in shared + summed + columns]).reshape(stack, inner, -1)
    if in_logs:
        product = np.logaddexp.reduce(a[..., None] + b[:, None], axis=2)
    else:
        product = a * b if inner == 1 else a @ b
    axes = shared + rows + columns
    return product.reshape([sizes[variable] for variable in axes]).transpose([axes.index(v) for v in scope])
