"""A graph as text in Graphviz's DOT language."""

from collections.abc import Iterable, Mapping

from natjax.data import Name


def source(kinds: Mapping[Name, str], arcs: Iterable[tuple[Name, Name]]) -> str:
    """The DOT text for variables with their kinds of local model. Any but a table is a box with its kind."""
    spell = str if len(set(map(str, kinds))) == len(kinds) else repr  # 1 and "1" are two variables
    nodes = [f"  {_quoted(spell(name))} [{_attributes(name, kind)}];" for name, kind in kinds.items()]
    arrows = [f"  {_quoted(spell(parent))} -> {_quoted(spell(child))};" for parent, child in arcs]
    return "\n".join(["digraph network {", *nodes, *arrows, "}\n"])


def _attributes(name: Name, kind: str) -> str:
    label, shape = (str(name), "ellipse") if kind == "table" else (f"{name}\n({kind})", "box")
    # Graphviz reads HTML entities even in a plain label.
    return f"label={_quoted(label.replace('&', '&amp;'))}, shape={shape}"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
