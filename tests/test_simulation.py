import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import natjax as nj
from natjax.formats import to_networkx


@settings(max_examples=60)
@given(st.integers(1, 60), st.integers(2, 15), st.sampled_from([0, 0.05, 0.3]), st.integers(0, 2**32))
def test_it_is_connected_as_dense_as_asked_and_fully_nat_modeled(count, most, extra, seed):
    net = nj.random_network(count, max_parents=most, extra_arcs=extra, seed=seed)
    assert net.variables == [f"x{i}" for i in range(count)]
    assert nx.is_weakly_connected(to_networkx(net))
    assert len(net.arcs) == count - 1 + int(extra * (count - 1) + 1e-9)
    assert max(map(len, net.graph.parents)) == min(most, count - 1)
    assert all((node.model.kind == "nat") == (len(node.parents) > 1) for node in net.nodes)


def test_the_share_of_nats_is_the_papers():
    nets = [nj.random_network(200, seed=seed) for seed in range(5)]
    assert 0.18 <= np.mean([node.model.kind == "nat" for net in nets for node in net.nodes]) <= 0.28
    assert set(nets[0].graph.sizes) == {2, 3}
    forward = [parent < child for child, parents in enumerate(nets[0].graph.parents) for parent in parents]
    assert 0.3 < np.mean(forward) < 0.7


def test_it_scales_to_thousands_of_variables_and_wide_families():
    net = nj.random_network(5000, max_parents=40)
    assert max(map(len, net.graph.parents)) == 40
    assert net.num_parameters < 30_000


def test_the_seed_fixes_the_network():
    first, again, other = (nj.random_network(20, seed=seed).sample(20) for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


def test_names_states_and_leaks_can_be_chosen():
    net = nj.random_network(list("abcd"), states=4, leaky=1, extra_arcs=100)
    assert net.variables == list("abcd") and net.graph.sizes == (4,) * 4 and len(net.arcs) == 6
    assert all(node.model.has_leak for node in net.nodes if node.model.kind == "nat")


@pytest.mark.parametrize(
    "bad", [{"variables": 0}, {"max_parents": 0}, {"states": (1, 2)}, {"extra_arcs": -1}, {"leaky": 2}]
)
def test_a_bad_option_is_named(bad):
    with pytest.raises(nj.OptionError, match=next(iter(bad))):
        nj.random_network(**{"variables": 5, **bad})


def test_too_many_variables_are_refused():
    with pytest.raises(nj.LimitError):
        nj.random_network(10**9)
