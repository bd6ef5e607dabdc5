"""Every verb through each interface, first call and second, on a small network and on a large one.

The comparisons with peers are in learning.py, inference.py, formats.py and l1.py.
"""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from common import quick, report, timed

import natjax as nj
from natjax.sklearn import NetworkClassifier, NetworkDensity


def calls(net, rows, folder):
    target = net.variables[-1]
    case = rows.iloc[0].drop(target).sample(frac=0.1, random_state=0).to_dict()
    holed = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)
    tables = nj.Network(
        nj.Node(n.name, n.states, n.parents, model=nj.Table(n.model.table())) for n in net.nodes
    )
    model, table = f"{folder}/net.json", f"{folder}/rows.csv"

    def command(*words):
        return partial(
            subprocess.run, [sys.executable, "-m", "natjax", *words], check=True, capture_output=True
        )

    return {
        "learn": partial(nj.learn, rows),
        "fit": partial(nj.fit, net.arcs, rows),
        "score": partial(nj.score, net, rows),
        "compress": partial(nj.compress, tables),
        "compare": partial(nj.compare, net, net),
        "markov_blankets": partial(nj.markov_blankets, rows == rows.iloc[0]),
        "save": partial(nj.save, net, model),
        "load": partial(nj.load, model),
        "write_table": partial(nj.write_table, rows, table),
        "read_table": partial(nj.read_table, table),
        "summary": net.summary,
        "sample": partial(net.sample, len(rows)),
        "log_prob": partial(net.log_prob, rows),
        "log_prob, gaps": partial(net.log_prob, holed),
        "query": partial(net.query, target, case),
        "marginals": partial(net.marginals, case),
        "mpe": partial(net.mpe, rows.iloc[0].iloc[5:].to_dict()),
        "posteriors": partial(net.posteriors, holed),
        "predict": partial(net.predict, rows, target),
        "impute": partial(net.impute, holed),
        "sensitivity": partial(net.sensitivity, target, net[target].states[0], case),
        "NetworkClassifier.fit": partial(NetworkClassifier().fit, rows.drop(columns=target), rows[target]),
        "NetworkDensity.fit": partial(NetworkDensity().fit, rows),
        "natjax --help": command("--help"),
        "natjax learn": command("learn", table, "-o", f"{folder}/learned.json"),
        "natjax query": command("query", model, target),
        "natjax predict": command("predict", model, table, target),
        "natjax convert": command("convert", model, f"{folder}/net.bif"),
    }


results = {}
for variables, parents, count in [(10, 3, 1000)] + [(150, 7, 10_000)] * (not quick):
    source = nj.random_network(variables, max_parents=parents, seed=2027)
    with tempfile.TemporaryDirectory() as scratch:
        for name, call in calls(source, source.sample(count), scratch).items():
            for turn in "first", "second":
                results.setdefault(name, {"seconds": name})[f"{variables} x {count:,}, {turn}"] = timed(call)[
                    1
                ]
report(list(results.values()))
