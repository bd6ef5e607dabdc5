"""Frames written as files that read back as themselves, and that a spreadsheet will not run."""

from pathlib import Path
from typing import Any

import pandas as pd

from natjax.data.columns import Column
from natjax.data.files import PARQUET
from natjax.data.labels import escape
from natjax.errors import OptionError
from natjax.files import AnyPath, replacing

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


def write_table(frame: pd.DataFrame, path: AnyPath) -> None:
    """Write CSV or TSV (gzipped too) or Parquet, by suffix, whole or not at all. The index is left out."""
    sep = written_separator(path)
    with replacing(path) as scratch:
        if sep is None:
            frame.rename(columns=str).apply(_of_one_type).to_parquet(scratch, index=False)
        else:
            write_text(frame, scratch, sep)


def write_text(frame: pd.DataFrame, target: Any, sep: str = ",") -> None:
    """Write to a path or a stream. What a spreadsheet would run gets an apostrophe, which reading drops."""
    safe = frame.apply(lambda column: column if column.dtype.kind in "biuf" else _escaped(column))
    # A row of empty cells would be read as a blank line.
    gap = "NA" if frame.isna().all(axis=1).any() else ""
    safe.rename(columns=_escape_label).to_csv(target, sep=sep, na_rep=gap, index=False, lineterminator="\n")


def written_separator(path: AnyPath) -> str | None:
    """The separator that a suffix asks for, or None for Parquet. Other suffixes are refused."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if name.endswith(PARQUET):
        return None
    if suffix not in _SEPARATORS:
        raise OptionError(f"Cannot write a table to {path}. End the name in .csv, .tsv, .csv.gz or .parquet.")
    return _SEPARATORS[suffix]


def _escape_label(label: Any) -> Any:
    return escape(label) if isinstance(label, str) else label


def _escaped(column: pd.Series) -> pd.Series:
    picks, labels = pd.factorize(column)
    cells = Column(list(labels), picks).spread([_escape_label(label) for label in labels], None, object)
    return pd.Series(cells, column.index, object)


def _of_one_type(column: pd.Series) -> pd.Series:
    """Parquet cannot mix text and numbers in a column."""
    labels = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return (
        column.map(str, na_action="ignore")
        if pd.api.types.infer_dtype(labels).startswith("mixed")
        else column
    )
