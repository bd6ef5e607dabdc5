"""The shipped losses under label noise: a NAT fitted to noisy labels, judged against the clean truth."""

from itertools import product

import numpy as np
from common import quick, report

import natjax as nj

CAUSES = [f"cause{i}" for i in range(6)]
ARCS = [(cause, "effect") for cause in CAUSES]
LOSSES = ["log", "brier", "hellinger", "robust"]
ROWS, SEEDS = 2000, 1 if quick else 10
NOISES = [0.1] if quick else [0, 0.02, 0.05, 0.1, 0.2]


def source(rng):
    """A leaky noisy-OR, whose probabilities near 0 and 1 are those that wrong labels harm most."""
    strengths = [[[1 - p, p]] for p in rng.uniform(0.6, 0.95, len(CAUSES))]
    model = nj.NAT(("dual", "leak", *range(len(CAUSES))), strengths, leak=[0.98, 0.02])
    roots = [nj.Node(cause, [0, 1], model=nj.Table([0.75, 0.25])) for cause in CAUSES]
    return nj.Network([*roots, nj.Node("effect", [0, 1], CAUSES, model=model)])


def divergences(noise, seed):
    """For each loss, the KL divergence from the clean effect's distribution to the fitted one, in nats."""
    rng = np.random.default_rng(seed)
    truth = source(rng)
    rows, test = truth.sample(ROWS, seed=seed).astype(int), truth.sample(ROWS, seed=SEEDS + seed)
    rows["effect"] ^= rng.random(ROWS) < noise
    clean = truth.predict_proba(test, "effect").to_numpy()
    for loss in LOSSES:
        fitted = nj.fit(ARCS, rows, models="nat", loss=loss).predict_proba(test, "effect").to_numpy()
        yield (clean * np.log(clean / fitted)).sum(axis=1).mean()


if __name__ == "__main__":
    found = np.array([list(divergences(*case)) for case in product(NOISES, range(SEEDS))])
    means = found.reshape(len(NOISES), SEEDS, -1).mean(axis=1)
    report(
        [
            {"labels flipped": f"{noise:.0%}", **dict(zip(LOSSES, row, strict=True))}
            for noise, row in zip(NOISES, means, strict=True)
        ]
    )
