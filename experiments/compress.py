"""How well and how fast `nj.compress` works.

python experiments/compress.py [recovery] [exhaustive] [random] [cpcs] [--quick]
"""

import sys
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from common import SHARED, quick, report, timed

import natjax as nj
from natjax.compression import report as changes

rng = np.random.default_rng(2027)


def network_of(models):
    nodes = []
    for i, model in enumerate(models):
        *sizes, size = model.shape
        causes = [nj.Node(f"{i}.{j}", range(s), model=nj.Table(np.ones(s) / s)) for j, s in enumerate(sizes)]
        nodes += [*causes, nj.Node(i, range(size), [cause.name for cause in causes], model=model)]
    return nj.Network(nodes)


def compressed(tables, models="nat"):
    net = nj.compress(network_of([nj.Table(table) for table in tables]), tolerance=1, models=models)
    return [net[i].model.table() for i in range(len(tables))]


def random_tables(count, causes, most_states):
    shapes = rng.integers(2, most_states + 1, (count, causes + 1))
    return [rng.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in shapes]


def shuffled_nat(causes):
    net = nj.random_network(causes + 1, max_parents=causes, extra_arcs=0, seed=int(rng.integers(2**31)))
    table = max(net.nodes, key=lambda node: len(node.parents)).model.table()
    return table[np.ix_(*map(rng.permutation, table.shape))]


def recovery():
    tables = [
        shuffled_nat(causes) for causes in range(3, 5 if quick else 9) for _ in range(2 if quick else 20)
    ]
    errors = [np.abs(new - old).max() for old, new in zip(tables, compressed(tables), strict=True)]
    report([{"tables of NATs": len(tables), "share back within 1e-4": np.mean(np.array(errors) < 1e-4)}])


def exhaustive():
    """Against every tree with a leak and all inactive states. The other order is the mirrored tree."""
    tables, matched = random_tables(2 if quick else 30, 3, 2), 0
    starts = [
        nj.NAT(tree, [[[0.5, 0.5]]] * 3, [0.5, 0.5], inactive=inactive)
        for tree, inactive in product(nj.pci.all_trees(3, leak=True), product(range(2), repeat=3))
    ]
    causes = [nj.Node(name, range(2), model=nj.Table([0.5, 0.5])) for name in "abc"]
    rivals = nj.Network(
        [*causes, *(nj.Node(i, range(2), list("abc"), model=m) for i, m in enumerate(starts))]
    )
    cells = np.indices((2,) * 4).reshape(4, -1)
    rows = pd.DataFrame(
        {**dict(zip("abc", cells, strict=False)), **dict.fromkeys(range(len(starts)), cells[3])}
    )
    for table, found in zip(tables, compressed(tables), strict=True):
        fitted = nj.fit(rivals, rows, weights=table.ravel() * 1e5, smoothing=0)
        best = max((table * np.log(fitted[i].model.table())).sum() for i in range(len(starts)))
        matched += (table * np.log(found)).sum() > best - 1e-3
    report([{"three-cause tables": len(tables), "as good as exhaustive search": matched}])


def random():
    tables, rows = random_tables(4 if quick else 50, 5, 2 if quick else 4), []
    for kind in "nat", "noisy-max":
        compressed(tables, kind)
        found, seconds = timed(partial(compressed, tables, kind))
        error = np.mean([np.sqrt(np.mean((new - old) ** 2)) for old, new in zip(tables, found, strict=True)])
        rows.append(
            {"five-cause tables as": kind, "RMS error": error, "seconds a table": seconds / len(tables)}
        )
    report(rows)


def cpcs():
    rows = []
    for name in [] if quick else ["cpcs179", "cpcs360b"]:
        before = nj.load(SHARED / "data" / "networks" / f"{name}.uai.gz")
        after, seconds = timed(partial(nj.compress, before, tolerance=1e-3))
        row = {"network": name, "seconds": seconds, "error": changes(before, after)["error"].max()}
        cases = [case.sample(frac=0.1, random_state=0).to_dict() for _, case in before.sample(5).iterrows()]
        for label, net in ("before", before), ("after", after):
            row[f"parameters {label}"] = net.num_parameters
            row[f"ms {label}"] = 1000 * np.median([timed(partial(net.marginals, case))[1] for case in cases])
        rows.append(row)
    report(rows)


if __name__ == "__main__":
    parts = [recovery, exhaustive, random, cpcs]
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part()
