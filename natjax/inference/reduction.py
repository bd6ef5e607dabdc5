"""Exact inference for one case, on what is left of the network once its evidence is applied."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from natjax.data import GAP
from natjax.inference.contractions import Program, aligned
from natjax.inference.decomposition import Layout, check_cost
from natjax.inference.enumeration import completions
from natjax.inference.families import Case, Codes, Families, blank, draw
from natjax.inference.ordering import Order, best_order, entries
from natjax.models import Factor

REMEDY = 'Pass method="auto" for an approximation, observe more variables'

_SMALL_TABLE = 2**12
_LARGEST_TABLE = 2**20
_CHEAP = 2**20
_SPARSE = 2**27
_STATES_AT_ONCE = 2**23


class Reduced(NamedTuple):
    """Factors, in logs, over the variables that the evidence leaves open."""

    sizes: Sequence[int]
    factors: list[Factor]
    fixed: dict[int, int]
    """The states that were observed, or that follow for certain from those."""
    order: Order

    def marginals(self, wanted: Collection[int]) -> tuple[float, dict[int, np.ndarray]]:
        """The log of the factors' total, and the posteriors of those wanted variables that they cover."""
        factors = [factor for factor in self.factors if factor.scope]
        constant = sum(float(table) for scope, table in self.factors if not scope)
        marked = [variable for variable in self.order.variables if variable in wanted]
        program = Program(self.sizes, [scope for scope, _ in factors], self.order.variables, marked)
        total, *slopes = program.run([table for _, table in factors], program.differentiate(program.marks))
        scale = total if total > -np.inf else 0.0
        found = {variable: np.exp(slope - scale) for variable, slope in zip(marked, slopes, strict=True)}
        certain = {v: np.arange(self.sizes[v]) == state for v, state in self.fixed.items() if v in wanted}
        return constant + float(total), found | certain

    def decode(self, case: Case, rows: int, rng: np.random.Generator | None) -> Codes | None:
        """Draws from the posterior or, with no `rng`, its mode. None if the case is impossible."""
        joints, total = self._eliminate(maximised=range(len(case) if rng is None else 0))
        if total == -np.inf:
            return None
        codes, step = blank(rows, case), _STATES_AT_ONCE // (len(joints) + 1)
        for start in range(0, rows, step):
            self._trace_back(joints, codes[start : start + step], rng)
        return codes

    def _trace_back(self, joints: list[Factor], codes: Codes, rng: np.random.Generator | None) -> None:
        rows, visible = codes.shape
        states: dict[int, np.ndarray | int] = {**self.fixed}
        for (*given, variable), table in reversed(joints):
            if rng is not None or variable < visible:
                logs = np.broadcast_to(table[tuple(states[v] for v in given)], (rows, self.sizes[variable]))
                states[variable] = logs.argmax(axis=1) if rng is None else draw(softmax(logs, axis=1), rng)
        for variable in states.keys() & range(visible):
            codes[:, variable] = states[variable]

    def _eliminate(self, maximised: Collection[int]) -> tuple[list[Factor], float]:
        """The table met at each variable, whose last axis it is, and what remains in the end."""
        turn = {variable: position for position, variable in enumerate(self.order.variables)}
        buckets: list[list[Factor]] = [[] for _ in range(len(turn) + 1)]

        def file(factor: Factor) -> None:
            buckets[min((turn[variable] for variable in factor.scope), default=-1)].append(factor)

        for factor in self.factors:
            file(factor)
        joints = []
        for variable, bucket in zip(turn, buckets, strict=False):
            axes = sorted({v for scope, _ in bucket for v in scope}, key=turn.__getitem__, reverse=True)
            joint = sum(aligned(table, scope, axes) for scope, table in bucket)
            joints.append(Factor(tuple(axes), joint))
            file(Factor(tuple(axes[:-1]), (np.max if variable in maximised else logsumexp)(joint, axis=-1)))
        return joints, sum(float(table) for _, table in buckets[-1])


class Reducer(NamedTuple):
    families: Families
    layout: Layout
    logs: list[list[np.ndarray]]
    """The tables of each family's factors."""

    def reduce(self, case: Case, children: Sequence[int], last: Collection[int] = ()) -> Reduced:
        """The cheaper of two forms of the given families, which must come parents first.

        A model's own factors keep a sparse network sparse. In a dense one it is often cheaper to
        tabulate each family over its few gaps, which leaves no hidden variables.
        """
        if self.layout.order.cost <= _SPARSE and not last:
            return self._form(case, children, 0, last, self.layout.order.variables)
        tabulated = self._form(case, children, _SMALL_TABLE, last)
        if tabulated.order.cost <= _CHEAP:
            return tabulated
        return min(tabulated, self._form(case, children, 0, last), key=lambda form: form.order.cost)

    def _form(
        self, case: Case, children: Sequence[int], small: int, last: Collection[int], hint: Sequence[int] = ()
    ) -> Reduced:
        sizes, factors = self.layout.sizes, []
        fixed = {v: state for v, state in enumerate(case.tolist()) if state != GAP}
        fixed |= {v: 0 for v in children if sizes[v] == 1}
        for child in children:
            gaps = tuple(variable for variable in self.families.members(child) if variable not in fixed)
            if not self.logs[child] or (len(self.logs[child]) > 1 and entries(sizes, gaps) <= small):
                factors.append(self._tabulate(case, child, gaps))
            else:
                factors += map(Factor, self.layout.families[child], self.logs[child])
        for factor in *reversed(factors), *factors:
            _deduce(factor, fixed)
        factors = [_sliced(factor, fixed) for factor in factors]
        return Reduced(
            sizes, factors, fixed, best_order(sizes, [s for s, _ in factors], last=last, hint=hint)
        )

    def _tabulate(self, case: Case, child: int, gaps: tuple[int, ...]) -> Factor:
        sizes, members = self.layout.sizes, self.families.members(child)
        check_cost(entries(sizes, gaps), _LARGEST_TABLE, REMEDY)
        _, family = completions([sizes[variable] for variable in members], case[None, members])
        return Factor(gaps, self.families.term(child, family).reshape([sizes[variable] for variable in gaps]))


def _sliced(factor: Factor, fixed: dict[int, int]) -> Factor:
    if fixed.keys().isdisjoint(factor.scope):
        return factor
    table = factor.table[tuple(fixed.get(variable, slice(None)) for variable in factor.scope)]
    return Factor(tuple(variable for variable in factor.scope if variable not in fixed), np.asarray(table))


def _deduce(factor: Factor, fixed: dict[int, int]) -> None:
    """Fix each variable that the factor allows only one state. A noisy-OR seen off falls apart this way."""
    if fixed.keys().isdisjoint(factor.scope):
        return
    scope, table = _sliced(factor, fixed)
    if scope and table.min() == -np.inf:
        for variable, states in zip(scope, np.nonzero(table > -np.inf), strict=True):
            if len(states) and (states == states[0]).all():
                fixed[variable] = int(states[0])
