"""One search on complete data, from a start to a network."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from natjax.data import Dataset
from natjax.errors import LimitError, OptionError
from natjax.network import Network, Node
from natjax.search.climb import LEAST_GAIN, Climber
from natjax.search.code import PaperCode
from natjax.search.constraints import Constraints
from natjax.search.counting import Counter
from natjax.search.dag import Dag
from natjax.search.escape import all_children, escape, hidden_colliders, hidden_roots, merge, uproot
from natjax.search.families import Families, Family, Request
from natjax.search.survey import Surveyor

Watcher = Callable[[str, Sequence[Family]], None]


class Search:
    """`watch` is told the stage and the best families after every round."""

    def __init__(self, families: Families, constraints: Constraints, watch: Watcher) -> None:
        self.families, self.watch, self.stage = families, watch, "climbing"
        self.climber = Climber(Surveyor(families, Counter(families.data)), constraints, self._report)

    def start(self, earlier: Sequence[Family] | None = None) -> None:
        """From the required arcs, or from the families of a search on other data or with other prices."""
        constraints = self.climber.constraints
        requests = [Request(child, parents) for child, parents in enumerate(constraints.required)]
        if earlier is not None:
            requests = [Request(family.child, tuple(sorted(family.parents)), family) for family in earlier]
        self.dag = Dag(fitted(self.families, requests))
        if broken := [option for option, check in constraints.checks.items() if not check(self.dag)]:
            if earlier is not None:
                return self.start()
            raise OptionError(f"{broken[0]} is too small even for a network of the required arcs alone.")
        return self._report()

    def limit_links(self, per_variable: float) -> None:
        """Allow arcs only between the pairs of variables with the most mutual information."""
        count = round(per_variable * len(self.families.data.variables))
        information = self.climber.surveyor.information
        self.climber.constraints = self.climber.constraints.keeping_links(information, count)

    def climb(self) -> None:
        self.stage = "climbing"
        self.climber.climb(self.dag)
        self.climber.surveyor.forget_all_but(self.dag.families)
        self._report()

    def polish(self) -> None:
        """Fit each family thoroughly, and climb on from there."""
        for turn in range(3):
            self.stage = "polishing"
            self.families.polish(self.dag.families, lambda: self.climber.constraints.admits(self.dag))
            if turn == 0:
                self.climber.surveyor.look_again(self.dag.families)
            self.climb()

    def escape(self) -> None:
        """Turn round the arcs that look wrong; with more effort, all the arcs out of each variable."""
        self.stage, dag, climber = "escaping", self.dag, self.climber
        tried: set[Family] = set()
        for _ in range(3):
            roots = [
                v for v in hidden_roots(dag, climber.surveyor.information) if dag.families[v] not in tried
            ]
            tried.update(dag.families[root] for root in roots)
            if roots:
                uproot(dag, climber, roots)
        escape(dag, climber, hidden_colliders(dag, climber.surveyor.information, self.families.data))
        for _ in range(int(self.families.objective.effort) - 1):
            before = dag.length
            escape(dag, climber, all_children(dag))
            if dag.length > before - LEAST_GAIN:
                break

    def adopt(self, families: Sequence[Family]) -> None:
        """Take whichever parts of another search's network are shorter. It ends this search."""
        merge(self.dag, families, self.climber.constraints)
        self._report()

    def follow_the_paper(self) -> None:
        """One best move a round, found by exact bounds, with an arc's cost following the leaks."""
        shortest = self.dag.length

        def recount(dag: Dag) -> bool:
            nonlocal shortest
            assert isinstance(self.families.code, PaperCode)
            code = self.families.code.counting(family.model for family in dag.families)
            length = sum(f.fit.loss + sum(code.parts(f.model)) for f in dag.families)
            if length < shortest:
                shortest = length
                self.families.reprice(code)
            return length == shortest

        constraints = self.climber.constraints
        self.climber.constraints = replace(constraints, checks=constraints.checks | {"method": recount})
        self.climber.one_at_a_time = self.climber.surveyor.bounds_only = True
        self.climb()

    def _report(self) -> None:
        self.watch(self.stage, self.dag.families)


def fitted(families: Families, requests: Sequence[Request], thorough: bool = False) -> list[Family]:
    """The families, or a `LimitError` that names one which no kind of model can hold."""
    found = families.evaluate(requests, thorough)
    for family in found:
        if family.winner is None:
            name = families.data.variables[family.child].name
            if family.fits:
                raise OptionError(f"The loss is not a finite number for the family of {name!r}.")
            raise LimitError(
                f"{name!r} has {len(family.parents)} parents, and its family is too large for the kinds of "
                'model allowed. Add "nat" to models=, or give it fewer parents or states.'
            )
    return found


def network_of(data: Dataset, families: Sequence[Family]) -> Network:
    variables = data.variables
    return Network(
        Node.of(variables[f.child], [variables[p].name for p in f.parents], f.model) for f in families
    )
