"""Leaving a local optimum: turn many neighbourhoods round, climb again, and keep the parts that gained."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jaxtyping import Float
from scipy.cluster.hierarchy import DisjointSet

from natjax.data import Dataset
from natjax.search.climb import LEAST_GAIN, Climber
from natjax.search.constraints import Constraints
from natjax.search.dag import Dag
from natjax.search.families import Family, Request

_MANY_CHILDREN = 5
_DETECTABLE = 2.0
"""Nats of dependence, whose absence would be noticed."""

Turns = Mapping[int, Sequence[int]]
"""For some variables, the children that are to become their parents."""


def hidden_colliders(dag: Dag, information: Float[np.ndarray, "variables variables"], data: Dataset) -> Turns:
    """The children that look like causes, given the pairs' mutual information times the rows.

    A child should depend on its parent's other neighbours, by about the product of the two links. A cause
    does not, and if it is taken for a child it needs the other causes as parents too.
    """
    turns, freedom = {}, np.array(data.sizes) - 1
    for hub, children in all_children(dag).items():
        others = np.flatnonzero(dag.arc[hub] | dag.arc[:, hub] | dag.arc[children].any(axis=0))
        others = others[others != hub]
        seen, is_pair = information[np.ix_(children, others)], others != np.array(children)[:, None]
        expected = np.outer(information[hub, children], information[hub, others]) * 2 / data.total
        is_telling = is_pair & ((expected > _DETECTABLE) | dag.arc[np.ix_(children, others)])
        votes = np.where(expected > 2 * seen, 1, -1) * is_telling
        is_cause = is_telling.any(axis=1) & (votes.sum(axis=1) >= 0)
        # Many weak causes show only together.
        beyond_chance = (seen - np.outer(freedom[children], freedom[others]) / 2)[is_pair].sum()
        is_cause |= not is_cause.any() and expected[is_pair].sum() > 2 * max(beyond_chance, _DETECTABLE)
        if is_cause.any():
            # A child that lies above a cause must turn too, or there would be a cycle.
            causes = np.array(children)[is_cause]
            turns[hub] = [child for child in children if dag.ancestor[causes, child].any()]
    return turns


def all_children(dag: Dag) -> Turns:
    hubs = np.flatnonzero(dag.arc.any(axis=0) & (dag.arc.sum(axis=0) + dag.arc.sum(axis=1) > 1))
    return {hub: np.flatnonzero(dag.arc[:, hub]).tolist() for hub in hubs.tolist()}


def escape(dag: Dag, climber: Climber, turns: Turns) -> None:
    for batch in _apart(dag, turns):
        trial = dag.copy()
        groups = [_turned(dag, hub, turns[hub], climber.constraints) for hub in batch]
        climber.families.evaluate([group[-1] for group in groups if group], thorough=True)
        found = iter(climber.families.evaluate([request for group in groups for request in group]))
        for group in [[next(found) for _ in group] for group in groups]:
            if all(family.winner for family in group):
                trial.replace(group)
        # With reversals allowed at once, the best first move would be straight back.
        climber.climb(trial, reverse=False)
        _finish(dag, trial, climber)


def hidden_roots(dag: Dag, information: Float[np.ndarray, "variables variables"]) -> list[int]:
    """The variables of many children that look as if they should have no parents.

    A cause that has taken one of its effects for a parent needs that effect's other causes too, though on
    its own it does not depend on them. One or two parents are cheap to doubt in any case.
    """
    children, parents = dag.arc.sum(axis=0), dag.arc.sum(axis=1)
    has_stranger = (dag.arc & (information < 2 * _DETECTABLE)).any(axis=1)
    is_doubtful = (parents <= 2) | has_stranger & (2 * children >= parents)
    return np.flatnonzero(is_doubtful & (parents > 0) & (children >= _MANY_CHILDREN)).tolist()


def uproot(dag: Dag, climber: Climber, roots: Sequence[int]) -> None:
    """Take away the parents of all the roots, and let the other variables choose them first."""
    trial, required = dag.copy(), climber.constraints.required
    trial.replace(climber.families.evaluate([Request(root, required[root]) for root in roots]))
    climber.climb(trial, reverse=False, fixed=roots)
    _finish(dag, trial, climber)


def _finish(dag: Dag, trial: Dag, climber: Climber) -> None:
    climber.climb(trial)
    merge(dag, trial.families, climber.constraints)
    climber.surveyor.forget_all_but(dag.families)


def merge(dag: Dag, other: Sequence[Family], constraints: Constraints) -> None:
    """Take from `other` each group of families that is shorter there. Reversed arcs tie a group together."""
    changed = [family for family in other if family is not dag.families[family.child]]
    ties = DisjointSet(range(len(other)))
    for family in changed:
        for parent in family.parents:
            if dag.arc[parent, family.child]:
                ties.merge(family.child, parent)
    groups: dict[int, list[Family]] = {}
    for family in changed:
        groups.setdefault(ties[family.child], []).append(family)

    def gain(group: Sequence[Family]) -> float:
        return sum(dag.families[family.child].length - family.length for family in group)

    for group in [*sorted(groups.values(), key=gain, reverse=True), changed]:
        before = [dag.families[family.child] for family in group]
        if gain(group) > LEAST_GAIN and dag.replace(group) and not constraints.admits(dag):
            dag.replace(before)


def _turned(dag: Dag, hub: int, children: Sequence[int], constraints: Constraints) -> list[Request]:
    own, children = dag.families[hub], [child for child in children if dag.arc[child, hub]]
    requests = [Request(child, dag.families[child].toggled(hub), dag.families[child]) for child in children]
    requests.append(Request(hub, tuple(sorted([*own.parents, *children])), own))
    return requests if all(constraints.permits(*request[:2]) for request in requests) else []


def _apart(dag: Dag, turns: Turns) -> Iterator[list[int]]:
    """Batches of hubs whose families and children do not meet, the largest first."""
    hubs = sorted(turns, key=lambda hub: -len(turns[hub]) - len(dag.families[hub].parents))
    while hubs:
        batch, later, taken = [], [], set[int]()
        for hub in hubs:
            touched = {hub, *turns[hub], *dag.families[hub].parents}
            if taken & touched:
                later.append(hub)
            else:
                batch.append(hub)
                taken |= touched
        yield batch
        hubs = later
