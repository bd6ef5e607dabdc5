import numpy as np
import pandas as pd
import pytest
from builders import from_truth

import natjax as nj

CAUSES = [f"c{i}" for i in range(6)]


def family(model, sizes=(2,) * 6, states=2):
    roots = [nj.Table([0.7, *[0.3 / (size - 1)] * (size - 1)]) for size in sizes]
    names = [f"c{i}" for i in range(len(sizes))]
    nodes = [nj.Node(n, range(s), model=m) for n, s, m in zip(names, sizes, roots, strict=True)]
    return nj.Network([*nodes, nj.Node("e", range(states), names, model=model)])


@pytest.fixture(scope="module")
def source():
    tree = ("dual", "leak", 0, 1, ("direct", 2, 3), ("direct", 4, 5))
    return family(nj.NAT(tree, [[[1 - p, p]] for p in (0.5, 0.7, 0.6, 0.4, 0.7, 0.3)], [0.95, 0.05]))


@pytest.fixture(scope="module")
def rows(source):
    return source.sample(6000, seed=1).astype(int)


@pytest.fixture(scope="module")
def learned(rows):
    return nj.learn(rows)


def excess(source, net):
    test = source.sample(20_000, seed=99)
    return source.log_prob(test).mean() - net.log_prob(test).mean()


def test_it_finds_the_parents_and_the_tree(source, learned):
    assert sorted(learned.arcs) == sorted(source.arcs)
    assert nj.trees.canonical(learned["e"].model.tree) == source["e"].model.tree
    assert excess(source, learned) < 0.004


def test_the_spelling_of_states_does_not_matter(rows, learned):
    respelt = rows.assign(**{name: 1 - rows[name] for name in ["c1", "c2", "e"]})
    np.testing.assert_allclose(nj.learn(respelt).log_prob(respelt), learned.log_prob(rows), atol=0.02)


def test_the_same_input_gives_the_same_network(rows, learned):
    np.testing.assert_array_equal(nj.learn(rows).log_prob(rows), learned.log_prob(rows))


def test_weights_equal_repeated_rows(rows, learned):
    counted = rows.value_counts().reset_index()
    np.testing.assert_allclose(
        nj.learn(counted, weights="count").log_prob(rows), learned.log_prob(rows), atol=1e-4
    )


def test_the_score_is_what_the_search_minimised(rows):
    history = []
    net = nj.learn(rows, progress=history.append)
    assert history[-1].bits == pytest.approx(nj.score(net, rows).bits, abs=0.05)
    assert history[-1].arcs == len(net.arcs)
    assert (np.diff([step.bits for step in history]) <= 1e-6).all()


@pytest.mark.parametrize(
    ("models", "kind"), [("table", "table"), (["noisy-max"], "nat"), ([nj.LowRank], "lowrank")]
)
def test_models_restricts_the_kinds(rows, models, kind):
    net = nj.learn(rows, models=models)
    assert {node.model.kind for node in net.nodes if len(node.parents) > 1} == {kind}
    assert "direct" not in str(net.summary())


def test_no_unseen_combination_is_impossible():
    source = family(nj.NAT.noisy_or([0.9, 0.8, 0.7, 0.6]), sizes=(2,) * 4)
    model = nj.learn(source.sample(3000, seed=0))["e"].model
    assert (model.has_leak, model.num_parameters) == (False, 4)
    assert model.table().min() == pytest.approx(1 / 3000, rel=0.01)


def test_a_lone_and_a_constant_variable_survive(tmp_path):
    frame = pd.DataFrame({"A": [0, 0, 1, 1] * 20, "B": [0, 0, 1, 1] * 20, "C": [0, 1] * 40, "D": "same"})
    for net in nj.learn(frame), nj.fit([("A", "B")], frame):
        nj.save(net, tmp_path / "net.json")
        again = nj.load(tmp_path / "net.json")
        assert again.variables == ["A", "B", "C", "D"]
        assert [set(arc) for arc in again.arcs] == [{"A", "B"}]


def test_a_declared_state_that_never_occurs_keeps_a_probability(rows):
    net = nj.learn(rows, states={"e": [0, 1, 2], "c0": [0, 1, 2]})
    for node in net.nodes:
        assert node.model.table().min() > 0
    assert net["e"].states == (0, 1, 2)


@pytest.mark.parametrize("frame", [pd.DataFrame({"A": [0, 1, 1]}), pd.DataFrame({"A": [1], "B": [0]})])
def test_the_smallest_tables_give_a_network(frame):
    assert np.isfinite(nj.learn(frame).log_prob(frame)).all()


def test_an_intervention_shows_the_direction_of_an_arc():
    rng = np.random.default_rng(0)
    cause, forced = rng.random(2000) < 0.5, np.arange(2000) < 1000
    effect = np.where(forced, rng.random(2000) < 0.5, cause ^ (rng.random(2000) < 0.1))
    for frame in pd.DataFrame({"A": cause, "B": effect}), pd.DataFrame({"B": effect, "A": cause}):
        net = nj.learn(frame, interventions=np.where(forced, "B", None))
        assert net.arcs == [("A", "B")]
        assert net["B"].model.table()[1, 1] == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("loss", ["brier", "hellinger", "robust"])
def test_other_losses_find_the_family_too(source, rows, loss):
    net = nj.learn(rows, loss=loss, tiers=[CAUSES, ["e"]], models="nat", effort=0)
    assert set(net["e"].parents) == set(CAUSES)
    assert excess(source, net) < 0.02


def test_ctrl_c_gives_the_best_network_so_far(rows):
    def stop(now):
        if now.arcs:
            raise KeyboardInterrupt

    with pytest.raises(nj.Interrupted) as caught:
        nj.learn(rows, progress=stop)
    assert caught.value.network.arcs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["tree"]}, "models names 'tree'"),
        ({"models": []}, "models is empty"),
        ({"method": "exact"}, "method must be"),
        ({"penalty": -1}, "penalty=-1"),
        ({"smoothing": float("nan")}, "smoothing=nan"),
        ({"max_parents": 1.5}, "whole number"),
        ({"loss": "l2"}, "no loss 'l2'"),
        ({"optimizer": "adam"}, "optax"),
        ({"validation": 1.5}, "validation=1.5"),
    ],
)
def test_a_bad_option_is_named(rows, options, message):
    with pytest.raises(nj.OptionError, match=message):
        nj.learn(rows, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "most"), [("paper", 0.07), ("diagnosis", 0.15)])
def test_it_comes_close_to_the_oracles_networks(truth, kind, most):
    source = from_truth(truth.source(kind, 60, seed=11, relabel=True))
    assert excess(source, nj.learn(source.sample(5000, seed=0).astype(str))) < most
