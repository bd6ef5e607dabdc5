"""Adaptive importance sampling, for cases too costly to answer exactly.

Each gap is drawn, parents first, from its family's probabilities times a tilt that stands for the
evidence below it. The tilts are fitted to weighted draws (Cheng and Druzdzel, "AIS-BN"), with the
weights tempered at first so that unlikely evidence is approached by steps. Unlike a Markov chain's,
the draws are independent, are not trapped by zeros, and estimate the probability of the evidence.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from natjax.data import GAP
from natjax.errors import NotConvergedError
from natjax.inference.families import Case, Codes, Families, blank, draw, observed

_BATCH = 2_048
_MOST_ROUNDS = 40
_MOST_DRAWS_PER_SAMPLE = 100
_LEAST_EFFECTIVE = 200
_TEMPERED_SHARE = 0.3


class Draws(NamedTuple):
    codes: Codes
    log_weights: Float[np.ndarray, " rows"]


class Sampler:
    """Weighted draws of the wanted variables, and of whatever else matters to them, given one case."""

    def __init__(
        self, families: Families, case: Case, wanted: Sequence[int], rng: np.random.Generator
    ) -> None:
        self.families, self.case, self.wanted, self.rng = families, case, wanted, rng
        self.needed = families.ancestry([*observed(case), *wanted])
        above = families.ancestry(observed(case))
        self.tilts = {v: np.zeros(families.graph.sizes[v]) for v in above if case[v] == GAP}
        self._adapt(above)

    def estimate(self, samples: int) -> tuple[Float[np.ndarray, " answers"], Float[np.ndarray, " answers"]]:
        """The log-probability of the case and then the posteriors, and the standard error of each."""
        scales, sums, squares = [], [], []
        for codes, logs in self.batches(samples):
            scales.append(logs.max())
            weights = np.exp(logs - np.nan_to_num(scales[-1], neginf=0.0))
            sums.append(self._tally(codes, weights))
            squares.append(self._tally(codes, weights**2))
        shares = np.exp(np.array(scales) - max(scales))
        first, second, draws = shares @ np.array(sums), shares**2 @ np.array(squares), _BATCH * len(scales)
        probs, second = first / first[0], second / first[0] ** 2
        # The last term keeps a state that was never drawn from claiming an error of 0.
        variances = second * (1 - 2 * probs) + probs**2 * second[0] + second[0] ** 2
        sizes = [self.families.graph.sizes[variable] for variable in self.wanted]
        variances[1:] *= np.repeat(self.case[list(self.wanted)] == GAP, sizes)
        probs[0], variances[0] = max(scales) + np.log(first[0] / draws), second[0] - 1 / draws
        return probs, np.sqrt(np.maximum(variances, 0.0))

    def resample(self, rows: int, samples: int) -> Codes:
        """Unweighted rows, chosen with replacement from at least as many effective draws if that can be."""
        chosen, total = blank(rows, self.case), -np.inf
        for codes, logs in self.batches(max(samples, rows)):
            if (mass := logsumexp(logs)) > -np.inf:
                total = np.logaddexp(total, mass)
                replaced = self.rng.random(rows) < np.exp(mass - total)
                chosen[replaced] = codes[self.rng.choice(len(codes), replaced.sum(), p=softmax(logs))]
        return chosen

    def batches(self, samples: int) -> Iterator[Draws]:
        """Draws until they are worth `samples` independent ones, or an error if they are worth too few."""
        first, second, count, effective = -np.inf, -np.inf, 0, 0.0
        samples = max(samples, _LEAST_EFFECTIVE)
        while effective < samples and count < _MOST_DRAWS_PER_SAMPLE * samples:
            yield (draws := self.draw(self.needed)[0])
            first = np.logaddexp(first, logsumexp(draws.log_weights))
            second = np.logaddexp(second, logsumexp(2 * draws.log_weights))
            count, effective = count + _BATCH, np.exp(2 * first - second) if first > -np.inf else 0.0
        if effective < _LEAST_EFFECTIVE:
            raise NotConvergedError(
                f"Sampling did not converge: {count:,} draws were worth {effective:.0f} independent ones, "
                f"short of {_LEAST_EFFECTIVE}. Check that the evidence is possible, or raise samples=."
            )

    def draw(self, variables: Sequence[int]) -> tuple[Draws, dict[int, np.ndarray]]:
        """One batch, and the tilted probabilities behind it."""
        codes, logs, tilted = blank(_BATCH, self.case), np.zeros(_BATCH), {}
        # A few draws ignore the probabilities, so that a rare state can show that it matters.
        daring, rows = min(0.05, 0.5 / max(1, len(self.tilts))), np.arange(_BATCH)
        for child in variables:
            own = self.families.conditional(child, codes)
            if self.case[child] != GAP:
                logs += own[:, self.case[child]]
            elif child not in self.tilts:
                codes[:, child] = draw(np.exp(own), self.rng)
            else:
                own = np.ascontiguousarray(own.T)
                tilted[child], possible = softmax(own + self.tilts[child][:, None], axis=0), own > -np.inf
                proposal = (1 - daring) * tilted[child] + daring * possible / possible.sum(axis=0)
                codes[:, child] = states = draw(proposal.T, self.rng)
                logs += own[states, rows] - np.log(proposal[states, rows])
        return Draws(codes, logs), tilted

    def _adapt(self, variables: Sequence[int]) -> None:
        best, stalled = 0.0, 0
        for _ in range(_MOST_ROUNDS if self.tilts else 0):
            (codes, logs), tilted = self.draw(variables)
            if logs.max() == -np.inf:
                continue
            weights, power = _tempered(logs)
            for variable, probs in tilted.items():
                seen = np.bincount(codes[:, variable], weights, len(probs))
                self.tilts[variable] += _step(seen, probs @ weights)
            best, stalled = max(best, power), 0 if power > best else stalled + 1
            if stalled >= (1 if power == 1 else 6):
                return

    def _tally(self, codes: Codes, weights: np.ndarray) -> np.ndarray:
        sizes = self.families.graph.sizes
        return np.hstack([weights.sum(), *(np.bincount(codes[:, v], weights, sizes[v]) for v in self.wanted)])


def _tempered(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights to the highest power at which a fair share of the draws still count, and that power."""
    enough, power = _TEMPERED_SHARE * np.isfinite(logs).sum(), 1.0
    while 1 / ((weights := softmax(power * logs)) @ weights) < enough:
        power *= 0.8
    return weights, power


def _step(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The change of tilt that makes states as common as they were seen to be.

    A state is made rarer only as far as the draws can tell, but commoner by any factor.
    """
    doubt = np.where(seen > expected, 1e-300, 2 / _BATCH)
    return np.log(seen + doubt) - np.log(expected + doubt)
