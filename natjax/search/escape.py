"""Leaving a local optimum: turn many neighbourhoods round, climb again, and keep the parts that gained."""

from collections.abc import Iterable, Iterator

import networkx as nx
import numpy as np

from natjax.search.climb import LEAST_GAIN, Climber
from natjax.search.constraints import Constraints
from natjax.search.dag import Dag
from natjax.search.families import Family, Request


def escape(dag: Dag, climber: Climber, hubs: Iterable[int]) -> None:
    """For each hub, try making its children its parents."""
    for batch in _apart(dag, list(hubs)):
        trial = dag.copy()
        requests = [request for hub in batch for request in _turned(dag, hub, climber.constraints)]
        turned = climber.families.evaluate(requests)
        if turned and all(family.winner for family in turned) and trial.replace(turned):
            climber.climb(trial)
            merge(dag, trial, climber)


def merge(dag: Dag, other: Dag, climber: Climber) -> None:
    """Take from `other` each group of families that is shorter there. Reversed arcs tie a group together."""
    changed = [v for v, family in enumerate(other.families) if family is not dag.families[v]]
    ties = nx.Graph((v, p) for v in changed for p in other.families[v].parents if dag.arc[p, v])
    ties.add_nodes_from(changed)
    groups = [[other.families[v] for v in sorted(group)] for group in nx.connected_components(ties)]

    def gain(group: list[Family]) -> float:
        return sum(dag.families[family.child].length - family.length for family in group)

    for group in [*sorted(groups, key=gain, reverse=True), other.families]:
        before = [dag.families[family.child] for family in group]
        if gain(group) > LEAST_GAIN and dag.replace(group) and not climber.constraints.admits(dag):
            dag.replace(before)


def _turned(dag: Dag, hub: int, constraints: Constraints) -> list[Request]:
    children = np.flatnonzero(dag.arc[:, hub]).tolist()
    own = dag.families[hub]
    if not children:
        return []
    freed = [Request(child, dag.families[child].toggled(hub), dag.families[child]) for child in children]
    requests = [Request(hub, tuple(sorted([*own.parents, *children])), own), *freed]
    return requests if all(constraints.permits(*request[:2]) for request in requests) else []


def _apart(dag: Dag, hubs: list[int]) -> Iterator[list[int]]:
    """Batches of hubs that change no family in common."""
    while hubs:
        batch, later, taken = [], [], np.zeros(len(dag.families), bool)
        for hub in hubs:
            touched = dag.arc[:, hub] | dag.arc[hub]
            touched[hub] = True
            if (taken & touched).any():
                later.append(hub)
            else:
                batch.append(hub)
                taken |= touched
        yield batch
        hubs = later
