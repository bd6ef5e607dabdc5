"""Fitting full tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from natjax.limits import MAX_TABLE_ENTRIES
from natjax.models.learning import Fit, Learner, Objective, Task
from natjax.models.table import Table
from natjax.solvers.batching import bucket, pad, run_batched
from natjax.solvers.descent import descend
from natjax.solvers.losses import Loss


@dataclass(frozen=True)
class TableLearner(Learner):
    """Relative frequencies for the likelihood, and descent from there for any other loss."""

    compact = False
    most_parents: float = math.inf

    def least_parameters(self, shape: Sequence[int]) -> int | None:
        entries = math.prod(shape)
        return (
            entries - entries // shape[-1]
            if entries <= MAX_TABLE_ENTRIES and len(shape) <= self.most_parents + 1
            else None
        )

    def fit(self, tasks: Sequence[Task], objective: Objective) -> list[Fit | None]:
        priors = [np.full(task.shape[-1], objective.smoothing / task.shape[-1]) for task in tasks]
        if objective.is_likelihood:
            fitted = [
                (task.records.counts + p, task.records.least_loss())
                for task, p in zip(tasks, priors, strict=True)
            ]
        else:
            cases = [_padded(task.records.counts, prior) for task, prior in zip(tasks, priors, strict=True)]
            fitted = run_batched(_minimise, cases, objective.loss, objective.optimizer)
        return [
            Fit(_table(task, rows), float(loss)) for task, (rows, loss) in zip(tasks, fitted, strict=True)
        ]


def _table(task: Task, rows: Float[np.ndarray, "records states"]) -> Table:
    """The table proportional to `rows` at the records, and uniform at configurations that never occur."""
    parents, shape = task.records.parents, task.shape
    values = np.ones(shape)
    values[tuple(parents.T)] = rows[: len(parents)] if len(shape) > 1 else rows[0] if len(parents) else 1
    return Table(values / values.sum(axis=-1, keepdims=True))


def _padded(counts: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return pad(counts, [bucket(len(counts), 16, 4), len(prior)]), prior.astype(np.float32)


def _minimise(case: tuple[Array, Array], loss: Loss, optimizer: optax.GradientTransformation | None) -> tuple:
    counts, prior = case

    def cost(logits: Array) -> Array:
        return loss(jax.nn.softmax(logits), counts) - (prior * jax.nn.log_softmax(logits)).sum()

    probs = jax.nn.softmax(descend(cost, jnp.log(counts + prior + 1e-6), optimizer))
    return probs, loss(probs, counts)
