"""Compact families as plain tables, for a format that lacks their kind."""

import math
from collections.abc import Callable, Iterator

from natjax.data import Name
from natjax.errors import LimitError
from natjax.models import LocalModel, Table
from natjax.network import Network, Node

MAX_EXPANDED_ENTRIES = 2**23
"""In all the tables made for one file, which then takes a few hundred megabytes."""


def as_tables(net: Network, keep: Callable[[LocalModel], bool]) -> Network:
    """The network with each compact model as its full table, unless `keep` accepts the model."""
    entries = {
        node.name: math.prod(node.model.shape)
        for node in net.nodes
        if not isinstance(node.model, Table) and not keep(node.model)
    }
    if sum(entries.values()) > MAX_EXPANDED_ENTRIES:
        largest = net[max(entries, key=entries.__getitem__)]
        raise LimitError(
            f"As tables, the compact families would have more than {MAX_EXPANDED_ENTRIES:,} entries; the "
            f'largest is {largest.name!r}, with {len(largest.parents)} parents. Pass compact="gates" to '
            "write them as small tables over added variables, or save as .json."
        )
    return Network(
        Node.of(node.variable, node.parents, Table(node.model.table())) if node.name in entries else node
        for node in net.nodes
    )


def as_gates(net: Network) -> Network:
    """The de-causalized network: small tables, with the hidden variables after the network's own."""
    taken = set(net.variables)
    families = [list(_gates(node, taken)) for node in net.nodes]
    return Network([*(nodes[-1] for nodes in families), *(gate for nodes in families for gate in nodes[:-1])])


def _gates(node: Node, taken: set[Name]) -> Iterator[Node]:
    names = dict(enumerate([*node.parents, node.name]))
    *hidden, last = node.model.factors()
    for number, ((*given, own), table) in enumerate(hidden, 1):
        name = f"{node.name}_gate{number}"
        while name in taken:
            name += "_"
        names[own] = name
        taken.add(name)
        states = [f"s{code}" for code in range(table.shape[-1])]
        yield Node(name, states, [names[i] for i in given], model=Table(table))
    yield Node.of(node.variable, [names[i] for i in last.scope[:-1]], Table(last.table))
