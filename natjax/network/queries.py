"""`Network`'s questions about one case.

They share `method`, which is "exact", "sample", or "auto" for exact if that is affordable; `samples`,
the effective number of draws to aim at; and `seed`.
"""

import warnings
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from natjax.data import GAP, Label, Name, decode
from natjax.errors import NatjaxWarning, OptionError
from natjax.inference.cases import refuse_impossible
from natjax.inference.engine import Answers, Engine
from natjax.inference.families import Case, blank
from natjax.inference.options import SAMPLES, Method, Options, check_count
from natjax.network.evidence import Given, pose

if TYPE_CHECKING:
    from natjax.network.network import Network


def query(
    net: "Network",
    target: Name | list[Name] | tuple[Name, ...],
    evidence: Given = None,
    *,
    likelihood: Given = None,
    do: Given = None,
    method: Method = "auto",
    samples: int = SAMPLES,
    seed: int = 0,
) -> pd.Series:
    """The posterior of one variable, indexed by state, or the joint posterior of a list of them.

    Args:
        evidence: the observed state of some variables.
        likelihood: for some variables, the probability of an outside observation under each state.
        do: states set by intervention.

    A sampled answer has `attrs["standard_error"]`.
    """
    catalogue, options = net.catalogue, Options(method, samples, seed)
    names = list(target) if isinstance(target, list | tuple) else [target]
    targets = [catalogue.position(name, "The query") for name in names]
    if not targets or len(set(targets)) < len(targets):
        raise OptionError(f"The query is about {names}. Name at least one variable, and each only once.")
    if len(targets) == 1:
        engine, case = pose(catalogue, net.engine, evidence, likelihood, do)
        wanted, index, name = targets, catalogue.indexes[targets[0]], catalogue.variables[targets[0]].name
    else:
        engine, case = pose(catalogue, net.engine, evidence, likelihood, do, joint=targets)
        index = pd.MultiIndex.from_product([catalogue.indexes[at] for at in targets], names=names)
        wanted, name = [len(case) - 1], "probability"
    return _series(_answer(engine, case, wanted, options), slice(1, None), index, name)


def marginals(
    net: "Network",
    evidence: Given = None,
    *,
    likelihood: Given = None,
    do: Given = None,
    method: Method = "auto",
    samples: int = SAMPLES,
    seed: int = 0,
) -> dict[Name, pd.Series]:
    """What `query` gives for each variable, in about twice the time of one."""
    catalogue = net.catalogue
    engine, case = pose(catalogue, net.engine, evidence, likelihood, do)
    answers = _answer(engine, case, range(len(net)), Options(method, samples, seed))
    parts = zip(catalogue.positions, catalogue.indexes, spans(net.graph.sizes), strict=True)
    return {name: _series(answers, span, index, name) for name, index, span in parts}


def mpe(
    net: "Network",
    evidence: Given = None,
    *,
    do: Given = None,
    method: Method = "auto",
    seed: int = 0,
) -> dict[Name, Label]:
    """The most probable explanation: the likeliest joint state of all the variables, observed ones included.

    A model's hidden variables are summed out first, which can cost as much as its table. Past the limit,
    "auto" warns and gives the best state that a local search finds.
    """
    engine, case = pose(net.catalogue, net.engine, evidence, do=do)
    best, approximate = engine.question(case, Options(method, seed=seed)).mpe()
    if approximate:
        warn_of_fallback(method, "This explanation is the best that a local search found.")
    return {variable.name: variable.states[code] for variable, code in zip(net.schema, best, strict=True)}


def sample(
    net: "Network",
    rows: int,
    evidence: Given = None,
    *,
    likelihood: Given = None,
    do: Given = None,
    method: Method = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """Independent draws. Given evidence too costly for that, "auto" warns and resamples weighted draws."""
    check_count("The number of rows", rows, least=0)
    options = Options(method, seed=seed)
    engine, case = pose(net.catalogue, net.engine, evidence, likelihood, do)
    if (case == GAP).all():
        return decode(
            net.schema, engine.families.fill_forward(blank(rows, case), np.random.default_rng(seed))
        )
    codes, approximate = engine.question(case, options).sample(rows)
    if approximate:
        warn_of_fallback(method, "These rows were resampled from weighted draws, so some repeat.")
    return decode(net.schema, codes[:, : len(net)])


def spans(sizes: Any) -> list[slice]:
    """The columns of `Answers` that hold each wanted variable."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=1))]


def warn_of_fallback(method: Method, outcome: str, depth: int = 0) -> None:
    if method == "auto":
        message = f'An exact answer is too costly. {outcome} Pass method="sample" to ask for this.'
        warnings.warn(message, NatjaxWarning, stacklevel=3 + depth)


def _answer(engine: Engine, case: Case, wanted: Any, options: Options) -> Answers:
    answers = engine.answer(case[None], wanted, options)
    if answers.values[0, 0] == -np.inf:
        refuse_impossible()
    if answers.sampled[0]:
        worst = answers.errors[0, 1:].max()
        warn_of_fallback(options.method, f"It was sampled, with standard errors up to {worst:.2g}.", depth=1)
    return answers


def _series(answers: Answers, span: slice, index: pd.Index, name: Name) -> pd.Series:
    series = pd.Series(answers.values[0, span], index, name=name, copy=False)
    if answers.sampled[0]:
        series.attrs.update(method="sample", standard_error=answers.errors[0, span].tolist())
    return series
