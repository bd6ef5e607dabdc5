"""How a network displays in a notebook."""

from html import escape

from natjax.drawing.networks import graph
from natjax.drawing.picture import MissingExtraError, spell
from natjax.drawing.subjects import Net

_MOST_ROWS = 60
_MOST_ITEMS = 12


def display(net: Net) -> dict[str, str]:
    """A MIME bundle with the graph, or without the `plot` extra a table of the families."""
    try:
        return graph(net)._repr_mimebundle_()
    except MissingExtraError:
        return {"text/html": _summary(net)}


def _summary(net: Net) -> str:
    families = net.summary()[["kind", "states", "parents", "parameters"]]
    families = families.assign(states=families.states.map(_listed), parents=families.parents.map(_listed))
    # The classes keep MathJax from reading dollar signs in names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(repr(net))}</p>'
        f"{families.rename(index=spell).to_html(max_rows=_MOST_ROWS)}"
        "<p>Install <code>natjax[plot]</code> to see the graph.</p></div>"
    )


def _listed(items: list[object]) -> str:
    more = f" and {len(items) - _MOST_ITEMS:,} more" if len(items) > _MOST_ITEMS else ""
    return ", ".join(map(spell, items[:_MOST_ITEMS])) + more
