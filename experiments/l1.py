"""The L1 solver against CVXPY, on a batch of 60-variable problems."""

import cvxpy
import numpy as np
from common import quick, report, timed

from natjax.recovery import degree_two_design, solve_l1

PROBLEMS, QUERIES, INPUTS, NOISE = (4, 100, 19, 0.015) if quick else (12, 300, 59, 0.015)
EPS = NOISE * QUERIES**0.5


def problem(rng):
    """Noisy answers about a variable with four parents and, half of the time, three pair terms."""
    sets = rng.integers(2, size=(QUERIES, INPUTS))
    signs = 1 - 2 * sets[:, rng.permutation(INPUTS)[:4]]
    pairs = rng.integers(2) * (signs[:, 1:] * signs[:, :1]) @ rng.uniform(-0.03, 0.03, 3)
    return sets, 0.5 + signs @ rng.uniform(-0.1, 0.1, 4) + pairs + NOISE * rng.normal(size=QUERIES)


def with_cvxpy(solver):
    optima = []
    for design, answers in zip(designs, values, strict=True):
        g = cvxpy.Variable(design.shape[1])
        within = cvxpy.norm(design @ g - answers) <= EPS
        optima.append(cvxpy.Problem(cvxpy.Minimize(cvxpy.norm1(g)), [within]).solve(solver))
    return np.array(optima)


sets, values = zip(*(problem(np.random.default_rng(seed)) for seed in range(PROBLEMS)), strict=True)
designs = [degree_two_design(rows) for rows in sets]
runs = {f"natjax, {state}": timed(lambda: solve_l1(sets, values, EPS).norm) for state in ("cold", "warm")}
runs |= {f"CVXPY, {name}": timed(lambda name=name: with_cvxpy(name)) for name in ("CLARABEL", "SCS")}
reference, warm = runs["CVXPY, CLARABEL"][0], runs["natjax, warm"][1]
print(f"{PROBLEMS} problems of {QUERIES} queries and {designs[0].shape[1]:,} coefficients\n")
report(
    [
        {
            "solver": name,
            "seconds": seconds,
            "times natjax warm": seconds / warm,
            "largest gap to Clarabel's optimum": float(abs(optima - reference).max()),
        }
        for name, (optima, seconds) in runs.items()
    ]
)
