import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import natjax as nj
from natjax.recovery import degree_two_design, solve_l1

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def problem(rng, queries=60, elements=14, noise=0.01):
    sets = rng.integers(2, size=(queries, elements))
    design = degree_two_design(sets)
    planted = np.zeros(design.shape[1])
    planted[rng.choice(len(planted), 4, replace=False)] = rng.uniform(0.05, 0.3, 4) * rng.choice([-1, 1], 4)
    return sets, design, planted, design @ planted + noise * rng.normal(size=queries)


@pytest.mark.parametrize("queries", [60, 200])
def test_a_batch_matches_cvxpy(queries):
    cvxpy = pytest.importorskip("cvxpy")
    sets, designs, _, values = zip(
        *(problem(np.random.default_rng(s), queries) for s in range(3)), strict=True
    )
    eps = 0.01 * queries**0.5
    found = solve_l1(sets, values, eps)
    assert found.converged.all() and found.feasible.all()
    for i, design in enumerate(designs):
        g = cvxpy.Variable(design.shape[1])
        least = cvxpy.Problem(cvxpy.Minimize(cvxpy.norm1(g)), [cvxpy.norm(design @ g - values[i]) <= eps])
        assert found.norm[i] == pytest.approx(least.solve(), abs=1e-5)
        np.testing.assert_allclose(found.coefficients[i], g.value, atol=1e-4)


@given(seeds, st.sampled_from([1e-6, 1, 1e6]))
def test_exact_answers_give_the_planted_terms_from_fewer_queries_than_terms(rng, scale):
    sets, design, planted, values = problem(rng, noise=0)
    assert len(sets) < design.shape[1]
    np.testing.assert_allclose(solve_l1(sets, scale * values, 0).coefficients / scale, planted, atol=1e-5)


def test_the_bound_holds_even_when_stopped_early():
    sets, design, _, values = problem(np.random.default_rng(0), noise=0.1)
    least = linprog(np.ones(2 * design.shape[1]), A_eq=np.c_[design, -design], b_eq=values).fun
    early, late = (solve_l1(sets, values, 0, max_steps=steps) for steps in (50, 100_000))
    assert not early.converged and 0 < early.bound <= least
    assert late.converged and late.norm == pytest.approx(least, rel=1e-5)


def test_infeasibility_is_a_finding():
    sets = np.random.default_rng(0).integers(2, size=(200, 14))
    design, values = degree_two_design(sets), sets[:, :3].sum(axis=1) % 2
    miss = np.linalg.norm(design @ np.linalg.lstsq(design, values)[0] - values)
    found = solve_l1([sets] * 3, [values] * 3, [0.99 * miss, 1.01 * miss, 100])
    assert found.feasible.tolist() == [False, True, True] and found.converged.all()
    assert found.residual[0] == pytest.approx(miss)
    assert (found.bound[0], found.norm[2]) == (np.inf, 0)


def test_bad_input_is_refused():
    with pytest.raises(nj.DataError, match="one value"):
        solve_l1([[0, 1]], [1, 2], 0)
    with pytest.raises(nj.DataError, match="finite"):
        solve_l1([[0, 1]], [np.nan], 0)
    with pytest.raises(nj.OptionError, match="eps=-1"):
        solve_l1([[0, 1]], [1], -1)
