"""From data, with gaps or without, to families: by search, or for a given graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from natjax.data import GAP, Dataset
from natjax.data.records import distinct
from natjax.graphs import Graph
from natjax.models.nat.fitting import CompressingLearner, NATLearner
from natjax.search.code import Code, code_for
from natjax.search.constraints import Constraints
from natjax.search.families import Families, Family, Request
from natjax.search.gaps import Completer
from natjax.search.run import Search, Watcher, fitted
from natjax.search.settings import Settings

PAPER_LINKS = 2
"""The links per variable that Xiang and Wang recommend evaluating."""
_STRUCTURAL_STEPS = 3
_MOST_EXACT_STEPS, _DRAWN_STEPS = 50, 3

Step = Callable[[Dataset, Sequence[Family] | None], list[Family]]
"""Families for complete data, given those of the step before."""


@dataclass(frozen=True)
class Job:
    data: Dataset
    settings: Settings
    constraints: Constraints
    method: str
    max_links: float | None
    seed: int
    watch: Watcher

    def shortest(self) -> list[Family]:
        """The families of the shortest description found."""
        rough = replace(self, settings=replace(self.settings, effort=0))
        return with_gaps(self.data, self.settings, self.seed, [rough.search] * _STRUCTURAL_STEPS, self.search)

    def search(self, data: Dataset, earlier: Sequence[Family] | None) -> list[Family]:
        is_paper, settings = self.method == "paper", self.settings
        if is_paper:
            kinds = [CompressingLearner() if k == NATLearner() else k for k in settings.learners]
            settings = replace(settings, learners=tuple(kinds))
        code = code_for(self.method, self.data.total, len(data.variables), settings.penalty)
        search = Search(data, code, settings, self.constraints, self.watch)
        search.start(earlier)
        if self.max_links is not None or is_paper:
            search.limit_links(PAPER_LINKS if self.max_links is None else self.max_links)
        if is_paper:
            search.follow_the_paper()
            return search.dag.families
        search.climb()
        if settings.effort:
            search.escape()
            search.polish()
        return search.dag.families


def fit_graph(
    data: Dataset, parents: Sequence[tuple[int, ...]], settings: Settings, seed: int
) -> list[Family]:
    """The shortest model for each of the given families."""

    def choose(whole: Dataset, earlier: Sequence[Family] | None) -> list[Family]:
        requests = [Request(child, group, earlier and earlier[child]) for child, group in enumerate(parents)]
        return fitted(_families(whole, settings), requests, thorough=settings.effort > 0)

    return with_gaps(data, settings, seed, [choose] * _STRUCTURAL_STEPS, choose)


def fit_numbers(data: Dataset, like: Sequence[Family], settings: Settings, seed: int) -> list[Family]:
    """Families like these in all but their parameters."""
    return with_gaps(data, settings, seed, [], lambda whole, _: _families(whole, settings).refit(like))


def with_gaps(
    data: Dataset, settings: Settings, seed: int, early: Sequence[Step], last: Step
) -> list[Family]:
    """`last` on complete data. With gaps, structural EM: all the steps, and then the parameters alone."""
    if data.codes.min() > GAP:
        return last(distinct(data), None)
    completer, families = Completer(data, seed), None
    whole = completer.independent()
    for step in *early, last:
        families = step(whole, families)
        whole = completer.complete(*_parts(data, families))
    assert families is not None
    for _ in range(_MOST_EXACT_STEPS if completer.is_exact else _DRAWN_STEPS):
        before, families = families, _families(whole, settings).refit(families)
        if (
            np.abs([new.length - old.length for new, old in zip(families, before, strict=True)]).max()
            < 1e-6 * data.total
        ):
            break
        whole = completer.complete(*_parts(data, families))
    return families


def _families(data: Dataset, settings: Settings) -> Families:
    code = Code(data.total, len(data.variables), settings.penalty)
    return Families(data, settings.learners, settings.objective(code), code)


def _parts(data: Dataset, families: Sequence[Family]) -> tuple[Graph, list]:
    return Graph(data.sizes, tuple(f.parents for f in families)), [family.model for family in families]
