"""From a question in labels to one in codes."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from natjax.data import GAP, Name, Variable
from natjax.data.names import resolve
from natjax.errors import DataError, LimitError, OptionError
from natjax.inference.engine import Engine
from natjax.inference.families import Case
from natjax.models import LocalModel, Table

Given: TypeAlias = Mapping[Name, Any] | pd.Series | None

MAX_JOINT_STATES = 2**10


class Catalogue:
    """A network's variables, for quick look-up."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        self.positions: dict[Any, int] = {
            variable.name: position for position, variable in enumerate(variables)
        }

    def position(self, name: Any, role: str) -> int:
        if isinstance(name, Hashable) and name in self.positions:
            return self.positions[name]
        try:
            return self.positions[resolve(name, self.positions, role)]
        except OptionError as error:
            raise DataError(str(error)) from None

    @cached_property
    def indexes(self) -> list[pd.Index]:
        """Each variable's states. Variables with the same states share an index."""
        distinct = {repr(variable.states): variable.states for variable in self.variables}
        built = {key: pd.Index(states) for key, states in distinct.items()}
        return [built[repr(variable.states)] for variable in self.variables]

    def entries(self, given: Given, role: str) -> dict[int, Any]:
        if given is not None and not isinstance(given, Mapping | pd.Series):
            raise DataError(f"{role} must be a dict keyed by variable, not a {type(given).__name__}.")
        return {} if given is None else {self.position(name, role): value for name, value in given.items()}

    def codes(self, given: Given, role: str) -> dict[int, int]:
        """The code of each observed variable. None and NaN are no observation."""
        entries = self.entries(given, role).items()
        return {at: self.variables[at].code(value) for at, value in entries if pd.isna(value) is not True}


def pose(
    catalogue: Catalogue,
    engine: Engine,
    evidence: Given,
    likelihood: Given = None,
    do: Given = None,
    joint: Sequence[int] = (),
) -> tuple[Engine, Case]:
    """A network and hard evidence that ask the same question.

    An intervention replaces a family by a certainty. A likelihood becomes an observed child. A joint
    becomes the last variable, which has a state for each combination.
    """
    variables, sizes = catalogue.variables, engine.graph.sizes
    case = np.full(len(variables), GAP, np.int16)
    seen = catalogue.codes(evidence, "The evidence")
    case[list(seen)] = list(seen.values())
    changes: dict[int, tuple[tuple[int, ...], LocalModel]] = {
        at: ((), Table(np.arange(sizes[at]) == code)) for at, code in catalogue.codes(do, "do=").items()
    }
    for at, weights in catalogue.entries(likelihood, "likelihood=").items():
        changes[len(case)], case = ((at,), _sensor(variables[at], weights)), np.append(case, [1])
    if joint:
        changes[len(case)], case = (
            (tuple(joint), _combination([sizes[at] for at in joint])),
            np.append(case, [GAP]),
        )
    return engine.edited(changes) if changes else engine, case


def _sensor(variable: Variable, weights: Any) -> Table:
    """A binary child that is on with a probability in proportion to the weight of its parent's state."""
    if isinstance(weights, Mapping | pd.Series):
        by_code = {variable.code(state): weight for state, weight in weights.items()}
        weights = [by_code.get(code) for code in range(variable.size)]
    try:
        on = np.array(weights, float)
    except (TypeError, ValueError):
        on = np.empty(0)
    if on.shape != (variable.size,) or not (np.isfinite(on).all() and on.min() >= 0 and on.max() > 0):
        raise DataError(
            f"The likelihood of {variable.name!r} is {weights!r}. Give a finite weight of 0 or more for each "
            f"of its {variable.size} states, and not all 0."
        )
    return Table(np.column_stack([1 - on / on.max(), on / on.max()]))


def _combination(sizes: Sequence[int]) -> Table:
    if (count := math.prod(sizes)) > MAX_JOINT_STATES:
        raise LimitError(
            f"The joint has {count:,} combinations of states; the limit is {MAX_JOINT_STATES:,}. "
            "Ask about fewer variables, or score the combinations of interest with log_prob."
        )
    return Table(np.eye(count).reshape(*sizes, count))
