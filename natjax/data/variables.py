"""A variable: its name, its states, and what is known about them."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from natjax.errors import DataError

Name: TypeAlias = str | int
Label: TypeAlias = str | int | float | bool


@dataclass(frozen=True)
class Variable:
    """A discrete variable. A state's code is its position in `states`."""

    name: Name
    states: tuple[Label, ...]
    edges: tuple[float, ...] | None = None
    """For a binned number, the cuts between its states; the outer bins are open."""
    ordered: bool = False
    """Whether `states` run from lowest to highest, so that learning need not search for their order."""
    inactive: int | None = None
    """The code of the state in which the variable causes nothing, if the user named one."""

    @property
    def size(self) -> int:
        return len(self.states)

    def code(self, value: Any) -> int:
        """The code of one label, or of a raw number if the variable is binned."""
        if value not in self.states:
            raise DataError(f"{self.name!r} has no state {value!r}; its states are {self.states}.")
        return self.states.index(value)
