"""Run a function written for one case over many, with few compilations."""

from collections.abc import Callable, Generator, Hashable, Sequence
from functools import cache
from typing import Any, TypeVar

import jax
import numpy as np

Result = TypeVar("Result")


def bucket(size: int, least: int = 1, ratio: int = 2) -> int:
    """The first of `least`, `least * ratio`, ... that holds `size`."""
    while least < size:
        least *= ratio
    return least


def pad(array: np.ndarray, shape: Sequence[int], fill: float = 0, dtype: Any = np.float32) -> np.ndarray:
    """`array` in the leading corner of a larger one."""
    padded = np.full(shape, fill, dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def run_batched(
    kernel: Callable[..., Any], cases: Sequence[Any], *static: Hashable, shared: tuple = ()
) -> list[Any]:
    """`kernel(case, *shared, *static)` for each case, as NumPy arrays.

    A case is a pytree of NumPy arrays, and `shared` holds arrays that are on the device already. Each
    shape of case compiles once, so pad the cases to a few shapes with `bucket`.
    """
    compiled = _compiled(kernel, static)
    pending = [compiled(case, *shared) for case in cases]
    return [jax.tree.map(np.asarray, result) for result in pending]


def run_together(kernel: Callable[..., Any], jobs: Sequence[Generator[list, list, Result]]) -> list[Result]:
    """What each job returns. A job yields cases and is sent their results, and all the jobs share batches."""
    finished: dict[int, Result] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(jobs)))
    while replies:
        asked = {}
        for job, reply in replies.items():
            try:
                asked[job] = jobs[job].send(reply)
            except StopIteration as stop:
                finished[job] = stop.value
        results = iter(run_batched(kernel, [case for cases in asked.values() for case in cases]))
        replies = {job: [next(results) for _ in cases] for job, cases in asked.items()}
    return [finished[job] for job in range(len(jobs))]


@cache
def _compiled(kernel: Callable[..., Any], static: tuple[Hashable, ...]) -> Callable[..., Any]:
    return jax.jit(lambda case, *shared: kernel(case, *shared, *static))
