"""Building a network by hand, and what needs no inference."""

import numpy as np
import pytest
from builders import joint
from oracle import mixed_network, node, noisy_or_network, rows_with_gaps

import natjax as nj

COIN, COPY = [0.5, 0.5], np.eye(2)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (lambda: [], "at least one node"),
        (lambda: [node("A", [], COIN), node("A", [], COIN)], "Two nodes are named 'A'"),
        (lambda: [node("B", ["A"], COPY)], "parent 'A', which is not in the network"),
        (lambda: [node("A", ["B"], COPY), node("B", ["A"], COPY)], "cycle: 'A' -> 'B' -> 'A'"),
        (lambda: [node("A", [], COIN), node("B", ["A"], np.eye(3))], r"shape \(3, 3\).*\(2, 3\)"),
        (lambda: [node("A", [], [0.5, 0.6])], "'A'.*sum to 1"),
        (lambda: [node("A", [], [np.nan, 1])], "'A'.*sum to 1"),
        (lambda: [nj.Node("A", ["x", "x"], model=nj.Table(COIN))], "state 'x' is listed twice"),
        (lambda: [nj.Node("A", "xy", model=nj.Table(COIN))], "not as one string"),
        (lambda: [nj.Node("A", [0, 1], model=COIN)], "wrap probabilities in nj.Table"),
        (lambda: [nj.Node("A", [0, 1], model=nj.Table(COIN), edges=[1, 2])], "edges must rise"),
    ],
)
def test_an_invalid_network_is_refused_with_the_cause(nodes, message):
    with pytest.raises(nj.ModelError, match=message):
        nj.Network(nodes())


def test_the_summary_has_a_row_for_each_family():
    net = noisy_or_network(2)
    summary = net.summary()
    assert summary["kind"].to_dict() == {"X0": "table", "X1": "table", "Y": "nat"}
    assert summary.loc["Y", "tree"] == "dual(leak, X0, X1)"
    assert summary["parameters"].sum() == net.num_parameters == 5
    assert net.arcs == [("X0", "Y"), ("X1", "Y")] and net["Y"].parents == ("X0", "X1")


def test_draws_and_log_probs_follow_the_joint_whatever_the_order_of_the_nodes():
    rng = np.random.default_rng(0)
    net = nj.Network(mixed_network(5, rng).nodes[::-1])
    codes, data = rows_with_gaps(net, 50_000, 0, rng)
    table, counts = joint(net), np.zeros(net.graph.sizes)
    np.add.at(counts, tuple(codes.T), 1)
    np.testing.assert_allclose(counts / 50_000, table, atol=0.006)
    np.testing.assert_allclose(net.log_prob(data), np.log(table[tuple(codes.T)]))
    assert net.sample(9, seed=1).equals(net.sample(9, seed=1))


def test_a_family_of_a_thousand_causes_needs_no_plan(monkeypatch):
    monkeypatch.delattr(nj.NAT, "factors")
    monkeypatch.delattr(nj.LocalModel, "factors")
    net = noisy_or_network(1000)
    data = net.sample(50).astype(int).assign(Y=0)
    active = data.drop(columns="Y").sum(axis=1)
    expected = active * np.log(0.1 * 0.5) + (1000 - active) * np.log(0.9) + np.log(0.99)
    np.testing.assert_allclose(net.log_prob(data), expected)
    np.testing.assert_allclose(net.predict_proba(data, "X0")[1], 0.05 / 0.95)
