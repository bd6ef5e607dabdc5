"""Wide NATs: all the families under an order, fitted at once by matrix products."""

from natjax.models.nat.wide.fits import best_predictors, sparse_start
from natjax.models.nat.wide.group import WideFamily
from natjax.models.nat.wide.layout import frequency_order

__all__ = ["WideFamily", "best_predictors", "frequency_order", "sparse_start"]
