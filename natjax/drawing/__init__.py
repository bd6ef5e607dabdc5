"""Pictures that display in a notebook and save as SVG, PNG or PDF. They need the `plot` extra."""

from natjax.drawing.charts import posteriors, progress
from natjax.drawing.gates import tree
from natjax.drawing.networks import difference, graph
from natjax.drawing.picture import MissingExtraError, Picture

__all__ = ["MissingExtraError", "Picture", "difference", "graph", "posteriors", "progress", "tree"]
