"""What a fifth of the cells missing at random costs, on `paper` networks of 60 variables."""

from functools import partial

import numpy as np
from common import from_truth, quick, report, timed, truth

import natjax as nj

rows = []
for seed in range(100, 102 if quick else 105):
    source = from_truth(truth.source("paper", 20 if quick else 60, seed, most=4 if quick else 12))
    whole, test = source.sample(5000, seed=0), source.sample(20_000, seed=1)
    holed = whole.mask(np.random.default_rng(seed).random(whole.shape) < 0.2)
    row = {}
    for name, data in ("complete", whole), ("with gaps", holed):
        net, row[f"seconds, {name}"] = timed(partial(nj.learn, data))
        row[f"excess loss, {name}"] = (source.log_prob(test) - net.log_prob(test)).mean()
    rows.append(row)
report([{key: np.mean([row[key] for row in rows[1:]]) for key in rows[0]}])  # The first seed warms up.
