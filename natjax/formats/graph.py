"""The graph without the numbers, for Graphviz and networkx."""

from typing import TYPE_CHECKING

from natjax.drawing import dot
from natjax.network import Network

if TYPE_CHECKING:
    import networkx as nx


def write_dot(net: Network) -> str:
    return dot.source({node.name: node.model.kind for node in net.nodes}, net.arcs)


def to_networkx(net: Network) -> "nx.DiGraph":
    """The network's graph. Each node has the attributes `states` and `kind`."""
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from((node.name, {"states": node.states, "kind": node.model.kind}) for node in net.nodes)
    graph.add_edges_from(net.arcs)
    return graph
