import numpy as np
import pytest

import natjax as nj
from natjax.models.table_learner import TableLearner


@pytest.fixture(scope="module")
def rows():
    return nj.random_network(14, max_parents=4, states=(2,), seed=0).sample(2000, seed=0)


@pytest.mark.parametrize("route", [{}, {"validation": 0.2, "models": "table"}])
def test_a_killed_run_resumes_to_the_same_network(rows, tmp_path, route):
    path = tmp_path / "run.checkpoint"
    expected = nj.learn(rows, **route).log_prob(rows)
    nj.learn(rows, checkpoint=path, **route)
    whole = path.read_bytes()
    for share in 0.3, 0.8:
        path.write_bytes(whole[: int(share * len(whole))])
        np.testing.assert_array_equal(nj.learn(rows, checkpoint=path, **route).log_prob(rows), expected)
        assert path.read_bytes() == whole


def test_resuming_fits_nothing_again(rows, tmp_path, monkeypatch):
    first = nj.learn(rows, models="table", checkpoint=tmp_path / "run")
    monkeypatch.delattr(TableLearner, "fit")
    assert nj.learn(rows, models="table", checkpoint=tmp_path / "run").arcs == first.arcs


def test_another_runs_file_is_refused_and_left_alone(rows, tmp_path):
    path = tmp_path / "run"
    nj.learn(rows, models="table", checkpoint=path)
    before = path.read_bytes()
    for data, options in (rows[1:], {}), (rows, {"penalty": 1}), (rows, {"max_parents": 1}):
        with pytest.raises(nj.OptionError, match="not a checkpoint of this run"):
            nj.learn(data, models="table", checkpoint=path, **options)
    assert path.read_bytes() == before
