import jax
import numpy as np
import pytest
from builders import random_lowrank, random_table
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import hadamard

import natjax as nj
from natjax.models.base import all_configurations
from natjax.recovery import degree_two_design, degree_two_terms, table_rank, walsh_hadamard

seeds = st.integers(0, 2**32).map(np.random.default_rng)


@given(st.integers(0, 7), seeds)
def test_the_transform_is_the_hadamard_matrix_and_inverts(elements, rng):
    values = rng.normal(size=(2,) * elements)
    coefficients = walsh_hadamard(values)
    wanted = hadamard(values.size) @ values.ravel() / values.size
    np.testing.assert_allclose(coefficients.ravel(), wanted, atol=1e-12)
    np.testing.assert_allclose(walsh_hadamard(coefficients.ravel(), inverse=True), values.ravel())


def test_the_transform_compiles():
    np.testing.assert_allclose(jax.jit(walsh_hadamard)(np.array([1.0, 0, 0, 1])), [0.5, 0, 0, 0.5])


@given(st.integers(0, 6))
def test_the_design_holds_the_parity_of_each_term(elements):
    sets = all_configurations([2] * elements)
    wanted = [(-1) ** sets[:, list(term)].sum(axis=1) for term in degree_two_terms(elements)]
    np.testing.assert_array_equal(degree_two_design(sets), np.transpose(wanted))


@given(st.lists(st.integers(2, 4), min_size=4, max_size=6).map(tuple), st.integers(2, 4), seeds)
def test_the_rank_of_a_table(shape, rank, rng):
    assert table_rank(random_lowrank(shape, rng, rank)) == rank
    assert table_rank(random_table(shape, rng).table()) == len(shape)
    assert table_rank(np.full(shape, 1 / shape[-1])) == table_rank([0.3, 0.7]) == 1


def test_bad_input_is_refused():
    with pytest.raises(nj.DataError, match=r"this has \(3,\)"):
        walsh_hadamard([1, 2, 3])
    with pytest.raises(nj.DataError, match="0s and 1s"):
        degree_two_design([[1, -1]])
    with pytest.raises(nj.DataError, match="finite"):
        table_rank([[np.nan, 1]])
    with pytest.raises(nj.LimitError, match="solve_l1"):
        degree_two_design(np.zeros((100, 1000)))
