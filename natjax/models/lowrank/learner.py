"""Propose and fit low-rank families."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.special import xlogy

from natjax.errors import OptionError
from natjax.models.learning import Fit, Learner, Objective, Task
from natjax.models.lowrank import fitting, terms
from natjax.models.lowrank.fitting import Descent, Problem
from natjax.models.lowrank.model import LowRank
from natjax.solvers.batching import bucket, pad, run_batched

MAX_ROWS = 512
"""The most rows that the tables of a fitted sum have between them; a fit is cubic in this."""

_WORTH_COMPILING = 1000
"""Fits of one shape that take about as long in NumPy as compiling their batch does."""


class _Layout(NamedTuple):
    """The terms of a full sum of some rank, and where their rows lie in one stack."""

    scopes: list[terms.Scope]
    strides: Int[np.ndarray, "parents terms"]
    starts: Int[np.ndarray, " terms"]
    members: Float[np.ndarray, "rows terms"]
    parameters: int


@dataclass(frozen=True)
class LowRankLearner(Learner):
    """Fits the mixture of all tables over `rank - 1` of the parents. The fit is convex, so needs no start."""

    rank: int = 2

    def __post_init__(self) -> None:
        if not isinstance(self.rank, int) or self.rank < 2:
            raise OptionError(f"rank={self.rank!r} must be a whole number, 2 or more.")

    def least_parameters(self, shape: Sequence[int]) -> int | None:
        layout = _layout(tuple(shape), self.rank)
        return None if layout is None else layout.parameters

    def fit(self, tasks: Sequence[Task], objective: Objective) -> list[Fit | None]:
        posed = {i: _pose(task, self.rank, objective) for i, task in enumerate(tasks)}
        hopeful = {i: family for i, family in posed.items() if family is not None}
        families = list(hopeful.values())
        masses = _most_likely([family.problem() for family in families])
        if objective.is_likelihood:
            fits = [family.likelihood_fit(found) for family, found in zip(families, masses, strict=True)]
        else:
            fits = _descend(families, masses, objective)
        kept = {
            i: fit for i, fit in zip(hopeful, fits, strict=True) if objective.length(fit) <= tasks[i].ceiling
        }
        return [kept.get(i) for i in range(len(tasks))]


class _Family(NamedTuple):
    """A task, laid out for fitting."""

    task: Task
    layout: _Layout
    design: Float[np.ndarray, "records rows"]
    smoothing: float

    @property
    def imagined(self) -> Float[np.ndarray, "records states"]:
        """The smoothing: as many imaginary rows as a table with as many parameters would get."""
        records, states = self.task.records.counts.shape
        distributions = min(records, self.layout.parameters / (states - 1))
        return np.full((records, states), self.smoothing * distributions / (records * states))

    @property
    def floor(self) -> float:
        """The uniform share that keeps unseen configurations above 0, for a tenth of an imaginary row."""
        return self.smoothing / (self.smoothing + 10 * self.task.records.counts.sum())

    def problem(self) -> Problem:
        counts = self.task.records.counts
        tolerance = min(1e-8 if self.task.thorough else 1e-3, 0.5 / counts.sum())
        return Problem(self.design, counts + self.imagined, self.layout.members, np.float64(tolerance))

    def likelihood_fit(self, masses: np.ndarray) -> Fit:
        masses = fitting.with_floor(masses, self.floor, np.ones_like(masses))
        return Fit(self.model(masses), -float(xlogy(self.task.records.counts, self.design @ masses).sum()))

    def descent(self, masses: np.ndarray) -> Descent:
        """Starts a little inside the likeliest masses, since a logit on the boundary has no gradient."""
        records, rows = bucket(len(self.design), 64, 8), bucket(len(masses), 16, 4)
        states = bucket(masses.shape[1], 4, 4)
        start = fitting.with_floor(masses + 1e-4 / len(masses), 1e-3, np.ones_like(masses))
        return Descent(
            pad(self.design, (records, rows)),
            pad(self.task.records.counts, (records, states)),
            pad(self.imagined, (records, states)),
            pad(self.layout.members, (rows, rows)),
            pad(start, (rows, states)),
            np.float32(self.floor),
        )

    def model(self, masses: np.ndarray) -> LowRank:
        shape, scopes = self.task.shape, self.layout.scopes
        parts = np.split(masses[: self.design.shape[1], : shape[-1]].astype(float), self.layout.starts[1:])
        shaped = [
            part.reshape(*(shape[p] for p in scope), -1) for scope, part in zip(scopes, parts, strict=True)
        ]
        return LowRank(*terms.normalised(shaped), scopes=scopes)


@lru_cache(maxsize=1024)
def _layout(shape: tuple[int, ...], rank: int) -> _Layout | None:
    """None where the sum would be a full table, or past `MAX_ROWS`."""
    parents = len(shape) - 1
    if parents < rank or shape[-1] < 2 or math.comb(parents, rank - 1) > MAX_ROWS:
        return None
    scopes = list(combinations(range(parents), rank - 1))
    rows = [math.prod(shape[parent] for parent in scope) for scope in scopes]
    if sum(rows) > MAX_ROWS:
        return None
    strides = np.stack(
        [terms.row_index(scope, shape, np.eye(parents, dtype=int)) for scope in scopes], axis=1
    )
    members = np.repeat(np.eye(len(scopes)), rows, axis=0)
    return _Layout(scopes, strides, np.cumsum(rows) - rows, members, terms.dimension(scopes, shape))


def _pose(task: Task, rank: int, objective: Objective) -> _Family | None:
    """The task laid out, or None if it has no hope of passing under its ceiling."""
    layout, (parents, counts) = _layout(task.shape, rank), task.records
    if layout is None or not counts.any():
        return None
    allowed = task.ceiling - objective.price(layout.parameters, 0.0)
    screened = objective.is_likelihood and allowed < math.inf
    if screened and (allowed := allowed - task.records.least_loss()) < 0:
        return None
    design = np.zeros((len(counts), len(layout.members)))
    design[np.arange(len(counts))[:, None], parents @ layout.strides + layout.starts] = 1
    if screened and fitting.is_hopeless(design, counts, allowed):
        return None
    return _Family(task, layout, design, objective.smoothing)


def _most_likely(problems: Sequence[Problem]) -> list[np.ndarray]:
    """Each problem's masses: in compiled batches for the shapes that are common, and in NumPy otherwise."""
    shapes = [(bucket(len(p.counts), 16, 4), p.counts.shape[1], p.terms.shape) for p in problems]
    tally = Counter(shapes)
    common = [i for i, shape in enumerate(shapes) if tally[shape] >= _WORTH_COMPILING]
    with jax.enable_x64(True):
        batched = run_batched(fitting.most_likely, [_padded(problems[i], shapes[i][0]) for i in common])
    found = dict(zip(common, batched, strict=True))
    return [(found.get(i) or fitting.most_likely(problem))[0] for i, problem in enumerate(problems)]


def _padded(problem: Problem, records: int) -> Problem:
    """The same problem, with its records repeated at a count of 0."""
    design, counts = problem.design, problem.counts
    return problem._replace(
        design=np.resize(design, (records, design.shape[1])),
        counts=pad(counts, (records, counts.shape[1]), dtype=float),
    )


def _descend(families: Sequence[_Family], starts: Sequence[np.ndarray], objective: Objective) -> list[Fit]:
    cases = [family.descent(start) for family, start in zip(families, starts, strict=True)]
    results = run_batched(fitting.least_loss, cases, objective.loss, objective.optimizer)
    return [Fit(f.model(masses), float(loss)) for f, (masses, loss) in zip(families, results, strict=True)]
