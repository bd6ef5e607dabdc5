from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import natjax as nj

PAIRS = list(combinations(range(5), 2))


@st.composite
def dags(draw):
    order = draw(st.permutations(range(5)))
    return [(order[a], order[b]) for a, b in PAIRS if draw(st.booleans())]


def immoralities(arcs):
    links = set(map(frozenset, arcs))
    return {(a, b, c) for (a, c), (b, d) in permutations(arcs, 2) if c == d and {a, b} not in links}


def equivalent(arcs):
    """Every graph with the same skeleton and immoralities, by trying each order of the variables."""
    turned = {
        frozenset(tuple(sorted(arc, key=order.index)) for arc in arcs) for order in permutations(range(5))
    }
    return [graph for graph in turned if immoralities(graph) == immoralities(arcs)]


def uniform(arcs, names):
    parents = {name: [a for a, b in arcs if b == name] for name in names}
    tables = {name: nj.Table(np.full((2,) * (len(group) + 1), 0.5)) for name, group in parents.items()}
    return nj.Network(nj.Node(name, [0, 1], parents[name], model=tables[name]) for name in names)


@settings(max_examples=150)
@given(dags())
def test_the_cpdag_directs_what_all_equivalent_graphs_share(arcs):
    shared = frozenset.intersection(*equivalent(arcs))
    found = nj.cpdag(arcs)
    assert set(found.arcs) == shared
    assert set(found.undirected) == set(arcs) - shared


@given(dags())
def test_equivalent_graphs_differ_only_as_dags(arcs):
    other = max(equivalent(arcs), key=lambda graph: len(graph - set(arcs)))
    assert nj.compare(other, arcs)["shd"].tolist() == [0, len(other - set(arcs)), 0]


def test_a_worked_comparison():
    truth = uniform([("a", "c"), ("b", "c"), ("c", "d"), ("d", "e")], "abcde")
    table = nj.compare([("a", "c"), ("c", "b"), ("a", "e")], truth)
    assert table.loc["skeleton"].tolist() == pytest.approx([2 / 3, 2 / 4, 4 / 7, 3])
    assert table.loc["dag"].tolist() == pytest.approx([1 / 3, 1 / 4, 2 / 7, 4])
    assert table.loc["cpdag"].tolist() == [0, 0, 0, 5]


def test_empty_graphs():
    assert nj.compare([], []).loc["dag"].tolist() == [1, 1, 1, 0]
    assert nj.compare([], [("a", "b")]).loc["dag"].tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([("a", "b"), ("b", "a")], "cycle"),
        ([("a", "a")], "cycle"),
        (("ab", "cd"), "pairs, but found 'ab'"),
        ("model.json", "pairs, but found 'model.json'"),
        (nj.cpdag([("a", "b")]), "pairs"),
        (uniform([], "xy"), "share no variable"),
    ],
)
def test_what_is_no_comparable_graph_is_refused(graph, message):
    with pytest.raises(nj.OptionError, match=message):
        nj.compare(graph, uniform([], "ab"))
