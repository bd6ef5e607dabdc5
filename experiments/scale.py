"""How time, memory, compilations and rounds grow with the rows, the variables and the parents.

Each size runs in a new process, twice; the time is the second run's.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import jax
import matplotlib.pyplot as plt
from common import RESULTS, quick, report, timed

import natjax as nj

BASE = (
    {"rows": 500, "variables": 20, "parents": 3} if quick else {"rows": 5000, "variables": 200, "parents": 12}
)
LARGER = {"rows": [10], "variables": [5], "parents": [2]}
if "--large" in sys.argv:
    LARGER = {"rows": [10, 100], "variables": [5, 25], "parents": [2, 3]}


def measure(size):
    events, rounds = [], []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    source = nj.random_network(size["variables"], max_parents=size["parents"], seed=1)
    rows = source.sample(size["rows"], seed=0)
    _, cold = timed(lambda: nj.learn(rows))
    _, warm = timed(lambda: nj.learn(rows, progress=rounds.append))
    return size | {
        "cold seconds": cold,
        "seconds": warm,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "compilations": sum(event.endswith("backend_compile_duration") for event in events),
        "rounds": len(rounds),
    }


if __name__ == "__main__":
    sizes = [BASE] + [BASE | {key: BASE[key] * times} for key in BASE for times in LARGER[key]]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        results = list(pool.map(measure, sizes))
    report(results)
    figure, axes = plt.subplots(2, 3, figsize=(10, 5), sharex="col", sharey="row", layout="constrained")
    for column, key in zip(axes.T, BASE, strict=True):
        line = [row for row in results if row is results[0] or row[key] != BASE[key]]
        for axis, quantity in zip(column, ["seconds", "peak GB"], strict=True):
            axis.loglog([row[key] for row in line], [row[quantity] for row in line], "o-")
            axis.set(xlabel=key, ylabel=quantity)
    RESULTS.mkdir(exist_ok=True)
    figure.savefig(RESULTS / "scale.png")
