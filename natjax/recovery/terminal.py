"""The terminal test: given all the others, a variable with no children is affine in its parents."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import chdtrc, chdtri

from natjax.data import Name
from natjax.recovery.black_box import Answered, Question
from natjax.recovery.fourier import degree_two_design, signs_of, term_mask
from natjax.recovery.l1 import L1Solution

LEVEL = 1e-4
"""The chance that noise alone fails a terminal variable, and that it gives one a false parent."""

_EXACT_NOISE = 1e-6  # An exact black box may work in single precision.


class Evidence(NamedTuple):
    """What the answers to one question show."""

    question: Question
    queries: int
    slopes: dict[Name, float]
    """The change in the target's probability with each input that has an effect."""
    p_value: float
    """The chance of answers so far from affine, were the target terminal and of rank 2."""
    misfit: float
    """The root-mean-square residual of the affine fit, beyond the noise."""
    l1: L1Solution

    @property
    def terminal(self) -> bool:
        return self.p_value > LEVEL

    @property
    def pair_term(self) -> float:
        """The largest Fourier coefficient of degree 2 in the L1 solution."""
        return float(abs(self.l1.coefficients[1 + len(self.question.given) :]).max(initial=0))


class _Affine(NamedTuple):
    """A weighted least-squares fit. Residuals are in standard deviations of the noise."""

    support: Bool[np.ndarray, " width"]
    coefficients: Float[np.ndarray, " support"]
    weights: Float[np.ndarray, " queries"]
    residuals: Float[np.ndarray, " queries"]
    scores: Float[np.ndarray, " width"]
    """For each column, the squared t-statistic that it has, or would have, in the fit."""


def noise_variance(probs: np.ndarray, draws: int | None) -> np.ndarray:
    """The variance of each answer. The floor allows for an estimated probability that is near 0 or 1."""
    if draws is None:
        return np.full(len(probs), _EXACT_NOISE**2)
    return np.maximum(probs * (1 - probs), 1 / (draws + 3)) / draws + _EXACT_NOISE**2


def noise_radius(values: np.ndarray, draws: int | None) -> float:
    """The eps of the L1 problem: a length that the noise passes with probability `LEVEL`."""
    variance = noise_variance(values, draws)
    freedom = variance.sum() ** 2 / (variance**2).sum()
    return math.sqrt(variance.sum() * chdtri(freedom, LEVEL) / freedom)


def examine(question: Question, answered: Answered, l1: L1Solution, draws: int | None) -> Evidence:
    """Refit the degree-1 terms that L1 chose, free of its shrinkage, and test what they leave unexplained."""
    signs, values = signs_of(answered.rows).astype(float), answered.values
    for start in _starts(l1, signs.shape, math.sqrt(noise_variance(values, draws).mean() / len(values))):
        fit = _stepwise(signs, values, start, draws)
        if (p_value := _p_value(signs, fit)) > LEVEL:
            break
    if p_value <= LEVEL and start.all() and len(values) <= 3 * len(start):
        # A few queries can leave a true parent insignificant, so judge by the fit that drops none.
        p_value = _p_value(signs, _regress(signs, values, start, noise_variance(values, draws) ** -0.5))
    chosen = np.flatnonzero(fit.support)[1:] - 1
    slopes = {question.given[i]: -2 * float(c) for i, c in zip(chosen, fit.coefficients[1:], strict=True)}
    misfit = math.sqrt(max(0, np.mean((fit.residuals**2 - 1) / fit.weights**2)))
    return Evidence(question, len(values), slopes, p_value, misfit, l1)


def _starts(l1: L1Solution, shape: tuple[int, ...], error: float) -> list[np.ndarray]:
    """The terms above their standard error; then, for a family too wide for L1, as many as will fit."""
    sizes = np.r_[np.inf, abs(l1.coefficients[1 : shape[1]])]
    room = np.argsort(np.argsort(-sizes, kind="stable")) <= shape[0] // 2
    return [room & (sizes > error + 0.01 * sizes[1:].max(initial=0)), room]


def _stepwise(signs: np.ndarray, values: np.ndarray, support: np.ndarray, draws: int | None) -> _Affine:
    """Drop the columns that are not significant and add those that are, one at a time."""

    def refit(probs: np.ndarray) -> _Affine:
        return _regress(signs, values, support, noise_variance(probs, draws) ** -0.5)

    critical, fit = chdtri(1, LEVEL / signs.shape[1]), refit(np.full(len(values), values.mean()))
    for _ in range(2 * signs.shape[1]):
        fit = refit(signs[:, fit.support] @ fit.coefficients)
        gains = np.where(support, critical - fit.scores, fit.scores - critical)
        gains[0] = 0
        if gains.max() <= 0:
            break
        support = support ^ (np.arange(len(gains)) == gains.argmax())
    return fit


def _regress(signs: np.ndarray, values: np.ndarray, support: np.ndarray, weights: np.ndarray) -> _Affine:
    columns, targets = signs * weights[:, None], values * weights
    solver = np.linalg.pinv(columns[:, support])
    coefficients = solver @ targets
    residuals = targets - columns[:, support] @ coefficients
    unexplained = ((columns - columns[:, support] @ (solver @ columns)) ** 2).sum(axis=0)
    gains = (residuals @ columns) ** 2 / (unexplained + 1e-12 * (weights @ weights))
    gains[support] = coefficients**2 / (solver**2).sum(axis=1)
    # Where the fit is poor, a column must stand out from the residuals and not only from the noise.
    left = residuals @ residuals - np.where(support, 0, gains)
    scale = np.maximum(1, left / max(1, len(values) - support.sum() - 1))
    return _Affine(support, coefficients, weights, residuals, gains / scale)


def _p_value(signs: np.ndarray, fit: _Affine) -> float:
    """The least of three tests: the whole residual, the largest pair term, and the pairs of parents."""
    residuals, parents = fit.residuals, int(fit.support.sum()) - 1
    if len(residuals) <= parents + 1:
        return 1.0
    tests = [chdtrc(len(residuals) - parents - 1, residuals @ residuals)]
    if tests[0] > LEVEL:
        terms = ((signs.T * (residuals * fit.weights)) @ signs)[term_mask(signs.shape[1])]
        tests.append(len(terms) * chdtrc(1, (terms**2).max() / (fit.weights @ fit.weights)))
    if tests[0] > LEVEL and 0 < math.comb(parents, 2) < len(residuals) / 2:
        design = degree_two_design(signs[:, fit.support][:, 1:] < 0) * fit.weights[:, None]
        explained = design @ np.linalg.lstsq(design, residuals)[0]
        tests.append(chdtrc(math.comb(parents, 2), explained @ explained))
    return min(1.0, 3 * float(min(tests)))
