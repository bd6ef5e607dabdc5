"""What the readers of other tools' files share: checked numbers, and a network built piece by piece."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from jaxtyping import Float

from natjax.errors import FormatError, LimitError
from natjax.limits import MAX_STATES, MAX_TABLE_ENTRIES, MAX_VARIABLES
from natjax.models import LocalModel, Table
from natjax.network import Network, Node

ROUNDING = 0.011
"""How far from 1 a row may sum and still be put down to rounding, as in 0.33 0.33 0.33."""
MAX_FILE_ENTRIES = 2 * MAX_TABLE_ENTRIES
_MAX_AXES = 64  # NumPy's limit

Layout: TypeAlias = Literal["standard", "javabayes", "agrum"]
"""The order of a table's numbers. As a rule the child varies fastest, and then the last parent.
In JavaBayes the child varies slowest, and aGrUM reverses the parents."""


class Draft:
    """A network as far as its file has been read. Variables are declared before they are used."""

    def __init__(self) -> None:
        self.states: dict[str, Sequence[str]] = {}
        self._nodes: dict[str, Node] = {}
        self._entries = 0

    def declare(self, name: str, states: Sequence[str]) -> None:
        if name in self.states:
            raise FormatError(f"{name!r} is declared twice.")
        if not states:
            raise FormatError(f"{name!r} has no states.")
        check_counts(len(self.states) + 1, len(states))
        self.states[name] = states

    def shape(self, name: str, parents: Sequence[str]) -> tuple[int, ...]:
        """The parents' numbers of states, then the variable's."""
        if strangers := [member for member in (name, *parents) if member not in self.states]:
            raise FormatError(f"the family of {name!r} names {strangers[0]!r}, which is not declared.")
        return tuple(len(self.states[member]) for member in (*parents, name))

    def reserve(self, name: str, parents: Sequence[str]) -> tuple[int, ...]:
        """The shape of a table that is about to be allocated, if it is within the limits."""
        shape = self.shape(name, parents)
        entries = math.prod(shape[:_MAX_AXES])
        self._entries += entries
        if len(shape) > _MAX_AXES or entries > MAX_TABLE_ENTRIES or self._entries > MAX_FILE_ENTRIES:
            raise LimitError(
                f"the table of {name!r}, over {len(parents)} parents, passes the limit of "
                f"{MAX_TABLE_ENTRIES:,} entries in a table or {MAX_FILE_ENTRIES:,} in a file."
            )
        return shape

    def define(self, name: str, parents: Sequence[str], model: LocalModel) -> None:
        if name in self._nodes:
            raise FormatError(f"{name!r} is given probabilities twice.")
        self._nodes[name] = Node(name, self.states[name], parents, model=model)

    def define_table(self, name: str, parents: Sequence[str], table: np.ndarray) -> None:
        self.define(name, parents, Table(distributions(name, table)))

    def network(self) -> Network:
        if lacking := [name for name in self.states if name not in self._nodes]:
            raise FormatError(f"{lacking[0]!r} has no probabilities. The file may be cut short.")
        return Network(self._nodes[name] for name in self.states)


def check_counts(variables: int, states: int) -> None:
    if variables > MAX_VARIABLES:
        raise LimitError(f"it has more variables than the limit of {MAX_VARIABLES:,}.")
    if states > MAX_STATES:
        raise LimitError(f"a variable has {states:,} states; the limit is {MAX_STATES:,}.")


def numbers(name: str, words: Sequence[str], shape: Sequence[int], layout: Layout = "standard") -> np.ndarray:
    """The words as an array of this shape."""
    if len(words) != math.prod(shape):
        raise FormatError(f"{name!r} has {len(words):,} numbers where it needs {math.prod(shape):,}.")
    try:
        flat = np.array(words, float)
    except ValueError as error:
        raise FormatError(f"{name!r} has a word among its numbers ({error!s:.80}).") from None
    *parents, child = range(len(shape))
    axes = {"standard": [*parents, child], "javabayes": [child, *parents], "agrum": [*parents[::-1], child]}
    return flat.reshape([shape[axis] for axis in axes[layout]]).transpose(np.argsort(axes[layout]))


def distributions(name: str, rows: Float[np.ndarray, "*rows states"]) -> Float[np.ndarray, "*rows states"]:
    """The rows with their rounding normalised away."""
    sums = rows.clip(0, 2).sum(axis=-1, keepdims=True)
    valid = (rows >= 0) & (abs(sums - 1) <= ROUNDING)
    if not valid.all():
        at = np.argwhere(~valid)[0, :-1].tolist()
        raise FormatError(
            f"{name!r} has the probabilities {rows[*at].tolist()}{f' in row {at}' if at else ''}, "
            "but they must be >= 0 and sum to 1."
        )
    return rows / sums


def listed(values: np.ndarray, separator: str = " ") -> str:
    """The numbers with all their digits, the last axis varying fastest."""
    return separator.join(map(repr, np.ravel(values).tolist()))
