"""Labels in, labels out."""

import pickle
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
from oracle import mixed_network, node, noisy_or_network, rows_with_gaps

import natjax as nj

PAIR = nj.Network([node("A", [], [0.5, 0.5]), node("B", ["A"], [[0.9, 0.1], [0.2, 0.8]])])
COPY = nj.Network(
    [node("A", [], [0.5, 0.5]), node("B", ["A"], np.eye(2)), node("C", ["B"], [[0.9, 0.1], [0.2, 0.8]])]
)


def test_predictions_keep_the_index_and_ignore_the_targets_column():
    data = pd.DataFrame({"A": [0, None, 1], "B": [1, 1, "?!"]}, index=["x", "y", "z"])
    probs = PAIR.predict_proba(data, "B")
    assert probs[1].to_dict() == pytest.approx({"x": 0.1, "y": 0.45, "z": 0.8})
    assert PAIR.predict(data, "B").to_dict() == {"x": 0, "y": 0, "z": 1}


def test_log_prob_sums_gaps_out():
    data = pd.DataFrame({"A": [None, None, 1], "B": [1, None, 1]})
    np.testing.assert_allclose(PAIR.log_prob(data), np.log([0.45, 1, 0.4]), atol=1e-12)


def test_no_rows_give_no_answers():
    empty = PAIR.sample(0)
    assert PAIR.log_prob(empty).shape == (0,) and PAIR.posteriors(empty)["A"].shape == (0, 2)
    assert PAIR.predict(empty, "A").empty and PAIR.impute(empty).empty


@pytest.mark.parametrize("method", ["auto", "sample"])
def test_impossible_evidence_is_a_named_error(method):
    for ask in COPY.marginals, COPY.mpe, lambda e, method: COPY.sample(3, e, method=method):
        with pytest.raises(nj.ImpossibleEvidenceError, match="probability 0"):
            ask({"A": 0, "B": 1}, method=method)


def test_an_impossible_row_alone_is_nan():
    data = pd.DataFrame({"A": [0, 0], "B": [1, 0]})
    with pytest.warns(nj.NatjaxWarning, match="1 of the rows"):
        probs = COPY.predict_proba(data, "C")
    np.testing.assert_allclose(probs, [[np.nan, np.nan], [0.9, 0.1]])
    assert COPY.log_prob(data).tolist() == [-np.inf, pytest.approx(np.log(0.5))]


def test_the_explanation_is_not_the_likeliest_state_of_each_variable():
    net = nj.Network([node("A", [], [0.4, 0.6]), node("B", ["A"], [[1, 0], [0.5, 0.5]])])
    assert net.mpe() == {"A": 0, "B": 0} and net.query("A").idxmax() == 1


def test_a_likelihood_leaves_no_trace():
    net = nj.Network([nj.Node("A", ["no", "yes"], model=nj.Table([0.9, 0.1]))])
    for weights in [0.2, 0.8], {"yes": 8, "no": 2}:
        np.testing.assert_allclose(net.query("A", likelihood={"A": weights}), [0.6923, 0.3077], atol=1e-4)
    assert net.query("A").to_dict() == pytest.approx({"no": 0.9, "yes": 0.1})


def test_an_intervention_tells_nothing_of_the_causes():
    marginals = COPY.marginals(do={"B": 1})
    assert [marginals[name][1] for name in "ABC"] == pytest.approx([0.5, 1, 0.8])
    drawn = COPY.sample(200, do={"B": 1})
    assert set(drawn["B"]) == {1} and set(drawn["A"]) == {0, 1}


def test_raw_numbers_constants_and_gaps_in_evidence():
    age = nj.Node("age", ["young", "old"], model=nj.Table([0.5, 0.5]), edges=[40])
    net = nj.Network([age, node("K", [], [1.0]), node("B", ["age", "K"], [[[0.9, 0.1]], [[0.2, 0.8]]])])
    assert net.query("B", {"age": 71.5, "K": None})[1] == pytest.approx(0.8)
    assert net.marginals({"age": np.nan})["K"].tolist() == pytest.approx([1])
    assert net.mpe({"B": 1}) == {"age": "old", "K": 0, "B": 1}


def test_impute_fills_only_the_gaps():
    data = pd.DataFrame({"id": ["p", "q", "r"], "B": [1, None, 0], "A": [None, 1, 1]}, index=[7, 7, 9])
    filled = PAIR.impute(data)
    assert filled.to_dict("list") == {"id": ["p", "q", "r"], "B": [1, 1, 0], "A": [1, 1, 1]}
    assert filled.index.tolist() == [7, 7, 9] and data["A"].isna().any()
    assert PAIR.impute({"B": [0, 1]}).to_dict("list") == {"A": [0, 1], "B": [0, 1]}


@pytest.mark.parametrize("cells", [pd.Categorical(["no", None]), ["no", None], [np.nan, np.nan]])
def test_impute_fits_labels_into_any_column(cells):
    net = nj.Network([nj.Node("A", ["no", "yes"], model=nj.Table([0.1, 0.9]))])
    assert net.impute(pd.DataFrame({"A": cells}))["A"][1] == "yes"


@pytest.mark.parametrize(
    ("ask", "error", "message"),
    [
        (lambda: PAIR.query("Z"), nj.DataError, "'Z', which is not a variable"),
        (lambda: PAIR.query("A", {"B": 2}), nj.DataError, "'B' has no state 2"),
        (lambda: PAIR.query("A", ["B"]), nj.DataError, "must be a dict"),
        (lambda: PAIR.query(["A", "A"]), nj.OptionError, "only once"),
        (lambda: PAIR.query("A", method="fast"), nj.OptionError, "no method 'fast'"),
        (lambda: PAIR.query("A", likelihood={"B": [1]}), nj.DataError, "each of its 2 states"),
        (lambda: PAIR.query("A", likelihood={"B": {0: 1}}), nj.DataError, "each of its 2 states"),
        (lambda: PAIR.query("A", likelihood={"B": [-1, 1]}), nj.DataError, "0 or more"),
        (lambda: PAIR.sample(-1), nj.OptionError, "whole number"),
        (lambda: PAIR.predict({"A": [5]}, "B"), nj.DataError, "unknown="),
        (lambda: noisy_or_network(11).query([f"X{i}" for i in range(11)]), nj.LimitError, "2,048"),
    ],
)
def test_bad_questions_are_named(ask, error, message):
    with pytest.raises(error, match=message):
        ask()


def test_unknown_labels_can_count_as_gaps():
    assert PAIR.predict_proba({"A": [5]}, "B", unknown="missing")[1][0] == pytest.approx(0.45)


def test_a_network_that_has_answered_is_still_a_plain_value():
    net = mixed_network(6, np.random.default_rng(0))
    answer = net.query("v5")
    assert pickle.loads(pickle.dumps(net)).query("v5").equals(answer)
    np.testing.assert_allclose(jax.device_put(net).query("v5"), answer, atol=1e-6)


def test_working_memory_does_not_grow_with_the_rows():
    rng, peaks = np.random.default_rng(0), []
    net = noisy_or_network(60)
    for rows in 40_000, 160_000:
        _, data = rows_with_gaps(net, rows, 0.0, rng)
        tracemalloc.start()
        net.predict_proba(data, "X0")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # Only the codes and the answers grow: a few bytes for each cell.
    assert peaks[1] - peaks[0] < 120_000 * 61 * 5
