import networkx as nx
import numpy as np
import pandas as pd
import pytest
from builders import random_network, random_table
from hypothesis import given, settings
from hypothesis import strategies as st

import natjax as nj

ROUTES = [{}, {"effort": 2}, {"validation": 0.25}, {"method": "paper"}]


@pytest.fixture(scope="module")
def rows():
    return random_network(9, np.random.default_rng(4), makers=[random_table]).sample(4000, seed=0)


def learn(rows, **options):
    return nj.learn(rows, models="table", **options)


@pytest.mark.parametrize("route", ROUTES)
@settings(max_examples=4)
@given(seed=st.integers(0, 1000))
def test_arcs_are_required_forbidden_and_tiered_on_every_route(rows, route, seed):
    names = np.random.default_rng(seed).permutation(rows.columns).tolist()
    required, forbidden = [(names[0], names[8]), (names[5], names[4])], [(a, names[7]) for a in names[:7]]
    net = learn(
        rows, required=required, forbidden=forbidden, tiers=[names[:3], names[3:6]], max_parents=2, **route
    )
    assert set(required) <= set(net.arcs)
    assert set(forbidden).isdisjoint(net.arcs)
    assert not any(parent in names[3:6] and child in names[:3] for parent, child in net.arcs)
    assert max(len(node.parents) for node in net.nodes) <= 2


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("share", "loops"), [(0, 0), (0.25, 2)])
def test_density_is_limited(rows, route, share, loops):
    assert len(nx.cycle_basis(nx.Graph(learn(rows, max_extra_arcs=share, **route).arcs))) == loops


@pytest.mark.parametrize("route", ROUTES)
def test_the_cost_of_inference_is_limited(rows, route):
    budget = learn(rows).inference_cost // 3
    net = learn(rows, max_inference_cost=budget, **route)
    assert net.arcs and net.inference_cost <= budget


@pytest.mark.parametrize("route", [{}, {"method": "paper"}])
def test_only_the_most_informative_links_are_used(rows, route):
    from sklearn.metrics import mutual_info_score

    pairs = [frozenset((a, b)) for a in rows for b in rows if a < b]
    pairs.sort(key=lambda pair: -mutual_info_score(*(rows[name] for name in pair)))
    links = set(map(frozenset, learn(rows, max_links=5 / 9, **route).arcs))
    assert len(links) >= 4 and links <= set(pairs[:5])


def test_a_copy_follows_the_tiers():
    frame = pd.DataFrame({"A": [0, 1] * 50, "B": [0, 1] * 50})
    assert nj.learn(frame, tiers=[["B"], ["A"]]).arcs == [("B", "A")]
    assert nj.learn(frame, tiers=[["A"], ["B"]]).arcs == [("A", "B")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("v0", "v11")]}, "required names 'v11'"),
        ({"required": ("v0", "v1")}, "pairs"),
        ({"required": [("v0", "v1"), ("v1", "v0")]}, "cycle"),
        ({"required": [("v0", "v1")], "forbidden": [("v0", "v1")]}, "rules it out"),
        ({"required": [("v0", "v1")], "tiers": [["v1"], ["v0"]]}, "rules it out"),
        ({"required": [("v0", "v2"), ("v1", "v2")], "max_parents": 1}, "2 required parents"),
        (
            {"required": [("v0", "v1"), ("v1", "v2"), ("v0", "v2")], "max_extra_arcs": 0},
            "max_extra_arcs is too small",
        ),
        ({"tiers": ["v0", "v1"]}, "list of lists"),
        ({"tiers": [["v0"], ["v0"]]}, "two tiers"),
    ],
)
def test_a_contradiction_or_a_misspelling_is_named(rows, options, message):
    with pytest.raises(nj.OptionError, match=message):
        learn(rows, **options)
