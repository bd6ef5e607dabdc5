"""Every family that the search has considered, with its best fit of each kind."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float

from natjax.data import Dataset
from natjax.data.records import Records, tally
from natjax.models import LocalModel
from natjax.models.learning import Fit, Learner, Objective, Task
from natjax.search.code import Code
from natjax.search.journal import Journal

_CLOSE = 3.0
"""Nats. A compact model further behind another is not polished."""

Key: TypeAlias = tuple[int, tuple[int, ...]]


@dataclass(eq=False)
class Family:
    """A child and its parents, in rising order. Lengths are in nats, and only ever fall."""

    child: int
    parents: tuple[int, ...]
    fits: dict[Learner, Fit] = field(default_factory=dict)
    bounds: dict[Learner, float] = field(default_factory=dict)
    """For each learner that has no fit yet, a length that it cannot beat."""
    length: float = math.inf
    winner: Learner | None = None
    polished: bool = False
    failures: int = 0
    """How many promising parents have turned out not to pay."""
    near: Float[np.ndarray, " variables"] = field(default_factory=lambda: np.empty(0))
    """The length expected were each variable added as a parent, or removed. Empty until it is surveyed."""

    @classmethod
    def of(cls, child: int, parents: tuple[int, ...], learner: Learner, fit: Fit) -> "Family":
        """A family from outside the search, to serve as a warm start."""
        return cls(child, parents, {learner: fit}, winner=learner)

    @property
    def fit(self) -> Fit:
        assert self.winner is not None
        return self.fits[self.winner]

    @property
    def model(self) -> LocalModel:
        return self.fit.model

    @property
    def bound(self) -> float:
        """The least that the length could become by asking the remaining learners."""
        return min([self.length, *self.bounds.values()])

    def toggled(self, parent: int) -> tuple[int, ...]:
        return tuple(sorted({parent}.symmetric_difference(self.parents)))


class Request(NamedTuple):
    child: int
    parents: tuple[int, ...]
    like: Family | None = None
    """A family of the same child whose fits serve as warm starts."""
    ceiling: float = math.inf
    """A length above this is of no interest."""


class Families:
    """Fits families on demand, in batches, and remembers them, so that the search cannot cycle."""

    def __init__(
        self, data: Dataset, learners: Sequence[Learner], objective: Objective, code: Code, journal: Journal
    ) -> None:
        self.journal = journal
        self.data, self.learners, self.objective, self.code = data, learners, objective, code
        self.known: dict[Key, Family] = {}

    def evaluate(self, requests: Sequence[Request], thorough: bool = False) -> list[Family]:
        """The families, each fitted by every learner that could bring it under its ceiling."""
        records: dict[Family, Records] = {}
        self._meet({r[:2]: r.like for r in requests if r[:2] not in self.known}, records, thorough)
        found = [self.known[request[:2]] for request in requests]
        # A table larger than the data is tried last, when a compact model has nearly always ruled it out.
        for most in self.data.total, math.inf:
            for learner in self.learners:
                asked = {
                    family: request
                    for family, request in zip(found, requests, strict=True)
                    if family.bounds.get(learner, math.inf) < min(request.ceiling, family.length)
                    and (learner.least_parameters(self.shape(family)) or 0) <= most
                }
                self._fit(learner, asked, records, thorough)
        return found

    def refit(self, families: Sequence[Family]) -> list[Family]:
        """New families, with the same kinds and structures as these but fitted to this data."""
        found = [Family(family.child, family.parents) for family in families]
        for learner in dict.fromkeys(family.winner for family in families if family.winner):
            pairs = zip(found, families, strict=True)
            asked = {new: Request(old.child, old.parents, old) for new, old in pairs if old.winner == learner}
            self._fit(learner, asked, {}, thorough=True, keep=True)
        return found

    def reprice(self, code: Code) -> None:
        """Change to a code in which an arc has another cost."""
        change, self.code = code.graph(1) - self.code.graph(1), code
        for family in self.known.values() if change else ():
            shift = change * len(family.parents)
            family.bounds = {learner: bound + shift for learner, bound in family.bounds.items()}
            fits, family.fits, family.length = family.fits, {}, math.inf
            for learner, fit in fits.items():
                self.offer(family, learner, fit)
            if len(family.near):
                family.near += shift + change
                family.near[list(family.parents)] -= 2 * change

    def polish(self, families: Iterable[Family], is_allowed: Callable[[], bool]) -> None:
        """Fit each kind of compact model thoroughly. Undone unless the result is allowed."""
        families = [family for family in families if not family.polished]
        records: dict[Family, Records] = {}
        before = [(dict(family.fits), family.length, family.winner) for family in families]
        # The kinds that the search has not tried go first, and may put the one it has out of the running.
        for learner in reversed(self.learners):
            asked = {
                f: Request(f.child, f.parents, f) for f in families if self._is_in_the_running(f, learner)
            }
            self._fit(learner, asked, records, thorough=True)
        is_kept = not families or is_allowed()
        for family, old in zip(families, before, strict=True):
            family.polished = True
            if not is_kept:
                family.fits, family.length, family.winner = old

    def offer(self, family: Family, learner: Learner, fit: Fit) -> None:
        """Keep a fit if it is the learner's best for the family."""
        family.bounds.pop(learner, None)
        if learner not in family.fits or self.length(fit) < self.length(family.fits[learner]):
            family.fits[learner] = fit
            if self.length(fit) < family.length:
                family.length, family.winner = self.length(fit), learner

    def length(self, fit: Fit) -> float:
        return fit.loss + sum(self.code.parts(fit.model))

    def contenders(self, like: Family | None, shape: Sequence[int]) -> list[Learner]:
        """Tables, and one compact kind: that of a like family, or else the first. `polish` tries all."""
        compact = [learner for learner in self.learners if learner.compact]
        compact.sort(key=lambda learner: like is None or learner != like.winner)
        able = (learner for learner in compact if self.least_price(learner, shape) < math.inf)
        return [learner for learner in self.learners if not learner.compact] + list(islice(able, 1))

    def least_price(self, learner: Learner, shape: Sequence[int]) -> float:
        """The least that the arcs and the model of a family can cost."""
        parameters = learner.least_parameters(shape)
        if parameters is None or (learner.compact and len(shape) < 3):
            return math.inf
        return self.code.price(parameters, 0) + self.code.graph(len(shape) - 1)

    def shape(self, family: Family) -> tuple[int, ...]:
        return tuple(self.data.sizes[variable] for variable in (*family.parents, family.child))

    def _is_in_the_running(self, family: Family, learner: Learner) -> bool:
        if not learner.compact or self.least_price(learner, self.shape(family)) >= family.length:
            return False
        has_rival = learner in family.fits and family.winner is not None and family.winner.compact
        return not has_rival or self.length(family.fits[learner]) < family.length + _CLOSE

    def _meet(self, keys: dict[Key, Family | None], records: dict[Family, Records], thorough: bool) -> None:
        """Enter new families, with the bounds that their full tables give."""
        new = [Family(*key) for key in keys]
        least = [-math.inf] * len(new)
        if new and self.objective.is_likelihood:
            least = self.journal.remember(lambda: [self._records(f, records).least_loss() for f in new])
        for (key, like), family, loss in zip(keys.items(), new, least, strict=True):
            shape = self.shape(family)
            learners = self.learners if thorough else self.contenders(like, shape)
            prices = {learner: self.least_price(learner, shape) for learner in learners}
            family.bounds = {learner: loss + price for learner, price in prices.items() if price < math.inf}
            self.known[key] = family

    def _records(self, family: Family, records: dict[Family, Records]) -> Records:
        if family not in records:
            records[family] = tally(self.data, family.child, family.parents)
        return records[family]

    def _fit(
        self,
        learner: Learner,
        asked: dict[Family, Request],
        records: dict[Family, Records],
        thorough: bool,
        keep: bool = False,
    ) -> None:
        def task(family: Family, request: Request) -> Task:
            variables = tuple(self.data.variables[v] for v in (*family.parents, family.child))
            ceiling = min(request.ceiling, family.length) - self.code.graph(len(family.parents))
            task = Task(variables, self._records(family, records), ceiling, thorough=thorough, keep=keep)
            if (like := request.like) is None or learner not in like.fits:
                return task
            kept = tuple(like.parents.index(p) if p in like.parents else None for p in family.parents)
            return task._replace(start=like.fits[learner].model, kept=kept)

        if not asked:
            return
        fits = self.journal.fits(lambda: learner.fit([task(*pair) for pair in asked.items()], self.objective))
        for (family, request), fit in zip(asked.items(), fits, strict=True):
            if fit is not None:
                self.offer(family, learner, fit)
            elif learner in family.bounds:
                family.bounds[learner] = min(request.ceiling, family.length)
