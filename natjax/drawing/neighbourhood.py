"""The part of a graph that fits in a legible picture."""

from collections.abc import Iterable, Sequence
from itertools import chain

from natjax.data import Name
from natjax.data.names import resolve
from natjax.drawing.picture import check_limit, spell
from natjax.drawing.subjects import Arc

ARCS_PER_VARIABLE = 2
_NAMES_IN_CAPTION = 3


class Neighbourhood:
    """At most `limit` variables, with at most `ARCS_PER_VARIABLE * limit` arcs among them.

    They are those of `around` and their neighbours. Without it they are all, if all fit, and else the
    nearest to `focus` or to the variable with most arcs. The cost is linear in the graph.
    """

    def __init__(
        self,
        variables: Sequence[Name],
        arcs: Sequence[Arc],
        around: Name | Iterable[Name] | None,
        limit: int,
        focus: Sequence[Name] = (),
    ) -> None:
        check_limit(limit)
        self.neighbours: dict[Name, list[Name]] = {name: [] for name in variables}
        for one, other in chain(((child, parent) for parent, child in arcs), arcs):  # parents first
            self.neighbours[one].append(other)
        self.centres = self._resolved(around)
        if self.centres:
            wanted = [*self.centres, *chain.from_iterable(self.neighbours[name] for name in self.centres)]
        elif len(variables) <= limit and len(arcs) <= ARCS_PER_VARIABLE * limit:
            wanted = list(variables)
        else:
            self.centres = list(focus) or [max(variables, key=lambda name: len(self.neighbours[name]))]
            wanted = self._nearest_first()
        self.positions = self._fitting(wanted, limit)
        """The variables shown, each with the number that stands for it in DOT."""

    def arrow(self, arc: Arc) -> str:
        return f"{self.positions[arc[0]]} -> {self.positions[arc[1]]}"

    def holds(self, arc: Arc) -> bool:
        return arc[0] in self.positions and arc[1] in self.positions

    def label(self, name: Name) -> str:
        hidden = sum(other not in self.positions for other in self.neighbours[name])
        return spell(name) + (f"  (+{hidden:,})" if hidden else "")

    def notes(self) -> list[str]:
        """Lines for the caption, if anything is left out."""
        if len(self.positions) == len(self.neighbours):
            return []
        names = ", ".join(map(spell, self.centres[:_NAMES_IN_CAPTION]))
        more = len(self.centres) - _NAMES_IN_CAPTION
        return [
            f"Showing {len(self.positions):,} of {len(self.neighbours):,} variables, around {names}"
            + (f" and {more:,} more." if more > 0 else "."),
            "(+n) counts a variable's arcs that are not shown.",
        ]

    def _resolved(self, around: Name | Iterable[Name] | None) -> list[Name]:
        if around is None:
            return []
        names = around if isinstance(around, Iterable) and not isinstance(around, str) else [around]
        return [resolve(name, self.neighbours, "around=") for name in names]

    def _nearest_first(self) -> list[Name]:
        queue, seen = list(self.centres), set(self.centres)
        for name in queue:
            queue += [other for other in self.neighbours[name] if other not in seen]
            seen.update(self.neighbours[name])
        return queue + [name for name in self.neighbours if name not in seen]

    def _fitting(self, wanted: Iterable[Name], limit: int) -> dict[Name, int]:
        shown: set[Name] = set()
        arcs = 0
        for name in dict.fromkeys(wanted):
            arcs += sum(other in shown for other in self.neighbours[name])
            if len(shown) == limit or arcs > ARCS_PER_VARIABLE * limit:
                break
            shown.add(name)
        return {name: i for i, name in enumerate(self.neighbours) if name in shown}
