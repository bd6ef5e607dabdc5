import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from natjax.search.dag import Dag
from natjax.search.families import Family

changes = st.dictionaries(st.integers(0, 6), st.sets(st.integers(0, 6), max_size=3), max_size=3)


@given(st.lists(changes, max_size=25))
def test_ancestors_follow_every_change_and_a_cycle_changes_nothing(steps):
    dag, parents = Dag([Family(v, ()) for v in range(7)]), {v: set() for v in range(7)}
    for step in steps:
        is_acyclic = nx.is_directed_acyclic_graph(nx.DiGraph(parents | step))
        assert dag.replace([Family(v, tuple(sorted(group))) for v, group in step.items()]) == is_acyclic
        parents |= step if is_acyclic else {}
        for v in range(7):
            assert set(np.flatnonzero(dag.arc[v])) == set(dag.families[v].parents) == parents[v]
            assert set(np.flatnonzero(dag.ancestor[v])) == {v} | nx.descendants(nx.DiGraph(parents), v)
