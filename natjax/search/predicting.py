"""The network that predicts validation rows best.

Searches at falling penalties, wide NATs and deep tables all offer families, and under one order of the
variables each child can take whichever predicts it best.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from natjax.data import GAP, Dataset, encode_for
from natjax.data.records import distinct, tally
from natjax.errors import DataError, OptionError
from natjax.models import LocalModel
from natjax.models.learning import Fit, Learner
from natjax.models.nat import wide
from natjax.models.nat.fitting import NATLearner
from natjax.models.table_learner import TableLearner
from natjax.search.dag import Dag
from natjax.search.deep import deep_table
from natjax.search.escape import merge
from natjax.search.families import Family
from natjax.search.routes import Job
from natjax.search.run import Search

_PENALTIES = 0.6, 0.35
"""Multiples of the job's penalty, tried for as long as they help."""
_SMOOTHINGS = 0.25, 4
_DEEP_CANDIDATES = 24
_POOLING = 1.0
"""The weight of a source's mean advantage beside a family's own, which alone is noisy."""

Source = Sequence[Family | None]
"""A family for each variable, or none. Its length is its loss on the validation rows."""


def split(data: Dataset, validation: Any, seed: int) -> tuple[Dataset, Dataset]:
    """The rows to fit and the rows to judge by. A state that only the latter hold counts there as a gap."""
    if not isinstance(validation, Real):
        held = encode_for(data.variables, validation, unknown="missing")
        if unseen := [
            v.name for v, codes in zip(data.variables, held.codes.T, strict=True) if (codes == GAP).all()
        ]:
            raise DataError(f"The validation rows hold no known state of {unseen[0]!r}.")
        return data, held
    count = round(float(validation) * len(data))
    if not 0 < count < len(data):
        raise OptionError(
            f"validation={validation!r} must be rows, or a share that splits the {len(data):,} rows in two."
        )
    is_held = np.random.default_rng(seed).permutation(len(data)) < count
    return data.take(~is_held), data.take(is_held)


def best_predictor(job: Job, validation: Dataset) -> list[Family]:
    families = job.shortest()
    contest = _Contest(job, job.completed(job.data, families), job.completed(validation, families))
    return contest.run(families)


class _Contest:
    def __init__(self, job: Job, data: Dataset, validation: Dataset) -> None:
        self.job, self.data, self.validation = job, distinct(data), distinct(validation)

    def run(self, shortest: Sequence[Family]) -> list[Family]:
        search = self.job.prepared(self.data)
        paths = self.paths(shortest)
        best = Dag(min(paths, key=_total))
        self.job.watch("validating", best.families)
        sources = [*paths, *self.smoothed(best.families)]
        by_frequency = list(wide.frequency_order(self.data))
        for order in dict.fromkeys([_topological(best, by_frequency), tuple(by_frequency)]):
            rank = np.argsort(order)
            allowed = search.climber.constraints.allowed & (rank < rank[:, None])
            rivals = [*sources, *self.wide(search, order, allowed), *self.deep(search, best, allowed)]
            if winners := _winners(rivals, search, rank):
                merge(best, winners, search.climber.constraints)
            self.job.watch("validating", best.families)
        return best.families

    def paths(self, families: Sequence[Family]) -> list[list[Family]]:
        found = [self.judged(families)]
        for scale in _PENALTIES:
            job = self.job.with_settings(penalty=self.job.settings.penalty * scale, effort=0)
            families = job.search(self.data, families)
            found.append(self.judged(families))
            if _total(found[-1]) > _total(found[-2]):
                break
        return found

    def smoothed(self, families: Sequence[Family]) -> Iterator[list[Family]]:
        for scale in _SMOOTHINGS:
            job = self.job.with_settings(smoothing=self.job.settings.smoothing * scale)
            yield self.judged(job.families(self.data).refit(families))

    def wide(self, search: Search, order: Sequence[int], allowed: np.ndarray) -> Iterator[Source]:
        if self._may_use(search, NATLearner()):
            most = int(min(search.climber.constraints.max_parents, len(order)))
            found = self.job.journal.remember(
                lambda: wide.best_predictors(
                    self.data, self.validation, order=order, allowed=allowed.T, max_parents=most
                )
            )
            yield [f and self.entry(child, f[0], NATLearner(), f[1], f[2]) for child, f in enumerate(found)]

    def deep(self, search: Search, best: Dag, allowed: np.ndarray) -> Iterator[Source]:
        def table(child: int) -> tuple:
            merit = np.where(best.arc[child], np.inf, search.climber.surveyor.information[child])
            ranked = [
                parent for parent in np.argsort(-merit, kind="stable").tolist() if allowed[child, parent]
            ]
            return deep_table(
                self.data, child, ranked[:_DEEP_CANDIDATES], search.climber.constraints.max_parents
            )

        if self._may_use(search, TableLearner()):
            found = self.job.journal.remember(lambda: [table(child) for child in range(len(allowed))])
            yield [
                self.entry(child, parents, TableLearner(), model)
                for child, (parents, model) in enumerate(found)
            ]

    def judged(self, families: Sequence[Family]) -> list[Family]:
        return [self.entry(f.child, f.parents, f.winner, f.model) for f in families if f.winner]

    def entry(
        self,
        child: int,
        parents: Sequence[int],
        learner: Learner,
        model: LocalModel,
        loss: float | None = None,
    ) -> Family:
        if loss is None:
            loss = model.log_loss(tally(self.validation, child, parents))
        return replace(Family.of(child, tuple(parents), learner, Fit(model, loss)), length=loss)

    def _may_use(self, search: Search, learner: Learner) -> bool:
        families = search.families
        return (
            learner in families.learners and families.objective.is_likelihood and self.job.method != "paper"
        )


def _total(families: Sequence[Family]) -> float:
    return sum(family.length for family in families)


def _topological(dag: Dag, preferred: list[int]) -> tuple[int, ...]:
    import networkx as nx

    graph = nx.DiGraph((parent, f.child) for f in dag.families for parent in f.parents)
    graph.add_nodes_from(range(len(preferred)))
    return tuple(nx.lexicographical_topological_sort(graph, np.argsort(preferred).__getitem__))


def _winners(sources: Sequence[Source], search: Search, rank: np.ndarray) -> list[Family] | None:
    """Each variable's best family among those that the order and the constraints allow, if each has one."""

    def loss(family: Family | None) -> float:
        if family is None or (rank[list(family.parents)] > rank[family.child]).any():
            return np.inf
        return family.length if search.climber.constraints.permits(family.child, family.parents) else np.inf

    losses = np.array([[loss(family) for family in source] for source in sources])
    if np.isinf(losses.min(axis=0)).any():
        return None
    regrets = np.ma.masked_invalid(losses - losses.min(axis=0)).mean(axis=1).filled(0)
    chosen = (losses + _POOLING * regrets[:, None]).argmin(axis=0)
    return [family for child, source in enumerate(chosen) if (family := sources[source][child])]
