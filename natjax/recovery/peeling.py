"""Find the terminal variables, read off their parents, remove them, and repeat."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import pandas as pd

from natjax.data import Name, Variable
from natjax.errors import DataError, LimitError, NatjaxWarning, OptionError
from natjax.network import Network
from natjax.recovery.black_box import Answers, Ask, BlackBox, BudgetSpent, Question, network_as_ask
from natjax.recovery.blankets import Moments, check_binary
from natjax.recovery.examiner import Examiner
from natjax.recovery.terminal import LEVEL, Evidence

MAX_INPUTS = 1024
"""The most variables over which a query ranges; the L1 problem grows as the square of this."""

_DOUBTFUL = 0.1
_BLANKET_LEVEL = 0.01  # For each pair, and lax: a false member costs a few queries, and a lost one an arc.


@dataclass(frozen=True, eq=False)
class Recovery:
    """The structure that the queries show."""

    arcs: list[tuple[Name, Name]]
    """The (parent, child) pairs."""
    undirected: list[tuple[Name, Name]]
    """The links that the answers allow in either direction. As listed, they complete `arcs` to a DAG."""
    queries: int
    unresolved: list[Name]
    """The variables whose parents were still unknown when the budget ran out."""
    evidence: pd.DataFrame = field(repr=False)
    """A row for each variable, in the order of removal, from its last test."""
    answers: Answers = field(repr=False)


def recover(
    ask: Ask | Network,
    variables: Iterable[Name] | Mapping[Name, Any] | None = None,
    *,
    draws: int | None = None,
    observations: Any = None,
    budget: int | None = None,
    queries_per_test: int | None = None,
    answers: Answers | None = None,
    seed: int = 0,
) -> Recovery:
    """The arcs of a binary network of rank 2, from queries that condition on uniform assignments.

    Args:
        ask: `ask(target, given)` estimates P(target = 1 | row) for each row of a frame of 0/1 columns.
            A `Network` answers for itself, with its second states as the 1s.
        variables: the names, or a mapping from name to states. The default is all of a network's.
        draws: the draws behind each estimate; None if they are exact.
        observations: rows of all the variables, which narrow each query to a Markov blanket.
        budget: the most queries, counting those in `answers`.
        queries_per_test: a fixed number, in place of one that adapts to the noise and to the answers.
        answers: those of an earlier result or `BlackBoxError`, which are not asked for again.
            New ones are added in place, so a dictionary that you pass also survives an interrupt.
    """
    names = _names(ask, variables)
    for option, value in ("draws", draws), ("budget", budget), ("queries_per_test", queries_per_test):
        if value is not None and not (isinstance(value, Integral) and value > 0):
            raise OptionError(f"{option}={value!r} must be a whole number above 0, or None.")
    moments = None if observations is None else Moments.of(observations)
    if moments and (absent := set(names).difference(moments.names)):
        raise DataError(f"The observations have no column for {', '.join(sorted(map(repr, absent)))}.")
    ask = network_as_ask(ask, draws, seed) if isinstance(ask, Network) else ask
    box = BlackBox(ask, {} if answers is None else answers, budget or math.inf, seed)
    peeler = _Peeler(names, Examiner(box, draws, queries_per_test, box.budget / (2 * len(names))), moments)
    with suppress(BudgetSpent):
        while peeler.remaining:
            peeler.advance()
    found = Recovery(*peeler.links(), box.queries, peeler.remaining, peeler.table(), box.answers)
    _warn(found)
    return found


class _Peeler:
    """The variables that remain, the latest test of each, and the last test of each one removed."""

    def __init__(self, names: list[Name], examiner: Examiner, moments: Moments | None) -> None:
        self.remaining, self.examiner, self.moments = names, examiner, moments
        self.tests: dict[Name, Evidence] = {}
        self.removed: dict[Name, Evidence] = {}
        self.ties: set[frozenset[Name]] = set()

    def advance(self) -> None:
        """Remove all the variables that are plainly terminal, or else the most nearly so."""
        if stale := [name for name in self.remaining if name not in self.tests]:
            self.tests.update(zip(stale, self._test(stale, self.remaining), strict=True))
        passing = [name for name in self.remaining if self.tests[name].terminal]
        claimed = {parent for name in passing for parent in self.tests[name].slopes}
        plain = [name for name in passing if name not in claimed and self.tests[name].p_value > _DOUBTFUL]
        for name in plain or (self._best_passing(passing) if passing else self._best_failing()):
            self._remove(name)

    def _test(self, targets: list[Name], among: list[Name]) -> list[Evidence]:
        inputs = (
            self.moments.blankets(among, _BLANKET_LEVEL) if self.moments else dict.fromkeys(targets, among)
        )
        if (widest := max(len(inputs[name]) for name in targets)) > MAX_INPUTS:
            raise LimitError(
                f"A query would range over {widest:,} variables, and the limit is {MAX_INPUTS:,}. "
                "Pass observations=, which narrow it to a blanket."
            )
        return self.examiner.test([Question(t, tuple(n for n in inputs[t] if n != t)) for t in targets])

    def _best_passing(self, passing: list[Name]) -> list[Name]:
        """Look harder at the doubtful; of those that stand, take one that leaves the fewest arcs."""
        tests = self.tests
        passing = sorted(passing, key=lambda name: (len(tests[name].slopes), -tests[name].p_value))
        for name in passing:
            rivals = [other for other in passing if name in tests[other].slopes]
            if self._refuted([name, *rivals]):
                return []
            margins = {
                rival: self._arcs_after(rival, name) - self._arcs_after(name, rival) for rival in rivals
            }
            if min(margins.values(), default=0) >= 0:
                self.ties.update(frozenset((name, rival)) for rival in rivals if not margins[rival])
                return [name]
        return passing[:1]

    def _refuted(self, names: list[Name]) -> bool:
        self.tests.update((name, self.examiner.pursue(self.tests[name], effort=2)) for name in names)
        return not all(self.tests[name].terminal for name in names)

    def _arcs_after(self, first: Name, second: Name) -> int:
        """The arcs into two variables, if they are removed in this order."""
        (later,) = self._test([second], [name for name in self.remaining if name != first])
        return len(self.tests[first].slopes) + len(later.slopes)

    def _best_failing(self) -> list[Name]:
        """Noise, a wide family or a higher rank left none passing. More queries may show which."""
        for name in self.remaining:
            if self.tests[name].queries <= 2 * len(self.tests[name].question.given):
                self.tests[name] = self.examiner.pursue(self.tests[name])
        best = min(self.remaining, key=lambda name: (not self.tests[name].terminal, self.tests[name].misfit))
        self.tests[best] = self.examiner.pursue(self.tests[best], effort=2)
        return [best]

    def _remove(self, name: Name) -> None:
        """Only its neighbours' distributions change."""
        self.removed[name] = last = self.tests[name]
        self.remaining = [other for other in self.remaining if other != name]
        self.tests = {
            other: test
            for other, test in self.tests.items()
            if other not in last.slopes and name not in test.slopes
        }

    def links(self) -> tuple[list[tuple[Name, Name]], list[tuple[Name, Name]]]:
        """The arcs and the undirected links.

        A variable with one neighbour looks terminal either way. Its link has a direction only if an arc
        points into that neighbour, for then the other direction would have made a second neighbour.
        """
        arcs, undirected, entered = [], [], set()
        for child, test in reversed(self.removed.items()):
            for parent in test.slopes:
                if (len(test.slopes) > 1 or parent in entered) and {parent, child} not in self.ties:
                    arcs.append((parent, child))
                    entered.add(child)
                else:
                    undirected.append((parent, child))
        return arcs, undirected

    def table(self) -> pd.DataFrame:
        columns = ["slopes", "terminal", "p_value", "misfit", "queries", "inputs", "pair_term", "feasible"]
        rows = [
            (
                t.slopes,
                t.terminal,
                t.p_value,
                t.misfit,
                t.queries,
                len(t.question.given),
                t.pair_term,
                bool(t.l1.feasible),
            )
            for t in self.removed.values()
        ]
        return pd.DataFrame(rows, pd.Index(self.removed, name="variable"), columns)


def _names(ask: Any, variables: Any) -> list[Name]:
    if not callable(ask) and not isinstance(ask, Network):
        raise OptionError(f"ask must be a function or a Network, not a {type(ask).__name__}.")
    if variables is None and isinstance(ask, Network):
        variables = ask.variables
    if isinstance(variables, str) or not isinstance(variables, Iterable) or not (names := list(variables)):
        raise OptionError("Give the variables as a list of names.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise OptionError(f"The variable {repeated[0]!r} is listed twice.")
    if isinstance(variables, Mapping):
        check_binary(Variable(name, tuple(states)) for name, states in variables.items())
    if isinstance(ask, Network):
        check_binary(ask[name].variable for name in names)
    return names


def _warn(found: Recovery) -> None:
    if found.unresolved:
        message = (
            f"The budget ran out with the parents of {len(found.unresolved)} variables unknown; see "
            "`unresolved`. Raise it, and pass this result's `answers` to go on."
        )
        warnings.warn(message, NatjaxWarning, stacklevel=3)
    if failed := found.evidence.index[found.evidence["p_value"] < LEVEL**2].tolist():
        message = (
            f"The answers about {', '.join(map(repr, failed[:10]))} do not fit rank 2, so arcs may be wrong; "
            "see `evidence`. If the answers are estimates, check that draws= says how noisy they are."
        )
        warnings.warn(message, NatjaxWarning, stacklevel=3)
