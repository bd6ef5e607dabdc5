"""Model files: how long a BIF file takes to load, and whether the peers read what natjax writes."""

import gzip
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyagrum as gum
from common import SHARED, quick, report, timed
from pgmpy import readwrite

import natjax as nj

LOADERS = {
    "natjax": ("import natjax as nj; nj.load", "nj.load(path)"),
    "pyAgrum": ("import pyagrum as gum", "gum.loadBN(path)"),
    "pgmpy": ("from pgmpy.readwrite import BIFReader", "BIFReader(path).get_model()"),
}
STOPWATCH = """
import sys, time
path, start = sys.argv[1], time.perf_counter()
{setup}
print(time.perf_counter() - start)
for _ in range({repeats}):
    start = time.perf_counter()
    {load}
    print(time.perf_counter() - start)
"""
PGMPY = {
    "bif": "BIFReader",
    "bifxml": "XMLBIFReader",
    "net": "NETReader",
    "xdsl": "XDSLReader",
    "uai": "UAIReader",
}


def load_times(name, folder):
    """Each tool in a fresh process: its import, its first load, and the best of its later loads."""
    path = folder / f"{name}.bif"
    path.write_bytes(gzip.decompress((SHARED / "data" / "networks" / f"{name}.bif.gz").read_bytes()))
    for tool, (setup, load) in LOADERS.items():
        script = STOPWATCH.format(setup=setup, load=load, repeats=2 if tool == "pgmpy" else 5)
        printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
        imports, first, *later = map(float, printed.split())
        yield {
            "network": name,
            "tool": tool,
            "import (s)": imports,
            "first load (s)": first,
            "warm load (s)": min(later),
        }


def agrum_table(bn, family):
    cpt = bn.cpt(family[-1])
    return cpt.toarray().transpose([cpt.names[::-1].index(name) for name in family])


def pgmpy_table(model, family):
    family = [name if name in model else f"var_{name}" for name in family]
    cpd = model.get_cpds(family[-1])
    return cpd.values.transpose([cpd.variables.index(name) for name in family])


def agreement(net, folder):
    """The largest difference between a probability of `net` and a peer's reading of the saved file."""
    for suffix, reader in PGMPY.items():
        path = str(folder / f"written.{suffix}")
        _, seconds = timed(lambda path=path: nj.save(net, path, compact="table"))
        name = {old: str(i) if suffix == "uai" else old for i, old in enumerate(net.variables)}
        families = [([name[n] for n in (*node.parents, node.name)], node.model.table()) for node in net.nodes]
        peers = {
            "pyAgrum": (agrum_table, gum.loadBN(path)),
            "pgmpy": (pgmpy_table, getattr(readwrite, reader)(path).get_model()),
        }
        errors = {
            f"{peer}: largest error": max(
                float(np.abs(read(model, f) - table).max()) for f, table in families
            )
            for peer, (read, model) in peers.items()
        }
        yield {"format": suffix, "save (s)": seconds, **errors}


warnings.simplefilter("ignore", nj.NatjaxWarning)  # UAI has no names
with tempfile.TemporaryDirectory() as scratch:
    report(
        [
            row
            for name in (["alarm"] if quick else ["alarm", "munin"])
            for row in load_times(name, Path(scratch))
        ]
    )
    report(list(agreement(nj.random_network(10 if quick else 30, max_parents=4), Path(scratch))))
