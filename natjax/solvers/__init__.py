"""Losses and batched optimisers that know no model."""

from natjax.solvers import losses

__all__ = ["losses"]
