"""Every route to an exact answer agrees with enumeration, closed forms and pyAgrum."""

import numpy as np
import pandas as pd
import pytest
from builders import from_truth, joint
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import (
    Logistic,
    dense_network,
    diagnosis_network,
    evidence_of,
    hard_network,
    marginal,
    mixed_network,
    node,
    noisy_or_network,
    restricted,
    rows_with_gaps,
)

import natjax as nj
from natjax.data import decode
from natjax.inference import circuit, cost, outline

seeds = st.integers(0, 2**32).map(np.random.default_rng)


@given(st.integers(1, 8), seeds)
def test_posteriors_and_log_probs_agree_with_enumeration(route, count, rng):
    net = mixed_network(count, rng)
    codes, data = rows_with_gaps(net, 4, 0.6, rng)
    posteriors, tables = net.posteriors(data), [restricted(net, case) for case in codes]
    np.testing.assert_allclose(net.log_prob(data), np.log([table.sum() for table in tables]), atol=1e-9)
    for axis, name in enumerate(net.variables):
        np.testing.assert_allclose(posteriors[name], [marginal(table, axis) for table in tables], atol=1e-9)


@settings(max_examples=10)
@given(seeds)
def test_joints_likelihoods_and_interventions_agree_with_enumeration(route, rng):
    net, weights = mixed_network(7, rng), rng.random(3)
    weights = weights[: net.graph.sizes[5]]
    forced = nj.Node("v2", net["v2"].states, model=nj.Table(np.eye(net.graph.sizes[2])[1]))
    table = joint(nj.Network([*net.nodes[:2], forced, *net.nodes[3:]])) * weights[:, None]
    answer = net.query(["v6", "v0"], likelihood={"v5": weights}, do={"v2": "b"})
    assert answer.index.names == ["v6", "v0"]
    np.testing.assert_allclose(answer, marginal(table, 6, 0).ravel(), atol=1e-9)


@given(st.integers(1, 8), seeds)
def test_the_explanation_is_the_mode_of_the_joint(count, rng):
    net = mixed_network(count, rng)
    (case,), _ = rows_with_gaps(net, 1, 0.7, rng)
    best, table = net.mpe(evidence_of(net, case)), restricted(net, case)
    assert table[tuple(net[name].states.index(best[name]) for name in net)] == pytest.approx(table.max())


def test_draws_given_evidence_follow_the_posterior():
    rng = np.random.default_rng(0)
    net = mixed_network(7, rng)
    case = [-1, -1, -1, -1, rows_with_gaps(net, 1, 0, rng)[0][0, 4], -1, -1]
    drawn, table = net.sample(40_000, evidence_of(net, case)), restricted(net, case)
    counts = np.zeros(table.shape)
    np.add.at(counts, tuple(drawn[name].cat.codes for name in net), 1)
    np.testing.assert_allclose(marginal(counts, 0, 3, 4, 6), marginal(table, 0, 3, 4, 6), atol=0.01)


@pytest.mark.parametrize("hidden", [0, 2])
def test_no_amount_of_evidence_underflows(route, hidden):
    children = [node(i, ["R"], [[0.999, 0.001], [0.001, 0.999]]) for i in range(400 + hidden)]
    net, evidence = nj.Network([node("R", [], [0.9, 0.1]), *children]), {i: i // 200 for i in range(400)}
    np.testing.assert_allclose(net.marginals(evidence)["R"], [0.9, 0.1])
    assert net.log_prob([evidence])[0] == pytest.approx(-1381.7512, abs=1e-4)


def test_a_noisy_or_of_forty_causes():
    net = noisy_or_network(40)
    assert net.query("Y")[1] == pytest.approx(0.872773, abs=1e-6)
    assert net.query("X0", {"Y": 1})[1] == pytest.approx(0.106905, abs=1e-6)
    assert net.inference_cost < 500


def test_rows_with_any_gaps_share_one_compilation(compilations, monkeypatch):
    monkeypatch.setattr(circuit, "_WORTH_COMPILING", 10**5)
    rng = np.random.default_rng(1)
    net = mixed_network(20, rng)
    codes, data = rows_with_gaps(net, 10_000, 0.5, rng)
    answers = net.predict_proba(data, "v3")
    net.posteriors(rows_with_gaps(net, 5_000, 0.8, rng)[1])
    codes[:, 3] = -1
    for row in range(0, 10_000, 333):
        np.testing.assert_allclose(answers.iloc[row], net.query("v3", evidence_of(net, codes[row])))
    assert len(compilations) == 1


def test_a_compiled_batch_does_not_underflow(monkeypatch):
    monkeypatch.setattr(circuit, "_WORTH_COMPILING", 0)
    children = [node(i, ["R"], [[1 - 1e-9, 1e-9], [1e-9, 1 - 1e-9]]) for i in range(101)]
    net = nj.Network([node("R", [], [0.9, 0.1]), *children])
    data = pd.DataFrame(np.tile(np.arange(100) % 2, (4_100, 1)))
    np.testing.assert_allclose(net.predict_proba(data, "R")[0], 0.9)


def test_it_agrees_with_pyagrum():
    gum, rng = pytest.importorskip("pyagrum"), np.random.default_rng(2)
    net, peer = mixed_network(40, rng), gum.BayesNet()
    for family in net.nodes:
        peer.add(gum.LabelizedVariable(family.name, "", list(family.states)))
        for parent in reversed(family.parents):
            peer.addArc(parent, family.name)
        peer.cpt(family.name).fillWith(family.model.table().ravel().tolist())
    evidence = evidence_of(net, rows_with_gaps(net, 1, 0.8, rng)[0][0])
    theirs = gum.LazyPropagation(peer)
    theirs.setEvidence(evidence)
    for name, ours in net.marginals(evidence, method="exact").items():
        np.testing.assert_allclose(ours, theirs.posterior(name).toarray(), atol=1e-9)


def test_a_thousand_variables_with_forty_parent_families(truth, compilations):
    families = truth.source("paper", 1000, 2, most=40)
    drawn = truth.sample(families, 4_000, np.random.default_rng(0))
    marginals = from_truth(families).marginals(method="exact")
    exact = [marginals[family["name"]].iloc[0] for family in families]
    np.testing.assert_allclose(exact, (drawn == 0).mean(axis=0), atol=0.035)
    assert not compilations


def test_noisy_ors_observed_off_stay_exact_in_a_dense_network():
    net = diagnosis_network(60, 80, np.random.default_rng(0), causes=20)
    marginals = net.marginals({f"s{i}": 0 for i in range(80)}, method="exact")
    causes = [family for family in net.nodes if "f0" in family.parents]
    odds = 0.07 / 0.93 * np.prod([s.model.singles[s.parents.index("f0"), 0] for s in causes])
    assert net.inference_cost > 10**9
    assert marginals["f0"][1] == pytest.approx(odds / (1 + odds))


def test_marginals_that_are_cheap_one_by_one_stay_exact():
    net = diagnosis_network(36, 50, np.random.default_rng(0))
    expected = 0.98 * np.prod(1 - 0.07 * net["s7"].model.singles[:, 1])
    assert net.marginals(method="exact")["s7"][0] == pytest.approx(expected)


def test_few_gaps_in_a_dense_network_stay_exact():
    rng = np.random.default_rng(0)
    net = dense_network(70, rng)
    data = net.sample(3).astype(int)
    ways = np.exp([net.log_prob(data.assign(_=0).drop(columns=5).join(data[[5]] * 0 + s)) for s in (0, 1)])
    np.testing.assert_allclose(net.predict_proba(data, 5, method="exact"), (ways / ways.sum(axis=0)).T)
    gaps = list(range(0, 70, 6))
    filled = pd.DataFrame(np.tile(data.iloc[0], (2 ** len(gaps), 1)))
    filled[gaps] = np.indices([2] * len(gaps)).reshape(len(gaps), -1).T
    expected = np.logaddexp.reduce(net.log_prob(filled))
    assert net.log_prob(data.drop(columns=gaps), method="exact")[0] == pytest.approx(expected)


def test_an_observed_blanket_shuts_out_a_dense_remainder():
    dense = dense_network(70, np.random.default_rng(0))
    net = nj.Network([*dense.nodes, node("below", [69], [[0.8, 0.2], [0.3, 0.7]])])
    np.testing.assert_allclose(net.query("below", {69: 1, 68: 0, 67: 0}, method="exact"), [0.3, 0.7])


def test_a_users_model_too_wide_for_a_table_is_still_answered():
    roots = [node(i, [], [0.5, 0.5]) for i in range(40)]
    net = nj.Network([*roots, node("Y", range(40), Logistic(np.full(40, 0.1)))])
    on = 1 / (1 + np.exp(-0.1 * np.arange(30, 41)))
    expected = on @ np.poly([-1] * 10) / 2**10
    assert net.query("Y", dict.fromkeys(range(30), 1))[1] == pytest.approx(expected, abs=1e-12)


def test_exact_refuses_with_the_size_and_a_remedy():
    net = dense_network(70, np.random.default_rng(0))
    evidence = {69: 1, 68: 1, 67: 1, 66: 1}
    for ask in net.marginals, net.mpe, lambda evidence, method: net.sample(5, evidence, method=method):
        with pytest.raises(nj.LimitError, match=r"[\d,]+ entries.*method=\"auto\".*max_inference_cost"):
            ask(evidence, method="exact")


def test_the_cost_comes_from_the_structure_alone():
    chain = nj.Network([node(0, [], [0.5, 0.5]), *(node(i, [i - 1], np.eye(2)) for i in range(1, 10))])
    assert chain.inference_cost == 9 * 4 + 2
    net = mixed_network(30, np.random.default_rng(0))
    assert cost(net.graph, [outline(model) for model in net.models]) == net.inference_cost


@given(st.integers(1, 8), seeds)
def test_zeros_constants_and_impossible_rows_agree_with_enumeration(route, count, rng):
    net = hard_network(count, rng)
    codes = np.where(rng.random((6, count)) < 0.6, -1, rng.integers(net.graph.sizes, size=(6, count)))
    data, tables = decode(net.schema, codes), [restricted(net, case) for case in codes]
    np.testing.assert_allclose(np.exp(net.log_prob(data)), [table.sum() for table in tables], atol=1e-12)
    for case, table in zip(codes, tables, strict=True):
        if table.any():
            evidence = evidence_of(net, case)
            for axis, answer in net.marginals(evidence).items():
                np.testing.assert_allclose(answer, marginal(table, axis), atol=1e-9)
            assert table[tuple(net.mpe(evidence).values())] == pytest.approx(table.max())
