"""Sampled answers lie within their stated errors, or are refused."""

import numpy as np
import pytest
from oracle import diagnosis_network, evidence_of, marginal, mixed_network, node, restricted, rows_with_gaps

import natjax as nj
from natjax.inference import complete


def distances(sampled, exact):
    """Each probability's distance from the truth, in its stated standard errors."""
    errors = np.concatenate([series.attrs["standard_error"] for series in sampled.values()])
    misses = np.concatenate([sampled[name] - exact[name] for name in sampled])
    np.testing.assert_allclose(misses[errors == 0], 0, atol=1e-12)
    return abs(misses[errors > 0]) / errors[errors > 0]


def test_the_stated_errors_are_neither_too_small_nor_too_large():
    rng, found = np.random.default_rng(0), []
    for _ in range(10):
        net = mixed_network(20, rng)
        evidence = evidence_of(net, rows_with_gaps(net, 1, 0.6, rng)[0][0])
        found += distances(net.marginals(evidence, method="sample"), net.marginals(evidence)).tolist()
    assert max(found) < 4.5
    assert 0.75 < np.sqrt(np.mean(np.square(found))) < 1.2


def test_it_holds_up_under_much_evidence():
    rng = np.random.default_rng(1)
    net = diagnosis_network(18, 150, rng, causes=5)
    evidence = net.sample(1, do=dict.fromkeys(["f0", "f1", "f2", "f3", "f4"], 1)).iloc[0, 18:]
    exact = net.marginals(evidence, method="exact")
    assert distances(net.marginals(evidence, method="sample"), exact).max() < 4.5
    with pytest.warns(nj.NatjaxWarning, match="standard errors up to"):
        sampled = net.log_prob([evidence], method="sample")
    assert sampled == pytest.approx(net.log_prob([evidence]), abs=0.05)


def test_it_finds_a_very_rare_cause():
    sensors = [node(i, ["R"], [[0.9, 0.1], [0.1, 0.9]]) for i in range(10)]
    net, evidence = nj.Network([node("R", [], [1 - 1e-9, 1e-9]), *sensors]), dict.fromkeys(range(10), 1)
    assert distances(net.marginals(evidence, method="sample"), net.marginals(evidence)).max() < 4


def test_it_is_not_trapped_by_copies():
    copies = [node(i, [i - 1], np.eye(2)) for i in range(1, 20)]
    net = nj.Network([node(0, [], [0.7, 0.3]), *copies, node("Y", [19], [[0.9, 0.1], [0.2, 0.8]])])
    assert distances(net.marginals({"Y": 1}, method="sample"), net.marginals({"Y": 1})).max() < 4


def test_an_answer_that_has_not_converged_is_an_error():
    pairs = [[node(f"a{i}", [], [0.5, 0.5]), node(f"b{i}", [], [0.5, 0.5])] for i in range(16)]
    parity = np.eye(2)[[[0, 1], [1, 0]]]
    checks = [node(i, [f"a{i}", f"b{i}"], parity) for i in range(16)]
    net = nj.Network([*(root for pair in pairs for root in pair), *checks])
    with pytest.raises(nj.NotConvergedError, match="raise samples="):
        net.query("a0", dict.fromkeys(range(16), 1), method="sample", samples=200)


def test_falling_back_says_so(no_exact_answers):
    rng = np.random.default_rng(3)
    net = mixed_network(7, rng)
    case = [-1] * 6 + [rows_with_gaps(net, 1, 0, rng)[0][0, 6]]
    evidence, table = evidence_of(net, case), restricted(net, case)
    with pytest.warns(nj.NatjaxWarning, match="sampled, with standard errors"):
        answer = net.predict_proba([evidence, evidence], "v0")
    assert answer.attrs["method"] == "sample"
    assert (abs(answer.to_numpy() - marginal(table, 0)) < 4 * np.array(answer.attrs["standard_error"])).all()
    with pytest.warns(nj.NatjaxWarning, match="local search"):
        best = net.mpe(evidence)
    assert np.exp(net.log_prob([best])[0]) == pytest.approx(table.max())
    with pytest.warns(nj.NatjaxWarning, match="resampled"):
        drawn = net.sample(10_000, evidence)
    np.testing.assert_allclose(
        drawn["v1"].value_counts(normalize=True, sort=False), marginal(table, 1), atol=0.03
    )


def test_a_seed_fixes_the_answer():
    net = mixed_network(7, np.random.default_rng(0))
    first, again, other = (net.query("v0", method="sample", seed=seed) for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


def test_completions_follow_the_posterior_and_compile_nothing(compilations):
    rng = np.random.default_rng(4)
    net = mixed_network(7, rng)
    case = rows_with_gaps(net, 1, 0, rng)[0][0]
    case[[0, 2, 3]] = -1
    codes = np.tile(case, (20_000, 1))
    filled = complete(net.graph, net.models, codes, rng, start=complete(net.graph, net.models, codes, rng))
    counts = np.zeros(net.graph.sizes)
    np.add.at(counts, tuple(filled.T), 1)
    np.testing.assert_allclose(counts / 20_000, marginal(restricted(net, case), *range(7)), atol=0.015)
    assert (codes == case).all() and not compilations


def test_a_forced_cell_says_nothing_about_its_parent():
    copy = nj.Table([[0.99, 0.01], [0.01, 0.99]])
    net = nj.Network(
        [nj.Node("a", [0, 1], model=nj.Table([0.5, 0.5])), nj.Node("b", [0, 1], ["a"], model=copy)]
    )
    codes, forced = np.tile([-1, 1], (2000, 1)), np.outer(np.arange(2000) < 1000, [False, True])
    filled = nj.inference.complete(net.graph, net.models, codes, forced=forced)[:, 0]
    np.testing.assert_allclose([filled[:1000].mean(), filled[1000:].mean()], [0.5, 0.99], atol=0.05)
