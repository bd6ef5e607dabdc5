"""From users' tables to codes, and back."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from natjax.data.dataset import Dataset
from natjax.data.variables import Name, Variable


def encode(
    data: Any,
    *,
    states: Mapping[Name, Sequence[Any]] | None = None,
    inactive: Mapping[Name, Any] | None = None,
    weights: Any = None,
    interventions: Any = None,
) -> Dataset:
    """Find the variables of a table, and code its rows. A `Dataset` is returned as it is."""
    if isinstance(data, Dataset):
        return data
    frame = pd.DataFrame(data)
    variables = [Variable(name, tuple(sorted(frame[name].dropna().unique().tolist()))) for name in frame]
    return encode_for(variables, frame)


def encode_for(
    variables: Sequence[Variable], data: Any, *, unknown: Literal["error", "missing"] = "error"
) -> Dataset:
    """Code rows for known variables. Columns match by name, and an absent one is all gaps."""
    frame = pd.DataFrame(data).reindex(columns=[variable.name for variable in variables])
    codes = [pd.Index(variable.states).get_indexer(frame[variable.name]) for variable in variables]
    return Dataset(tuple(variables), np.array(codes, np.int16).T, frame.index)


def decode(variables: Sequence[Variable], codes: np.ndarray, index: pd.Index | None = None) -> pd.DataFrame:
    """A frame of labels."""
    columns = {v.name: pd.Categorical.from_codes(codes[:, i], v.states) for i, v in enumerate(variables)}
    return pd.DataFrame(columns, index=index)
